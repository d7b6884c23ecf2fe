"""The columns of preference pairs, and of answers labelled good or bad."""

from .column_finder import ColumnFinder, ShapeError, chat_columns, list_columns, match_opening


def match_judged(
    find: ColumnFinder, shape: str, prompt: str, response: str, named: list[str]
) -> dict[str, str]:
    """Pairs, or answers labelled good or bad. `named` holds the columns of a prompt template."""
    if shape == "preference":
        sides = {"chosen": response or find.first("chosen"), "rejected": find.first("rejected")}
        lack = f"Preference pairs need the columns chosen and rejected, not {list_columns(find.columns)}. Rename them"
    else:
        whole = [] if prompt or find.usual("response") else chat_columns(find)
        response = response or "".join(whole[:1]) or find.only(find.usual("response"), "response_column")
        sides = {"response": response, "label": find.first("label", [prompt, response])}
        lack = f"Good and bad examples need a column named label, beside {list_columns(find.columns)}. Add it"
    if not all(sides.values()):
        raise ShapeError("column_not_found", f"{lack}, or change data.format.", "format")
    return ({} if named else match_opening(find, prompt, list(sides.values()))) | sides


def note_verdicts(find: ColumnFinder, label: str) -> None:
    message = f"{label!r} seems to mark answers as good or bad. If not, set data.format to columns."
    find.note("read_as_verdicts", message, "format")
