"""The model, and the GPU that it must fit."""

from .form import Form


def choose_model(form: Form) -> None:
    form.add("model.id")


def choose_gpu(form: Form) -> None:
    form.add_rest("hardware")


def lay_out(form: Form) -> None:
    with form.fold("model", "Model details"):
        form.add_rest("model")
