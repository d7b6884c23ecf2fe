"""Length, packing and batch from the rows' lengths. The app chooses where it saw the data, else the notebook.

A budget holds the tokens that fit in a batch, "plain" and "checkpointed", and the model's "context". It may hold
"batch", the tokens beyond which a batch is no faster; the task's "least_batch"; "shuffled", where rows are not
grouped by length; "rollout", the tokens that can be generated at once; the number of "processes"; and "split",
the number of them that share one batch; and "pack", the most tokens of a pack that holds no longer row.
With "steps" and "most_epochs", it says how long these rows should train, and "step_rows" how many a step takes.
"""

import math
import random
from collections.abc import Mapping, Sequence
from typing import Self, cast

PACK_LENGTH = 1024  # Attention is computed over a whole packed sequence, so longer ones waste time.
PASS_TOKENS = 128  # However short a batch is, a pass costs about what this many tokens do.
USUAL_LENGTH = 2048  # Where some rows cannot fit, they still get this many tokens.
CUT_TO_FIT = "longer rows would not fit in memory"
STEP_ANSWERS = 32  # With rewards: the answers generated for each step.


def mean_packed_length(lengths: list[int], max_length: int, short: float) -> int:
    """A pack's mean length, where rows of up to `short` tokens go in packs no longer than that."""
    packs = sum(size / (min(short, max_length) if size <= short else max_length) for size in lengths)
    return round(sum(lengths) / packs)


