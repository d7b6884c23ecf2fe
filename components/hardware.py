"""The GPU that the run must fit, and training on several."""

from .form import Form


def choose_gpu(form: Form) -> None:
    form.add("hardware.gpu")


def lay_out(form: Form) -> None:
    with form.fold("hardware", "Several GPUs"):
        form.add_pair("hardware.num_gpus", "hardware.num_nodes")
        form.add_rest("hardware")
