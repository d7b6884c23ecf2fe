"""The columns of texts to classify, and of their labels."""

import re
from collections.abc import Collection

from .cells import LABEL_WORDS, cell_text
from .column_finder import ColumnFinder, ShapeError, chat_columns, fold_name, list_columns
from .label_names import fold_label
from .options import ReadOptions
from .review_columns import models_columns
from .unused_columns import holds_mostly, is_prose

ID_NAME = re.compile(r"(?i)(.*[\W_])?(id|uuid|index|hash|url|path|width|height|duration|timestamp)([\W_].*)?")
DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d|\d\d?[./]\d\d?[./]\d{2,4}\b")  # It may repeat, and is no label.
NEW_COLUMN = "label"  # For a file that has no column of labels.
MIN_TO_REPEAT = 20  # Among fewer rows, labels may all differ.
SCORE_NAMES = ("score", "rating", "stars", "grade", "similarity")
USUAL_PAIRS = (
    ("text", "textpair"),
    ("texta", "textb"),
    ("text1", "text2"),
    ("sentence1", "sentence2"),
    ("question1", "question2"),
    ("premise", "hypothesis"),
)


def several_columns(find: ColumnFinder, names: str, option: str) -> list[str]:
    """One column, or several with commas between them."""
    whole = fold_name(names) in map(fold_name, find.columns)
    return [find.spelled(name.strip(), option) for name in ([names] if whole else names.split(",")) if name]


def holds_flags(find: ColumnFinder, column: str) -> bool:
    words = {cell_text(value).strip().lower() for value in find.values(column)}
    return bool(words) and words <= {*LABEL_WORDS, "x"} - {"-1", "good", "bad"}


def varies(find: ColumnFinder, column: str) -> bool:
    return len({cell_text(record.get(column)) for record in find.sample}) > 1 or len(find.sample) == 1


def find_flags(find: ColumnFinder, columns: list[str]) -> list[str]:
    """Two or more columns of 0 and 1. One that is always 1 counts something."""
    flags = [column for column in columns if holds_flags(find, column)]
    flags = [c for c in flags if varies(find, c) or not LABEL_WORDS.get(cell_text(find.values(c)[0]).lower())]
    return flags if len(flags) > 1 and any(varies(find, column) for column in flags) else []


def holds_answers(find: ColumnFinder, column: str, words: bool = False) -> bool:
    """Not a constant or an id. With `words`, no numbers or speakers either."""
    if words and (holds_mostly(find, column, lambda cell: not re.search(r"[^\W\d]", str(cell)))):
        return False
    if words and re.search(r"speaker|client|gender|accent|folder|lang|locale", fold_name(column)):
        return False
    return varies(find, column) and not ID_NAME.fullmatch(column) and not find.is_index(column)


def find_texts(find: ColumnFinder, taken: list[str]) -> list[str]:
    plain = [
        c for c in find.columns if c not in taken and not holds_mostly(find, c, lambda v: isinstance(v, dict))
    ]
    by_name = {fold_name(column): column for column in plain}
    for pair in USUAL_PAIRS:
        if by_name.keys() >= {*pair}:
            return [by_name[name] for name in pair]
    prose = [column for column in plain if holds_mostly(find, column, is_prose)]
    if len(prose) == 2 and len({re.sub(r"\d|[ab]$", "", fold_name(column)) for column in prose}) == 1:
        return prose
    ranks = [[c for c in find.usual(part) if c in plain] for part in ("prompt", "text", "context")]
    # A column called user may hold the user's words, or their name.
    spaced = [
        [c for c in rank if holds_mostly(find, c, lambda v: " " in str(v) or is_prose(v))] for rank in ranks
    ]
    return [find.only(next(filter(None, [*spaced, *ranks, prose]), []), "prompt_column")]


def names_rows(find: ColumnFinder, column: str) -> bool:
    """An id, or words that never repeat, such as addresses or dates."""
    values = [cell_text(value) for value in find.values(column)]
    are_words = not holds_mostly(
        find, column, lambda v: is_prose(v) or re.fullmatch(r"\W*[\d.,\s]+\W*", cell_text(v))
    )
    return bool(ID_NAME.fullmatch(column)) or (are_words and len({*values}) == len(values) >= MIN_TO_REPEAT)


