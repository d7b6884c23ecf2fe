"""Letting validation rows decide how long to train."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from statistics import fmean

from accelerate.utils import gather_object
from peft import PeftModel
from torch.optim.lr_scheduler import LRScheduler
from transformers import Trainer
from transformers import TrainerControl as Control
from transformers import TrainerState as State
from transformers import TrainingArguments as Args

from ..evaluate.losses import CERTAIN
from ..evaluate.significance import SIGNIFICANCE, chance_of_gain
from ..tasks.supervised import SupervisedTask
from ..tokens.encoders import IGNORED, Tokens
from ..tokens.media_ids import Key, key_of
from .best_step import KeepsWeights
from .label_noise import MIN_LABEL_ROWS
from .models import evaluating
from .progress_bar import set_total
from .runs import Check, Run
from .schedule import MAX_VALIDATION_ROWS, count_validation

MIN_GAIN = 0.05  # Of the loss or of the wrong answers. Less is no improvement.
PROSE = ("long_text", "plain_text")
MAX_GROWTH = 10  # Times the planned steps.
MIN_INTERVAL = 10
ENOUGH_RIGHT = 0.9
DECAY_SHARE = 0.25  # The decay lasts at least this share of the added steps.


def has_one_answer(task: SupervisedTask) -> bool:
    """Whether an answer is plainly right or wrong. The loss then misleads, since it punishes being sure."""
    return task.is_exact or task.kind not in ("short_text", *PROSE)


def split_validation(task: SupervisedTask) -> tuple[list[Tokens], list[Tokens]]:
    """The task's training data, less a tenth of it for validation, and that tenth. Little data is not split."""

    items = task.train_data
    answers = [tuple(label for label in item["labels"] if label != IGNORED) for item in items]
    copies, counts = Counter(tuple(item["input_ids"]) for item in items), Counter(answers)
    least = MIN_LABEL_ROWS if task.kind == "labels" else 1  # A rare label needs all its rows.
    free = [
        at
        for at, item in enumerate(items)
        if copies[tuple(item["input_ids"])] == 1 and counts[answers[at]] >= least
    ]
    free.sort(key=answers.__getitem__)  # So that each label gives its share.
    count = count_validation(len(free))
    chosen = {free[(2 * place + 1) * len(free) // (2 * count)] for place in range(count)}
    return [item for at, item in enumerate(items) if at not in chosen], [items[at] for at in sorted(chosen)]


class HoldWhileImproving(KeepsWeights):
    """Lengthens the middle of the schedule while the `log_probs` of some rows improve."""

    exact = False  # Whether the wrong answers count beside the loss.
    patience = 2
    is_trained = False  # Whether the rows are trained on. No earlier step can then be the better one.

    def __init__(self, run: Run, minutes: float, has_rows: bool) -> None:
        super().__init__(run)
        self.minutes, self.has_rows = minutes, has_rows

    def log_probs(self, model: PeftModel) -> list[float]:
        """Of each row's answer."""
        raise NotImplementedError

    def attach(self, trainer: Trainer) -> None:
        """The trainer counts its epochs before it starts, so it needs some to spare."""
        plain, self.others = trainer.set_initial_training_values, trainer.callback_handler.callbacks

        def with_spare_epochs(*arguments: object) -> tuple[int, ...]:
            epochs, self.epoch_steps, *others = plain(*arguments)
            return 2 * MAX_GROWTH * epochs, self.epoch_steps, *others

        trainer.set_initial_training_values = with_spare_epochs

    def on_train_begin(
        self, args: Args, state: State, control: Control, lr_scheduler: LRScheduler, **_: object
    ) -> None:
        self.load_weights()
        self.planned = state.max_steps
        self.interval = self.planned // 6 if self.has_rows and args.max_steps <= 0 else 0
        self.halfway = 3 * self.interval
        curves = getattr(lr_scheduler, "lr_lambdas", [])
        curves[:] = [partial(lambda curve, step: curve(self.place_of(step)), curve) for curve in curves]
        self.move_end(state)

    @property
    def decay_steps(self) -> int:
        return max(self.planned - self.halfway, round(DECAY_SHARE * self.run.progress["held_steps"]))

    def place_of(self, step: int) -> float:
        """Where a step stands on the planned schedule."""
        decayed = max(0, step - self.halfway - self.run.progress["held_steps"])
        return min(step, self.halfway) + decayed * (self.planned - self.halfway) / self.decay_steps

    def move_end(self, state: State) -> None:
        state.max_steps = self.halfway + self.run.progress["held_steps"] + self.decay_steps
        state.num_train_epochs = math.ceil(state.max_steps / self.epoch_steps)
        set_total(self.others, state.max_steps)

    def on_step_end(self, args: Args, state: State, control: Control, model: PeftModel, **_: object) -> None:
        step, progress = state.global_step, self.run.progress
        decides = step == self.halfway + progress["held_steps"]
        compares = step in (self.interval, 2 * self.interval) or (
            step == state.max_steps and not self.is_trained
        )
        if not (self.interval and (decides or compares)):
            return
        # Several processes go by the first one's numbers and clock.
        log_probs, seconds = gather_object([(self.log_probs(model), progress["seconds"])])[0]
        progress["checks"] = [*progress["checks"], {"step": step, "log_probs": log_probs}]
        if not self.is_trained and self.best()["step"] == step:
            self.remember(model)
        if decides:
            self.decide(step, seconds / step)
            self.move_end(state)

    def decide(self, step: int, step_seconds: float) -> None:
        progress, name = self.run.progress, "training rows" if self.is_trained else "validation rows"
        most = min((MAX_GROWTH - 1) * self.planned, 60 * self.minutes / step_seconds / (1 + DECAY_SHARE))
        more = min(max(self.interval, MIN_INTERVAL, step // 6), int(most) - progress["held_steps"])
        if not self.gains_by_more():
            progress["ended_by"] = "plateau"
            print(f"Step {step}: the {name} no longer improve, so the schedule runs to its end.")
        elif more < 1:
            progress["ended_by"] = "budget"
            print(f"Step {step}: the {name} still improve, but the extra time is used up.")
        else:
            if not progress["held_steps"]:
                print(f"Step {step}: the {name} still improve, so training goes on for longer.")
            progress["held_steps"] += more

    def gains_by_more(self) -> bool:
        return is_improving(
            [each["log_probs"] for each in self.run.progress["checks"]], self.exact, self.patience
        )

    def scores(self, check: Check) -> list[float]:
        return [float(each > CERTAIN) if self.exact else each for each in check["log_probs"]]

    def best(self) -> Check:
        checks = self.run.progress["checks"]
        return max(checks, key=lambda check: (sum(self.scores(check)), sum(check["log_probs"])))

    def step_to_keep(self) -> int | None:
        """On so few rows, chance alone often favours an earlier step."""
        if self.is_trained or not (self.run.progress["finished"] and (checks := self.run.progress["checks"])):
            return None
        gaps = [a - b for a, b in zip(self.scores(self.best()), self.scores(checks[-1]), strict=True)]
        return self.best()["step"] if chance_of_gain(gaps) <= SIGNIFICANCE else None


class TrainWhileImproving(HoldWhileImproving):
    """Halfway through the plan, holds the learning rate for up to `minutes` while the `validation` rows improve.

    The schedule then runs to its end, and an earlier step is kept if it was clearly better. Without validation
    rows, exact answers are trained until the training rows' own are right, and other text trains as planned.
    """

    def __init__(self, run: Run, task: SupervisedTask, validation: list[Tokens], minutes: float) -> None:
        self.task, self.validation, self.exact = task, validation, has_one_answer(task)
        sample = task.train_data[:: len(task.train_data) // MAX_VALIDATION_ROWS + 1]
        self.rows = validation or (sample if self.exact else [])
        self.patience = 1 if task.kind in PROSE else 2  # Over many tokens the loss is smooth.
        self.is_trained = not validation
        super().__init__(run, minutes, has_rows=bool(self.rows))

    def log_probs(self, model: PeftModel) -> list[float]:
        with evaluating(model, self.task.env.dtype):
            return self.task.log_probs(model, self.rows)

    def attach(self, trainer: Trainer) -> None:
        super().attach(trainer)
        self.task.learned = self.learned

    def learned(self) -> set[Key]:
        """The training sequences that the last check found right."""
        if not (self.is_trained and (checks := self.run.progress["checks"])):
            return set()
        both = zip(self.rows, checks[-1]["log_probs"], strict=True)
        return {key_of(row["input_ids"]) for row, each in both if each > CERTAIN}

    def gains_by_more(self) -> bool:
        return super().gains_by_more() or (self.exact and not self.is_trained and self.underfits())

    def underfits(self) -> bool:
        """Many answers are wrong, and the training rows fare little better. The held rate's noise hides a descent."""
        *_, earlier, last = self.run.progress["checks"]
        recent = [loss for step, loss in self.run.curve("loss").items() if step > earlier["step"]]
        if not recent or fmean(self.scores(last)) >= ENOUGH_RIGHT:
            return False
        tokens = sum(label != IGNORED for row in self.validation for label in row["labels"])
        return fmean(recent) > -sum(last["log_probs"]) / tokens / 2


def is_improving(checks: Sequence[Sequence[float]], exact: bool, patience: int = 2) -> bool:
    """Whether one of the last `patience` checks set a new low: of the loss, or of the wrong `exact` answers."""
    curves = [[-sum(check) for check in checks]]
    if exact:
        curves.append([sum(each <= CERTAIN for each in check) for check in checks])
        if curves[1][-1] <= len(checks[-1]) // 50:  # Nothing is left to learn.
            return False
    if len(checks) <= patience:
        return True
    return any(min(curve[-patience:]) < (1 - MIN_GAIN) * min(curve[:-patience]) for curve in curves)
