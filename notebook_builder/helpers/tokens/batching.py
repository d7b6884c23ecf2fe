"""Length, packing and batch from the rows' lengths. The app chooses where it saw the data, else the notebook."""

import math
import random
from typing import Any

PACK_LENGTH = 1024  # Attention is computed over a whole packed sequence, so longer ones waste time.
CUT_TO_FIT = "longer rows would not fit in memory"
PASS_TOKENS = 128  # However short a batch is, a pass costs about what this many tokens do.
STEP_ANSWERS = 32  # With rewards: the answers generated for each step.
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
    It may hold "batch", the size beyond which a batch is no faster; "rollout", the tokens that can be generated
    at once; the method's "least_batch"; "shuffled", for rows that are not grouped by length; the number of
    "processes"; and "split", the number of them that share one batch.
    `lengths` may be a sample of `count` sequences. With `split`, long sequences become several.
    """
    choices: dict[str, tuple[Any, str]] = {}
    processes, sharing = room.get("processes", 1), room.get("split", 1)
    settings = {"packing": False, **settings}
    if (asked := settings["per_device_train_batch_size"]) != "auto":
        asked = max(1, asked // sharing)

    def settle(name: str, value: Any, reason: str) -> Any:
        if settings[name] != "auto":
            return settings[name]
        choices[name] = value, reason
        return value

    least_batch = room.get("least_batch", 1) if asked == "auto" else asked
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
    least_step = processes * least_batch * (1 if accumulation == "auto" else accumulation)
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
    step_sequences = max(1, round(step_rows / rows_each / processes))
    widest = max(1, min(budget, room.get("batch", 8192)) // (length if packing else longest))
    if group := settings.get("num_generations"):
        wanted = min(STEP_ANSWERS, rows * group, processes * room["rollout"] // longest)
        batch, accumulation = _whole_groups(asked, accumulation, wanted, widest, group, processes)
        step = f"{batch * accumulation * processes // group} prompts a step, with {group} answers each"
    else:
        if not packing:
            cut = sorted(min(size, length) for size in lengths)
            widest = _cheapest_batch(cut, rows, step_rows, widest, grouped="shuffled" not in room)
        if accumulation == "auto":
            batch = round(step_sequences / math.ceil(step_sequences / widest))
        else:
            batch = min(widest, round(step_sequences / accumulation))
        batch = max(least_batch, batch) if asked == "auto" else asked
        accumulation = max(1, round(step_sequences / batch))
        step = f"about {batch * accumulation * processes * rows_each:.0f} rows a step"
    settle("per_device_train_batch_size", batch * sharing, "as much of a step as fits, with little padding")
    settle("gradient_accumulation_steps", accumulation, step)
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


def _whole_groups(
    batch: Any, accumulation: Any, wanted: int, widest: int, group: int, processes: int
) -> tuple[int, int]:
    """The batch and accumulation nearest to `wanted` answers a step that keep each prompt's answers together."""
    batches = range(1, max(widest, group) + 1) if batch == "auto" else [batch]
    counts = range(1, max(wanted, group) + 1) if accumulation == "auto" else [accumulation]
    ways = [(size, count) for size in batches for count in counts if size * count * processes % group == 0]

    def drawbacks(way: tuple[int, int]) -> tuple[int, ...]:
        answers = way[0] * way[1] * processes
        return max(0, way[0] - widest), max(0, answers - wanted), -answers, way[1]

    return min(ways, key=drawbacks, default=(batch, accumulation))


def _cheapest_batch(lengths: list[int], rows: int, step_rows: int, widest: int, grouped: bool) -> int:
    """The largest batch with under 4% padding, or the cheapest if rows are short."""
    lengths = random.Random(0).sample(lengths, len(lengths))
    size = step_rows * max(1, min(50, rows // (4 * step_rows)))  # The trainer sorts this many rows at a time.
    groups = [sorted(lengths[start : start + size], reverse=True) for start in range(0, len(lengths), size)]
    groups = groups if grouped else [lengths]
    computed = {
        batch: sum(
            max(group[at : at + batch]) * min(batch, len(group) - at)
            for group in groups
            for at in range(0, len(group), batch)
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

    def length_of(example: dict[str, Any]) -> int:
        if "labels" in example:
            return len(example["labels"])
        answers = [len(example.get(f"{name}_ids", ())) for name in ("chosen", "rejected", "completion")]
        return len(example["prompt_ids"]) + settings.get("max_completion_length", max(answers))

    lengths = sorted(map(length_of, sequences))
    lengths[-1] = max([lengths[-1], *map(length_of, held_out)])
    choices = choose_batching(settings, lengths, room, split)
    for name, (value, reason) in choices.items():
        print(f"{name} = {value}: {reason}")
    return {name: value for name, (value, _) in choices.items()}


def fill_in(settings: dict[str, Any], chosen: dict[str, Any]) -> dict[str, Any]:
    return settings | {name: value for name, value in chosen.items() if settings.get(name) == "auto"}
