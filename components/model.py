"""The model, and the adapter to start from."""

from .form import Form


def choose_model(form: Form) -> None:
    form.add("model.id")


def lay_out(form: Form) -> None:
    with form.fold("model", "Model details"):
        form.add_rest("model")
