"""The released `helpers.recognition`, whose names are now in several modules of `helpers.reading`."""

from collections.abc import Callable, Iterable, Sequence

from ..helpers.reading import recognition
from ..helpers.reading.column_finder import (
    GOOD_OR_BAD,
    USUAL_COLUMNS,
    ColumnFinder,
    ShapeError,
    chat_columns,
    fold_name,
    list_columns,
    match_opening,
)
from ..helpers.reading.preference_columns import match_judged
from ..helpers.reading.recognition import judged_shape, spell_template
from ..helpers.reading.reward_columns import (
    RESERVED_COLUMNS,
    MissingAnswerError,
    match_prompts,
    name_kept_columns,
    note_answer,
)
from ..helpers.reading.splits import choose_split
from ..helpers.reading.supervised_columns import find_response, likely_shape, match_columns, match_exchange
from ..helpers.reading.types import Record
from ..helpers.reading.unused_columns import note_unused

__all__ = [
    "GOOD_OR_BAD",
    "RESERVED_COLUMNS",
    "USUAL_COLUMNS",
    "ColumnFinder",
    "MissingAnswerError",
    "ShapeError",
    "chat_columns",
    "choose_split",
    "find_response",
    "fold_name",
    "likely_shape",
    "list_columns",
    "match_columns",
    "match_exchange",
    "match_judged",
    "match_opening",
    "match_prompts",
    "name_kept_columns",
    "note_answer",
    "note_unused",
    "recognise_shape",
    "shape_for_method",
    "spell_template",
]

_WANTED = {
    "sft": ("messages", "text"),
    "kto": ("labels", "preference"),
    "grpo": ("prompts",),
    "rloo": ("prompts",),
}
_PAIRS = ("preference",)


def recognise_shape(
    columns: Sequence[str],
    sample_records: Iterable[Record],
    *,
    format: str = "auto",
    prompt_column: str = "",
    response_column: str = "",
    prompt_template: str = "",
    method: str = "sft",
    wanted: Sequence[str] = (),
    needs_answer: bool = False,
    keep_columns: bool = False,
    note: Callable[[str], object] = print,
) -> tuple[str, dict[str, object]]:
    """`wanted` is taken too, since that is what `shape_arguments` gives in place of `method`."""
    return recognition.recognise_shape(
        columns,
        sample_records,
        format=format,
        prompt_column=prompt_column,
        response_column=response_column,
        prompt_template=prompt_template,
        wanted=wanted or _WANTED.get(method, _PAIRS),
        needs_answer=needs_answer,
        keep_columns=keep_columns,
        note=note,
    )


def shape_for_method(find: ColumnFinder, method: str, response: str) -> str:
    # Only kto read labels. Every other method but sft took pairs where it found them.
    return judged_shape(find, _WANTED[method] if method in ("sft", "kto") else _PAIRS, response)
