"""The columns of texts to classify, and of their labels."""

from .cells import LABEL_WORDS, cell_text
from .column_finder import ColumnFinder, ShapeError, chat_columns, fold_name, list_columns
from .unused_columns import holds_mostly, is_prose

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


def find_texts(find: ColumnFinder, taken: list[str]) -> list[str]:
    by_name = {fold_name(column): column for column in find.columns if column not in taken}
    for pair in USUAL_PAIRS:
        if by_name.keys() >= {*pair}:
            return [by_name[name] for name in pair]
    ranks = [find.usual(part, besides=taken) for part in ("prompt", "text", "context")]
    prose = [column for column in by_name.values() if holds_mostly(find, column, is_prose)]
    return [find.only(next(filter(None, [*ranks, prose]), []), "prompt_column")]


def find_labels(find: ColumnFinder, taken: list[str]) -> list[str]:
    spare = [column for column in find.columns if column not in taken and find.values(column)]
    flags = [column for column in spare if holds_flags(find, column)]
    named = find.usual("outcome", besides=taken) or find.usual("response", besides=taken)
    if not named and len(flags) > 1:
        return flags
    repeating = [name for name in spare if 2 * len({*map(str, find.values(name))}) <= len(find.values(name))]
    return [find.only(named or (spare if len(spare) == 1 else repeating), "response_column")]


def match_labelled(
    find: ColumnFinder, prompt_column: str, response_column: str, templated: list[str]
) -> dict[str, object]:
    """The arguments of from_labelled_text. `templated` holds the columns that a prompt template names."""
    texts = templated or several_columns(find, prompt_column, "prompt_column")
    labels = several_columns(find, response_column, "response_column")
    if chats := [name for name in texts or labels or chat_columns(find) if find.ends_with_answer(name)]:
        return {"chat": chats[0]}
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
    texts = texts or find_texts(find, labels)
    labels = labels or find_labels(find, texts)
    if guessed:
        advice = "If not, set data.prompt_column and data.response_column."
        message = f"The model learns {list_columns(labels)} from {list_columns(texts)}. {advice}"
        find.note("columns_guessed", message, "response_column")
    arguments: dict[str, object] = {} if templated else dict(zip(("prompt", "second"), texts, strict=False))
    return arguments | ({"flags": labels} if len(labels) > 1 else {"response": labels[0]})
