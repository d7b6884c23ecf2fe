"""Labels that are named beside the rows, and rows that have no person's label."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence

from .types import Row

MIN_LIKENESS = 0.85  # Of a misspelt label to the one that was meant.
MIN_NEW_LABEL_ROWS = 3  # On so many rows, a label that resembles another is taken to be meant.
MAX_UNKNOWN_LABELS = 200  # More are no slips, and would take long to look through.
MAX_DRAFTED_CHARACTERS = 2000
FROM_NAME = "the label's name"


def without_zero_decimals(label: str) -> str:
    """pandas writes 1 as 1.0 once its column has a gap."""
    return re.sub(r"\A(-?\d+)\.0\Z", r"\1", label)


def fold_label(label: str) -> str:
    plain = without_zero_decimals(unicodedata.normalize("NFKC", label))
    return re.sub(r"[\s_]+|(?<=\w)\.$", "", plain).casefold()


def parse_labels(text: str) -> dict[str, str]:
    """Each name with its description, from lines of "name: description", or from one line with commas."""
    entries = text.strip().splitlines()
    if len(entries) == 1:
        line = re.sub(r"\A[\[{](.*[,;].*)[\]}]\Z", r"\1", entries[0])
        # A description may have commas of its own.
        entries = re.split(r"[,;](?=[^,;:]+: )" if ": " in line else ";" if ";" in line else ",", line)
    labels: dict[str, str] = {}
    for entry in (each.strip().removeprefix("- ") for each in entries):
        quoted = re.fullmatch(r'"([^"]+)"(?::(.*))?', entry)  # For a name with a colon.
        name, description = quoted.groups("") if quoted else f"{entry} ".partition(": ")[::2]
        if name := name.strip().strip("'"):
            labels[name] = description.strip().strip('"')
    return labels


def as_entry(name: str) -> str:
    """A label's name as parse_labels reads it."""
    return f'"{name}"' if ": " in f"{name} " else name


def spelt_as(labels: Mapping[str, str], used: Collection[str]) -> dict[str, str]:
    """The named labels as the rows spell them, and then the rows' others."""
    spellings = {fold_label(label): label for label in used}
    named = {spellings.get(fold_label(name), name): text for name, text in labels.items()}
    return named | {label: "" for label in used if label not in named}


def nearest_label(label: str, labels: Collection[str]) -> str:
    """The one that this is likely a misspelling of, if any. Labels such as level 1 and level 2 are not."""
    alike = {fold_label(each): each for each in labels if re.findall(r"\d", each) == re.findall(r"\d", label)}
    folded = fold_label(label)
    if folded in alike:
        return ""
    # One slip in a short word leaves less of it.
    cutoff = min(MIN_LIKENESS, 1 - 1.1 / max(4, len(folded)))
    return next((alike[each] for each in difflib.get_close_matches(folded, alike, 1, cutoff)), "")


def describe_misspelt(label: str, where: str, meant: str) -> str:
    return (
        f"{label!r:.60}, on {where}, is not a label. Did you mean {meant!r:.60}? Correct it. If it is a new label, "
        f"list it in classify.labels, or give it to {MIN_NEW_LABEL_ROWS} rows."
    )


def is_unlabelled(row: Row) -> bool:
    return "messages" in row and row["messages"][-1] == {"role": "assistant", "content": ""}


def with_label(row: Row, label: str, labelled_by: str) -> Row:
    """`labelled_by` marks the label as no person's, so that nothing is measured on it."""
    turns = [*row["messages"][:-1]]
    turns.append({"role": "assistant", "content": label})
    return {"messages": turns, "labelled_by": labelled_by}


def name_rows(labels: Mapping[str, str], pairs: bool = False) -> list[Row]:
    """A row for each label, whose text is its name in plain words, with its description."""
    rows = []
    for label, description in labels.items():
        words = re.sub(r"[_\s]+|(?<=[a-z])(?=[A-Z])", " ", label)
        text = f"{words}: {description}" if description else words
        row: Row = {"messages": [{"role": "user", "content": text}] * (2 if pairs else 1)}
        row["messages"].append({"role": "assistant", "content": ""})
        rows.append(with_label(row, label, FROM_NAME))
    return rows


def drafting_prompt(texts: Sequence[str], labels: Mapping[str, str]) -> str:
    """The text comes last, so that the prompts share a prefix."""
    listed = "\n".join(f"- {name}: {text}" if text else f"- {name}" for name, text in labels.items())
    shown = "\n".join(f"Text: {text[:MAX_DRAFTED_CHARACTERS]}" for text in texts)
    return f"Choose the label that fits best. Answer with its name alone.\n\nLabels:\n{listed}\n\n{shown}"
