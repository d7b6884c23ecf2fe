"""The optimizer and its learning rate."""

from .form import Form


def lay_out(form: Form) -> None:
    with form.fold("optimizer", "Optimizer"):
        form.add("optimizer.learning_rate", "optimizer.optim", "optimizer.weight_decay")
        form.add_pair("optimizer.adam_beta1", "optimizer.adam_beta2")
        form.add_rest("optimizer")
