"""Length, packing and batch from the rows' lengths. The app chooses where it saw the data, else the notebook."""

import math
import random
import re
from collections.abc import Mapping
from typing import NamedTuple, cast

PACK_LENGTH = 1024  # Attention is computed over a whole packed sequence, so longer ones waste time.
PASS_TOKENS = 128  # However short a batch is, a pass costs about what this many tokens do.
USUAL_LENGTH = 2048  # Rows up to here are never cut if they fit; beyond it, the longest 1% may be.
CUT_TO_FIT = "longer rows would not fit in memory"
STEP_ANSWERS = 32  # With rewards: the answers generated for each step.


class TokenBudget(NamedTuple):
    plain: int  # Tokens that fit in one batch, as estimated.
    checkpointed: int  # The same with activation checkpointing.
    context: int  # The most that the model reads.
    batch: int = 8192  # A larger batch is no faster.
    least_batch: int = 1
    processes: int = 1
    shuffled: bool = False  # Whether batches mix short and long rows.


class Batching:
    """Puts a value, with its reason, in place of each "auto" among the trainer's settings."""

    def __init__(self, settings: Mapping[str, object], budget: TokenBudget) -> None:
        self.budget, self.reasons = budget, dict[str, str]()
        self.auto = {name for name, value in settings.items() if value == "auto"}
        self.values = cast(
            dict[str, int], {name: settings[name] for name in settings if name not in self.auto}
        )

    def settle(self, name: str, value: int, reason: str) -> int:
        if name in self.auto:
            self.values[name], self.reasons[name] = value, reason
        return self.values.get(name, False)

    def choose(self, lengths: list[int], split: bool = False, count: int | None = None) -> None:
        """`lengths` may be a sample of `count` sequences. With `split`, long sequences become several."""
        budget, given = self.budget, self.values.get
        least = given("per_device_train_batch_size", budget.least_batch)
        most = budget.checkpointed if given("activation_checkpointing", True) else budget.plain
        length = self.settle("max_length", *self.choose_length(sorted(lengths), most // least, split))
        cut = sorted(min(size, length) for size in lengths)
        pieces = sum(math.ceil(size / length) for size in lengths) if split else len(cut)
        rows, mean = round(pieces * (count or len(cut)) / len(cut)), sum(lengths if split else cut) / pieces
        step_rows = min(rows, max(4, min(16, rows // 30)))  # Small data needs steps more than large batches.

        needed = least * (length if given("packing") else cut[-1])
        tight = needed > budget.plain
        reason = (
            "the longest batch would not fit without it"
            if tight
            else "there is room, so nothing is computed twice"
        )
        fits = budget.checkpointed if self.settle("activation_checkpointing", tight, reason) else budget.plain

        # Packing must leave at least half of the steps, whatever batch and accumulation were asked for.
        least_step = budget.processes * least * given("gradient_accumulation_steps", 1)
        if least_step * length > 2 * step_rows * mean:
            self.settle("packing", False, "packed, this little data would make too few steps")
        elif least * length > max(fits, needed):
            self.settle("packing", False, "full sequences of this length would not fit")
        else:
            self.settle("packing", True, "rows share a sequence, so no time goes on padding")
        full = min(PACK_LENGTH, step_rows * mean / least_step, fits / least, budget.context)
        if given("packing") and full >= length + 16:
            length = self.settle(
                "max_length", int(full) // 16 * 16, f"holds about {full / mean:.0f} packed rows"
            )

        widest = max(1, min(fits, budget.batch) // (length if given("packing") else cut[-1]))
        batch, accumulation, step = self.choose_step(cut, rows, step_rows, widest, length / mean)
        self.settle("per_device_train_batch_size", batch, "as much of a step as fits, with little padding")
        self.settle("gradient_accumulation_steps", accumulation, step)
        epochs = 1 if rows >= 400 else 2 if rows >= 200 else 3
        self.settle(
            "num_train_epochs",
            epochs,
            "one pass is enough" if epochs == 1 else "small data needs several passes",
        )

    def choose_length(self, ordered: list[int], fits: int, split: bool) -> tuple[int, str]:
        length, reason = ordered[-1], "holds the longest row"
        if split and length > PACK_LENGTH:
            length, reason = PACK_LENGTH, "longer texts are split into pieces of this size"
        elif length > (usual := max(USUAL_LENGTH, ordered[math.ceil(len(ordered) * 0.99) - 1])):
            length, reason = usual, "holds at least 99% of the rows"
        length, context = math.ceil(length / 16) * 16, self.budget.context
        if length > (limit := max(512, fits // 16 * 16)):  # Cutting below 512 spoils the data.
            length, reason = limit, CUT_TO_FIT
        return (context, "the most that the model reads") if length > context else (length, reason)

    def choose_step(
        self, lengths: list[int], rows: int, step_rows: int, widest: int, packed_rows: float
    ) -> tuple[int, int, str]:
        """The batch and the accumulation, and what a step then holds."""
        given, processes = self.values.get, self.budget.processes
        rows_each = packed_rows if given("packing") else 1
        if not given("packing"):
            widest = self.cheapest_batch(lengths, rows, step_rows, widest)
        sequences = max(1, round(step_rows / rows_each / processes))
        batch = min(
            widest, round(sequences / given("gradient_accumulation_steps", math.ceil(sequences / widest)))
        )
        batch = given("per_device_train_batch_size", max(self.budget.least_batch, batch))
        accumulation = max(1, round(sequences / batch))
        return batch, accumulation, f"about {batch * accumulation * processes * rows_each:.0f} rows a step"

    def cheapest_batch(self, lengths: list[int], rows: int, step_rows: int, widest: int) -> int:
        """The largest batch with under 4% padding, or the cheapest if rows are short."""
        lengths = random.Random(0).sample(lengths, len(lengths))
        size = step_rows * max(1, min(50, rows // (4 * step_rows)))  # The trainer sorts this many at a time.
        groups = [sorted(lengths[at : at + size], reverse=True) for at in range(0, len(lengths), size)]
        computed = {}
        for batch in range(1, min(widest, step_rows) + 1):
            ordered = [lengths] if self.budget.shuffled else groups
            batches = [group[at : at + batch] for group in ordered for at in range(0, len(group), batch)]
            computed[batch] = sum(max(sizes) * len(sizes) for sizes in batches)
        if computed[1] < PASS_TOKENS * len(lengths):
            return min(computed, key=lambda batch: computed[batch] + PASS_TOKENS * len(lengths) / batch)
        return max(batch for batch, positions in computed.items() if computed[1] >= 0.96 * positions)


class GroupBatching(Batching):
    """For rewards: a step keeps the answers to each prompt together. `rollout` tokens can be generated at once."""

    def __init__(self, settings: Mapping[str, object], budget: TokenBudget, rollout: int) -> None:
        super().__init__(settings, budget)
        self.rollout = rollout

    def choose_step(
        self, lengths: list[int], rows: int, step_rows: int, widest: int, packed_rows: float
    ) -> tuple[int, int, str]:
        group, processes = self.values["num_generations"], self.budget.processes
        batch, accumulation = map(
            self.values.get, ("per_device_train_batch_size", "gradient_accumulation_steps")
        )
        wanted = min(STEP_ANSWERS, rows * group, processes * self.rollout // lengths[-1])
        batches = [batch] if batch else range(1, max(widest, group) + 1)
        counts = [accumulation] if accumulation else range(1, max(wanted, group) + 1)
        ways = [
            (size, count) for size in batches for count in counts if size * count * processes % group == 0
        ]

        def drawbacks(way: tuple[int, int]) -> tuple[int, ...]:
            answers = way[0] * way[1] * processes
            return max(0, way[0] - widest), max(0, answers - wanted), -answers, way[1]

        size, count = min(ways, key=drawbacks, default=(batches[0], counts[0]))
        return size, count, f"{size * count * processes // group} prompts a step, with {group} answers each"


def share_of_batch(settings: Mapping[str, object], processes: int) -> dict[str, object]:
    """With split batches, the batch that was asked for counts over all processes."""
    batch = settings["per_device_train_batch_size"]
    return {
        **settings,
        "per_device_train_batch_size": max(1, batch // processes) if isinstance(batch, int) else batch,
    }


def batch_settings(settings: Mapping[str, object]) -> list[object]:
    """Those that the choice of length and batch depends on."""
    return [
        value
        for name, value in settings.items()
        if re.search("max_length|packing|_batch_size|accumulation|checkpointing", name)
    ]


def fill_in(settings: Mapping[str, object], chosen: Mapping[str, object]) -> dict[str, object]:
    return {name: chosen.get(name, value) if value == "auto" else value for name, value in settings.items()}


def settle_autos(
    batching: Batching, lengths: list[int], held_out: list[int], split: bool = False
) -> dict[str, int]:
    """The values chosen for these sequences, printed with their reasons."""
    batching.choose([*sorted(lengths)[:-1], max(*lengths, *held_out, 1)], split)
    for name, reason in batching.reasons.items():
        print(f"{name} = {batching.values[name]}: {reason}")
    return {name: batching.values[name] for name in batching.reasons}


def choose_batching(
    settings: Mapping[str, object],
    lengths: list[int],
    room: Mapping[str, int],
    split: bool = False,
    count: int | None = None,
) -> dict[str, tuple[int, str]]:
    """A value and a reason for each "auto". This is the app's way in: a notebook names the parts that it needs.

    `room` holds a TokenBudget's fields. It may also hold "rollout", for GroupBatching, and "split", the number of
    processes that share one batch.
    """
    budget = TokenBudget(**{name: room[name] for name in TokenBudget._fields if name in room})  # type: ignore[arg-type]
    asked = share_of_batch(settings, sharing := room.get("split", 1))
    batching = GroupBatching(asked, budget, room["rollout"]) if "rollout" in room else Batching(asked, budget)
    batching.choose(lengths, split, count)
    batching.values["per_device_train_batch_size"] *= sharing
    return {name: (batching.values[name], reason) for name, reason in batching.reasons.items()}
