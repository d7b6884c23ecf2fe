"""The training loop, what it logs, and the arguments that no option covers."""

from .form import Form


def lay_out(form: Form) -> None:
    with form.fold("training", "Training"):
        form.add_pair("training.num_train_epochs", "training.max_length")
        form.add_pair("training.per_device_train_batch_size", "training.gradient_accumulation_steps")
        form.add_rest("training")


def lay_out_last(form: Form) -> None:
    with form.fold("logging", "Logging and profiling"):
        form.add_rest("logging")
    with form.fold("extra", "Other trainer arguments"):
        form.add_rest("extra")
