"""Length, packing and batch from the rows' lengths. The app chooses where it saw the data, else the notebook."""

import math
import random
from typing import Any

PACK_LENGTH = 1024  # Attention is computed over a whole packed sequence, so longer ones waste time.
CUT_TO_FIT = "longer rows would not fit in memory"
PASS_TOKENS = 128  # However short a batch is, a pass costs about what this many tokens do.
USUAL_LENGTH = 2048  # Rows up to here are never cut if they fit; beyond it, the longest 1% may be.


def choose_batching(
    settings: dict[str, Any],
    lengths: list[int],
    room: dict[str, int],
    split: bool = False,
    count: int | None = None,
) -> dict[str, tuple[Any, str]]:
    """A value and a reason for each "auto" among the trainer's settings.

    `room` holds the tokens that fit in one batch, "plain" and "checkpointed", and the model's "context".
    Its "batch", if any, is the size beyond which a batch is no faster.
    `lengths` may be a sample of `count` sequences. With `split`, long sequences become several.
    """
    choices: dict[str, tuple[Any, str]] = {}

    def settle(name: str, value: Any, reason: str) -> Any:
        if settings[name] != "auto":
            return settings[name]
        choices[name] = value, reason
        return value

    least_batch = (
        1 if settings["per_device_train_batch_size"] == "auto" else settings["per_device_train_batch_size"]
    )
    most = room["plain" if settings["activation_checkpointing"] is False else "checkpointed"] // least_batch
    length = settle("max_length", *_choose_length(sorted(lengths), most, room["context"], split))
    total = sum(lengths) if split else sum(min(size, length) for size in lengths)
    pieces = sum(math.ceil(size / length) for size in lengths) if split else len(lengths)
    rows, mean = round(pieces * (count or len(lengths)) / len(lengths)), total / pieces
    longest = min(length, max(lengths))

    step_rows = min(rows, max(4, min(16, rows // 30)))  # Small data needs its steps more than large batches.
    needed = least_batch * (length if settings["packing"] is True else longest)
    if needed <= room["plain"]:
        checkpointing = settle(
            "activation_checkpointing", False, "there is room, so nothing is computed twice"
        )
    else:
        checkpointing = settle("activation_checkpointing", True, "the longest batch would not fit without it")
    budget = room["checkpointed" if checkpointing else "plain"]

    # Packing must leave at least half of the steps, whatever batch and accumulation were asked for.
    accumulation = settings["gradient_accumulation_steps"]
    least_step = least_batch * (1 if accumulation == "auto" else accumulation)
    if least_step * length > 2 * step_rows * mean:
        packing = settle("packing", False, "packed, this little data would make too few steps")
    elif least_batch * length > max(budget, needed):
        packing = settle("packing", False, "full sequences of this length would not fit")
    else:
        packing = settle("packing", True, "rows share a sequence, so no time goes on padding")
    if packing and "max_length" in choices:
        wanted = min(PACK_LENGTH, step_rows * mean / least_step, budget / least_batch, room["context"])
        if wanted >= length + 16:
            length = settle(
                "max_length", int(wanted) // 16 * 16, f"holds about {wanted / mean:.0f} packed rows"
            )

    rows_each = length / mean if packing else 1
    step_sequences = max(1, round(step_rows / rows_each))
    widest = max(1, min(budget, room.get("batch", 8192)) // (length if packing else longest))
    if not packing:
        widest = _best_grouped_batch(sorted(min(size, length) for size in lengths), rows, step_rows, widest)
    if accumulation == "auto":
        batch = round(step_sequences / math.ceil(step_sequences / widest))
    else:
        batch = max(1, min(widest, round(step_sequences / accumulation)))
    batch = settle("per_device_train_batch_size", batch, "as much of a step as fits, with little padding")
    accumulation = max(1, round(step_sequences / batch))
    settle(
        "gradient_accumulation_steps",
        accumulation,
        f"about {batch * accumulation * rows_each:.0f} rows a step",
    )
    epochs = 1 if rows >= 400 else 2 if rows >= 200 else 3
    settle(
        "num_train_epochs", epochs, "one pass is enough" if epochs == 1 else "small data needs several passes"
    )
    return choices


def _choose_length(ordered: list[int], fits: int, context: int, split: bool) -> tuple[int, str]:
    length, reason = ordered[-1], "holds the longest row"
    if split and length > PACK_LENGTH:
        length, reason = PACK_LENGTH, "longer texts are split into pieces of this size"
    elif length > (usual := max(USUAL_LENGTH, ordered[math.ceil(len(ordered) * 0.99) - 1])):
        length, reason = usual, "holds at least 99% of the rows"
    length = math.ceil(length / 16) * 16
    if length > (limit := max(512, fits // 16 * 16)):  # Cutting below 512 spoils the data: better not to fit.
        length, reason = limit, CUT_TO_FIT
    return (context, "the most that the model reads") if length > context else (length, reason)


def _best_grouped_batch(lengths: list[int], rows: int, step_rows: int, widest: int) -> int:
    """For rows grouped by length: the largest batch with under 4% padding, or the cheapest if rows are short."""
    lengths = random.Random(0).sample(lengths, len(lengths))
    size = step_rows * max(1, min(50, rows // (4 * step_rows)))  # The trainer sorts this many rows at a time.
    groups = [sorted(lengths[start : start + size], reverse=True) for start in range(0, len(lengths), size)]
    computed = {
        batch: sum(
            group[at] * min(batch, len(group) - at) for group in groups for at in range(0, len(group), batch)
        )
        for batch in range(1, min(widest, step_rows) + 1)
    }
    if computed[1] < PASS_TOKENS * len(lengths):
        return min(computed, key=lambda batch: computed[batch] + PASS_TOKENS * len(lengths) / batch)
    return max(batch for batch, positions in computed.items() if computed[1] >= 0.96 * positions)


def settle_batching(
    settings: dict[str, Any], sequences: list[Any], held_out: list[Any], room: dict[str, int], split: bool
) -> dict[str, Any]:
    """A value for each "auto" among the settings, chosen for these sequences."""
    lengths = sorted(len(sequence["labels"]) for sequence in sequences)
    lengths[-1] = max([lengths[-1], *(len(sequence["labels"]) for sequence in held_out)])
    choices = choose_batching(settings, lengths, room, split)
    for name, (value, reason) in choices.items():
        print(f"{name} = {value}: {reason}")
    return {name: value for name, (value, _) in choices.items()}


def fill_in(settings: dict[str, Any], chosen: dict[str, Any]) -> dict[str, Any]:
    return settings | {name: value for name, value in chosen.items() if settings[name] == "auto"}
