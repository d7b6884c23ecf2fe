"""The released `helpers.recognition`, whose names are now in several modules of `helpers.reading`."""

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
from ..helpers.reading.recognition import note_unused, recognise_shape, shape_for_method, spell_template
from ..helpers.reading.reward_columns import (
    RESERVED_COLUMNS,
    MissingAnswerError,
    match_prompts,
    name_kept_columns,
    note_answer,
)
from ..helpers.reading.splits import choose_split
from ..helpers.reading.supervised_columns import find_response, likely_shape, match_columns, match_exchange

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