class Batching:
    """Puts a value, with its reason, in place of each "auto" among the trainer's settings."""

    def __init__(self, settings: Mapping[str, object], budget: Mapping[str, int]) -> None:
        self.settings, self.budget = settings, {"batch": 8192, "least_batch": 1, "processes": 1, **budget}
        self.values = {name: cast(int, value) for name, value in settings.items() if value != "auto"}
        self.reasons: dict[str, str] = {}

    def settle(self, name: str, value: int, reason: str) -> int:
        if self.settings.get(name) == "auto":
            self.values[name], self.reasons[name] = value, reason
        return self.values.get(name, False)

    def choose(self, lengths: list[int], count: int, held_out: Sequence[int] = ()) -> Self:
        """`lengths` may be a sample of `count` rows. The longest held-out row should fit too."""
        budget, given = self.budget, self.values.get
        least = given("per_device_train_batch_size", budget["least_batch"])
        most = budget["checkpointed" if given("activation_checkpointing", True) else "plain"] // least
        lengths = [*sorted(lengths)[:-1], max([*lengths, *held_out])]
        lengths, rows, mean = self.choose_length(lengths, count, most)
        step_rows = min(rows, max(4, min(16, rows // 30)))  # Small data needs steps more than large batches.
        if "steps" in budget:
            step_rows = min(rows, max(4, min(16, rows * budget["most_epochs"] // budget["steps"])))
        step_rows = min(rows, budget.get("step_rows", step_rows))
        length = self.values["max_length"]
        if (needed := least * (length if given("packing") else lengths[-1])) <= budget["plain"]:
            self.settle("activation_checkpointing", False, "there is room, so nothing is computed twice")
        else:
            self.settle("activation_checkpointing", True, "the longest batch would not fit without it")
        fits = budget["checkpointed" if given("activation_checkpointing") else "plain"]
        # Packing must leave at least half of the steps, whatever batch and accumulation were asked for.
        least_step = budget["processes"] * least * given("gradient_accumulation_steps", 1)
        if least_step * length > 2 * step_rows * mean:
            self.settle("packing", False, "packed, this little data would make too few steps")
        elif least * length > max(fits, needed):
            self.settle("packing", False, "full sequences of this length would not fit")
        else:
            self.settle("packing", True, "rows share a sequence, so no time goes on padding")
        full = min(PACK_LENGTH, step_rows * mean / least_step, fits / least, budget["context"])
        if given("packing") and full >= length + 16:
            self.settle("max_length", int(full) // 16 * 16, f"holds about {full / mean:.0f} packed rows")
        self.pack = mean_packed_length(lengths, self.values["max_length"], budget.get("pack", math.inf))
        self.choose_step(lengths, rows, step_rows, mean, min(fits, budget["batch"]))
        self.choose_epochs(rows, mean)
        return self

    def explain(self) -> None:
        for name, reason in self.reasons.items():
            print(f"{name} = {self.values[name]}: {reason}")

    def choose_epochs(self, rows: int, mean: float) -> None:
        given = self.values.get
        step = given("per_device_train_batch_size", 1) * given("gradient_accumulation_steps", 1)
        sequences = rows * mean / self.pack if given("packing") else rows
        steps = math.ceil(sequences / step / self.budget["processes"])
        if wanted := self.budget.get("steps"):
            most = self.budget["most_epochs"]
            epochs = min(most, max(1, math.ceil(wanted / steps - 0.25)))
            reason = f"such answers need about {wanted:,} steps, in at most {most} passes"
        else:
            epochs = 1 if rows >= 400 else 2 if rows >= 200 else 3
            reason = "more passes would overfit" if rows >= 400 else "small data needs several passes"
        epochs = self.settle("num_train_epochs", epochs, reason)
        self.steps = given("max_steps", 0) if given("max_steps", 0) > 0 else math.ceil(steps * epochs) or 1

    def choose_length(self, lengths: list[int], count: int, most: int) -> tuple[list[int], int, float]:
        """Returns the lengths once they are cut, the number of sequences, and their mean length."""
        reasons = {  # The shortest length wins. Cutting below 512 spoils the data: better not to fit.
            self.budget["context"]: "the most that the model reads",
            max(512, most // 16 * 16): CUT_TO_FIT,
            math.ceil(lengths[-1] / 16) * 16: "holds the longest row",
        }
        length, reason = min(reasons.items())
        fitting = [size for size in lengths if size <= length]
        if count <= len(lengths) and 0.99 * len(lengths) <= len(fitting) < len(lengths):
            # The rare row that cannot fit is no reason to fill the memory. A sample may miss rows that do fit.
            enough = math.ceil(max(USUAL_LENGTH, *fitting) / 16) * 16
            if enough < length:
                length, reason = enough, "holds every row that fits"
        length = self.settle("max_length", length, reason)
        cut = [min(size, length) for size in lengths]
        return cut, count, sum(cut) / len(cut)

    def choose_step(self, lengths: list[int], rows: int, step_rows: int, mean: float, fits: int) -> None:
        given, processes = self.values.get, self.budget["processes"]
        longest = self.values["max_length"] if given("packing") else lengths[-1]
        fits = min(fits, self.budget.get("pack", fits)) if given("packing") else fits
        rows_each, widest = self.pack / mean if given("packing") else 1, max(1, fits // longest)
        sequences = max(1, round(step_rows / rows_each / processes))
        passes = given("gradient_accumulation_steps", math.ceil(sequences / widest))
        batch = max(self.budget["least_batch"], min(widest, round(sequences / passes)))
        reason = "as much of a step as fits, with little padding"
        batch = self.settle("per_device_train_batch_size", batch, reason)
        passes = max(1, round(sequences / batch))
        reason = f"about {batch * passes * processes * rows_each:.0f} rows a step"
        self.settle("gradient_accumulation_steps", passes, reason)


class PaddedBatching(Batching):
    """Also weighs the padding that rows of unequal length need, for runs that do not pack them."""

    def choose_step(self, lengths: list[int], rows: int, step_rows: int, mean: float, fits: int) -> None:
        if not self.values.get("packing"):
            fits = lengths[-1] * self.cheapest_batch(lengths, rows, step_rows, max(1, fits // lengths[-1]))
        super().choose_step(lengths, rows, step_rows, mean, fits)

    def cheapest_batch(self, lengths: list[int], rows: int, step_rows: int, widest: int) -> int:
        """The largest batch with under 4% padding, or the cheapest if rows are short."""
        lengths, computed = random.Random(0).sample(lengths, len(lengths)), {}
        size = step_rows * max(1, min(50, rows // (4 * step_rows)))  # The trainer sorts this many at a time.
        ordered = [sorted(lengths[at : at + size], reverse=True) for at in range(0, len(lengths), size)]
        groups = [lengths] if "shuffled" in self.budget else ordered
        for batch in range(1, min(widest, step_rows) + 1):
            batches = [group[at : at + batch] for group in groups for at in range(0, len(group), batch)]
            computed[batch] = sum(max(sizes) * len(sizes) for sizes in batches)
        if computed[1] < PASS_TOKENS * len(lengths):
            return min(computed, key=lambda batch: computed[batch] + PASS_TOKENS * len(lengths) / batch)
        return max(batch for batch, positions in computed.items() if computed[1] >= 0.96 * positions)


class TextBatching(PaddedBatching):
    """For plain text, where a long row becomes several sequences."""

    def choose_length(self, lengths: list[int], count: int, most: int) -> tuple[list[int], int, float]:
        super().choose_length([min(lengths[-1], PACK_LENGTH)], count, most)
        if lengths[-1] > PACK_LENGTH and self.reasons.get("max_length") == "holds the longest row":
            self.reasons["max_length"] = "longer texts are split into pieces of this size"
        length = self.values["max_length"]
        pieces = sum(math.ceil(size / length) for size in lengths)
        return (
            [min(size, length) for size in lengths],
            round(pieces * count / len(lengths)),
            sum(lengths) / pieces,
        )


class GroupBatching(Batching):
    """For rewards: a step keeps the answers to each prompt together."""

    def choose_step(self, lengths: list[int], rows: int, step_rows: int, mean: float, fits: int) -> None:
        group, processes = self.values["num_generations"], self.budget["processes"]
        batch, passes = map(self.values.get, ("per_device_train_batch_size", "gradient_accumulation_steps"))
        widest = max(1, fits // lengths[-1])
        wanted = min(STEP_ANSWERS, rows * group, processes * self.budget["rollout"] // lengths[-1])
        batches = [batch] if batch else range(1, max(widest, group) + 1)
        counts = [passes] if passes else range(1, max(wanted, group) + 1)
        ways = [
            (size, count) for size in batches for count in counts if size * count * processes % group == 0
        ]

        def drawbacks(way: tuple[int, int]) -> tuple[int, ...]:
            answers = way[0] * way[1] * processes
            return max(0, way[0] - widest), max(0, answers - wanted), -answers, way[1]

        batch, passes = min(ways, key=drawbacks, default=(batches[0], counts[0]))
        self.settle("per_device_train_batch_size", batch, "as much of a step as fits, with little padding")
        reason = f"{batch * passes * processes // group} prompts a step, with {group} answers each"
        self.settle("gradient_accumulation_steps", passes, reason)


def share_of_batch(settings: Mapping[str, object], processes: int) -> dict[str, object]:
    """With split batches, the batch that was asked for counts over all processes."""
    batch = settings["per_device_train_batch_size"]
    return {
        **settings,
        "per_device_train_batch_size": max(1, batch // processes) if isinstance(batch, int) else batch,
    }


def choose_batching(
    settings: Mapping[str, object],
    lengths: list[int],
    room: Mapping[str, int],
    split: bool = False,
    count: int | None = None,
    kind: type[Batching] | None = None,
) -> dict[str, tuple[int, str]]:
    """A value and a reason for each "auto", as the app asks. `room` is the budget."""
    kind = kind or (
        GroupBatching if "num_generations" in settings else TextBatching if split else PaddedBatching
    )
    sharing = room.get("split", 1)
    batching = kind(share_of_batch(settings, sharing), room).choose(lengths, count or len(lengths))
    batching.values["per_device_train_batch_size"] *= sharing
    return {name: (batching.values[name], reason) for name, reason in batching.reasons.items()}
