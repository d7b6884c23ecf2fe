"""The released `helpers.batching`, which measured the rows itself."""

from collections.abc import Mapping, Sequence
from typing import cast

from ..helpers.tokens.batching import (
    CUT_TO_FIT,
    PACK_LENGTH,
    PASS_TOKENS,
    STEP_ANSWERS,
    USUAL_LENGTH,
    choose_batching,
)
from ..helpers.tokens.encoders import Tokens
from ..helpers.tokens.examples import Example, example_length

__all__ = [
    "CUT_TO_FIT",
    "PACK_LENGTH",
    "PASS_TOKENS",
    "STEP_ANSWERS",
    "USUAL_LENGTH",
    "choose_batching",
    "fill_in",
    "settle_batching",
]


def settle_batching(
    settings: Mapping[str, object],
    sequences: Sequence[Tokens | Example],
    held_out: Sequence[Tokens | Example],
    room: Mapping[str, int],
    split: bool,
) -> dict[str, int]:
    def length_of(encoded: Tokens | Example) -> int:
        if "labels" in encoded:
            return len(cast(Tokens, encoded)["labels"])
        if "max_completion_length" in settings:
            return len(encoded["prompt_ids"]) + cast(int, settings["max_completion_length"])
        return example_length(encoded)

    lengths = sorted(map(length_of, sequences))
    lengths[-1] = max([lengths[-1], *map(length_of, held_out)])
    choices = choose_batching(settings, lengths, room, split)
    for name, (value, reason) in choices.items():
        print(f"{name} = {value}: {reason}")
    return {name: value for name, (value, _) in choices.items()}


def fill_in(settings: Mapping[str, object], chosen: Mapping[str, object]) -> dict[str, object]:
    return {**settings, **{name: value for name, value in chosen.items() if settings.get(name) == "auto"}}
