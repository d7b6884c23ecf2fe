"""What a run leaves behind, and where."""

from .form import Form


def lay_out(form: Form) -> None:
    with form.fold("output", "Output"):
        form.add_rest("output")
