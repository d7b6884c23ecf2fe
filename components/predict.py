"""How to read the file that the trained model is to answer. Its upload box stands with the basics."""

from .form import Form


def lay_out(form: Form) -> None:
    with form.fold("predict", "Rows to answer"):
        form.add_rest("predict")
