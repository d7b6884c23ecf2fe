"""What reading has to say about the data. The app shows a note as a problem, and a notebook prints it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Literal, NamedTuple

Level = Literal["error", "warning", "notice"]
Choices = Mapping[str, Mapping[str, object]]  # For each way out, its label and the options that it sets.


class Note(NamedTuple):
    code: str  # A stable name for this kind of note.
    message: str
    option: str = "source"  # The one that changes the matter.
    level: Level = "notice"
    choices: Choices = MappingProxyType({})
    rows: Sequence[int] = ()  # All that it is about, where the message names only the first.


@dataclass(eq=False, kw_only=True)
class Noted:
    """What gathers notes as it is read."""

    notes: list[Note] = field(default_factory=list)

    def note(
        self,
        code: str,
        message: str,
        option: str = "source",
        level: Level = "notice",
        choices: Choices | None = None,
    ) -> None:
        self.notes.append(Note(code, message, option, level, choices or {}))


class DataError(ValueError):
    """The data cannot be used. `note` says why."""

    def __init__(
        self, code: str, message: str, option: str = "source", choices: Choices | None = None
    ) -> None:
        super().__init__(message)
        self.note = Note(code, message, option, "error", choices or {})


def list_numbers(numbers: Sequence[int], unit: str, limit: int = 8) -> str:
    """As in "line 3", "lines 3 and 9", or "lines 3, 9 and 12 more"."""
    parts = [str(number) for number in numbers[:limit]]
    if len(numbers) > limit:
        parts.append(f"{len(numbers) - limit:,} more")
    if len(parts) < 2:
        return f"{unit} {''.join(parts)}"
    return f"{unit}s {', '.join(parts[:-1])} and {parts[-1]}"


def some_names(names: Sequence[str], limit: int = 5) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(repr(name[-80:]) for name in names[:limit]) + more


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
