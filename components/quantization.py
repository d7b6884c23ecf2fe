"""How the base model's weights are stored."""

from .form import Form


def lay_out(form: Form) -> None:
    with form.fold("quantization", "Quantization"):
        form.add_rest("quantization")
