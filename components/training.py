"""The training loop."""

from .form import Form


def lay_out(form: Form) -> None:
    with form.fold("training", "Training"):
        form.add_pair("training.num_train_epochs", "training.max_length")
        form.add_pair("training.per_device_train_batch_size", "training.gradient_accumulation_steps")
        form.add_rest("training")