def find_labels(find: ColumnFinder, taken: list[str]) -> list[str]:
    """Empty where no column could hold any."""
    spare = [column for column in find.columns if column not in taken and find.values(column)]
    if named := find.usual("outcome", besides=taken):
        return [find.only([column for column in named if varies(find, column)] or named, "response_column")]
    spare = [column for column in spare if not holds_mostly(find, column, lambda v: DATE.match(cell_text(v)))]
    likely = [column for column in spare if holds_answers(find, column)]
    repeating = [name for name in likely if 2 * len({*map(str, find.values(name))}) <= len(find.values(name))]
    scores = [column for column in likely if fold_name(column) in SCORE_NAMES]
    answers = find.usual("response", besides=taken)
    written = [
        column for column in answers if column not in repeating and holds_mostly(find, column, is_prose)
    ]
    if not answers and (flags := find_flags(find, spare)):
        return flags
    lone = likely if len(likely) == 1 else spare if len(spare) == 1 else []
    ranks = [
        [column for column in answers if column not in written],
        list(dict.fromkeys([*scores, *repeating])),
        answers,
        [column for column in lone if not names_rows(find, column)],
    ]
    found = next(filter(None, ranks), [])
    return [find.only(found, "response_column")] if found else []


def find_named_labels(find: ColumnFinder, taken: list[str], names: Collection[str]) -> list[str]:
    """The column that has some of these labels, or else one that waits for them. Empty if there is neither."""
    spare, folded = [column for column in find.columns if column not in taken], set(map(fold_label, names))
    shared = {
        column: len(folded & {fold_label(cell_text(value)) for value in find.values(column)})
        for column in spare
    }
    most, empty = max(shared.values(), default=0), [column for column in spare if not find.values(column)]
    holding = [column for column in spare if most and shared[column] == most]
    usual = find.usual("outcome", "response", besides=taken)
    ranks = [
        [column for column in holding if column in usual],
        holding,
        [column for column in spare if fold_name(column) == NEW_COLUMN],
        [column for column in empty if column in usual],
        empty if len(empty) == 1 else [],
    ]
    found = next(filter(None, ranks), [])
    return [find.only(found, "response_column")] if found else []


def match_labelled(find: ColumnFinder, options: ReadOptions, templated: list[str]) -> dict[str, object]:
    """The arguments of from_labelled_text. `templated` holds the columns that a prompt template names."""
    ours = models_columns(find.columns)
    find.columns = [column for column in find.columns if column not in ours]
    names = () if options.evaluation else options.labels
    optional: dict[str, object] = {"optional": True} if names else {}
    texts = templated or several_columns(find, options.prompt_column, "prompt_column")
    if names and options.response_column == NEW_COLUMN and NEW_COLUMN not in map(fold_name, find.columns):
        labels = [NEW_COLUMN]
    else:
        labels = several_columns(find, options.response_column, "response_column")
    if chats := [name for name in texts or labels or chat_columns(find) if find.ends_with_answer(name)]:
        return {"chat": chats[0], **optional}
    if len(texts) > 2 and not templated:
        raise ShapeError(
            "too_many_texts",
            "A classifier reads one text or two. For more, use data.prompt_template.",
            "prompt_column",
        )
    if both := [column for column in labels if column in texts]:
        raise ShapeError(
            "same_column_twice",
            f"{both[0]!r} is both the text and the label. Change one of the two.",
            "response_column",
        )
    guessed = not (texts and labels)
    texts = texts or (find.columns if len(find.columns) == 1 and not labels else find_texts(find, labels))
    labels = labels or (find_named_labels(find, texts, names) if names else find_labels(find, texts))
    if not labels and options.evaluation:
        find.only([], "response_column")
    if guessed and (labels or names):
        learned = list_columns(labels) if labels else "the named labels, which no column has yet,"
        advice = "If not, set data.prompt_column and data.response_column."
        message = f"The model learns {learned} from {list_columns(texts)}. {advice}"
        find.note("columns_guessed", message, "response_column")
    if not labels:  # Its texts can be shown while the labels are asked for.
        labels, optional = [NEW_COLUMN], {"optional": True}
    arguments: dict[str, object] = {} if templated else dict(zip(("prompt", "second"), texts, strict=False))
    return arguments | ({"flags": labels} if len(labels) > 1 else {"response": labels[0]}) | optional
