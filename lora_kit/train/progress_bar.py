"""The trainer's progress bar in a notebook."""

from transformers import Trainer

from ..runtime.process import is_script


def allow_stopping_early(trainer: Trainer) -> None:
    """Use a progress bar that can end before the last planned step."""
    if is_script():
        return
    from transformers.utils.notebook import (
        NotebookProgressCallback,
    )  # It needs IPython, which a script may lack.

    class StoppableProgressBar(NotebookProgressCallback):
        """The plain one divides by None when training is stopped after exactly two steps."""

        decides_result = False

        def on_train_end(self, *arguments: object, **options: object) -> None:
            self.training_tracker.predicted_remaining = None
            super().on_train_end(*arguments, **options)

    if trainer.pop_callback(NotebookProgressCallback):
        trainer.add_callback(StoppableProgressBar)
