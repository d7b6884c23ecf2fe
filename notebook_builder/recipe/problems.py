"""What is wrong with a recipe, in words that a user can act on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Fix:
    """A change that would mend a problem, as dotted overrides."""

    label: str
    changes: Mapping[str, Any]


@dataclass(frozen=True)
class Problem:
    """An error stops the build; a warning or a notice does not."""

    level: Literal["error", "warning", "notice"]
    key: str
    message: str
    fixes: tuple[Fix, ...] = ()
    code: str = field(
        default="", kw_only=True
    )  # A stable name for this kind of problem, such as "too_large".
    rows: Sequence[int] = field(default=(), kw_only=True, compare=False)  # The message names only the first.

    def __str__(self) -> str:
        return f"{self.key}: {self.message}" if self.key else self.message

    def to_dict(self) -> dict[str, object]:
        fixes = [{"label": fix.label, "changes": dict(fix.changes)} for fix in self.fixes]
        return {
            "level": self.level,
            "key": self.key,
            "code": self.code,
            "message": self.message,
            "fixes": fixes,
        }


class RecipeError(ValueError):
    """The recipe cannot become a notebook. `problems` holds one entry for each cause."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__("\n".join(map(str, self.problems)))

    @classmethod
    def about(cls, key: str, message: str, *, code: str = "") -> "RecipeError":
        return cls([Problem("error", key, message, code=code)])


def raise_errors(problems: Iterable[Problem]) -> None:
    if errors := [problem for problem in problems if problem.level == "error"]:
        raise RecipeError(errors)


def quote(value: object) -> str:
    """A user's value as it stands in a message: on one line, and never very long."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:47]}...{text[-30:]}"  # A path ends in its file's name.
