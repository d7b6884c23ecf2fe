"""The trainer's progress bar, for a run that may end before or after its last planned step."""

from transformers import Trainer, TrainerCallback

from ..runtime.process import is_script


def allow_stopping_early(trainer: Trainer) -> None:
    """Use a progress bar that can end before the last planned step."""
    if is_script():  # It may lack IPython, which this import needs.
        return
    from transformers.utils.notebook import NotebookProgressCallback

    class StoppableProgressBar(NotebookProgressCallback):
        """The plain one divides by None when training is stopped after exactly two steps."""

        decides_result = False

        def on_train_end(self, *arguments: object, **options: object) -> None:
            self.training_tracker.predicted_remaining = None
            super().on_train_end(*arguments, **options)

    if trainer.pop_callback(NotebookProgressCallback):
        trainer.add_callback(StoppableProgressBar)


def set_total(callbacks: list[TrainerCallback], steps: int) -> None:
    """Have the progress bar among the callbacks, a notebook's or a terminal's, count up to these steps."""
    for callback in callbacks:
        for name in ("training_tracker", "training_bar"):
            if (bar := getattr(callback, name, None)) is not None:
                bar.total = steps
