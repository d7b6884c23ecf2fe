"""The adapter."""

from .form import Form


def lay_out(form: Form) -> None:
    with form.fold("lora", "LoRA"):
        form.add_pair("lora.r", "lora.lora_alpha")
        form.add_rest("lora")
