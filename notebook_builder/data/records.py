"""What is known of a data source, and how its records become normalised rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, NamedTuple

from ..helpers.reading import shapes
from ..helpers.reading.column_finder import ShapeError
from ..helpers.reading.recognition import recognise_shape
from ..helpers.reading.reward_columns import MissingAnswerError
from ..helpers.reading.types import Record, Row
from ..recipe import DataOptions, Fix, Problem

Shape = Literal["messages", "text", "preference", "labels", "prompts"]
RowMapping = tuple[str, Mapping[str, Any]]  # A function of reading/shapes.py, and its keyword arguments.
Progress = Callable[[int], object]  # Told the number of rows read so far.

SHAPE_OPTIONS = ("format", "prompt_column", "response_column", "prompt_template")
SAMPLE_ROWS = 200
MOST_REASONS = 6
_SHAPES: dict[str, Shape] = {
    "from_text": "text",
    "from_preference": "preference",
    "from_labels": "labels",
    "from_prompts": "prompts",
}


class DataNeeds(NamedTuple):
    """What a task needs of its data."""

    shapes: tuple[Shape, ...] = ("messages", "text")
    split_word: str = "sft"  # What choose_split should prefer in a split's name.
    needs_answer: bool = False
    keep_columns: bool = False

    @property
    def arguments(self) -> dict[str, Any]:
        """As recognise_shape takes them, less those at their default."""
        arguments: dict[str, Any] = {} if "messages" in self.shapes else {"wanted": self.shapes}
        return arguments | {name: True for name in ("needs_answer", "keep_columns") if getattr(self, name)}


CHATS_OR_TEXT = DataNeeds()


def recognition_arguments(options: DataOptions, needs: DataNeeds) -> dict[str, Any]:
    """The keyword arguments of recognise_shape, for the app and the notebook, less those at their default."""
    declared = DataOptions.options()
    chosen = {name: getattr(options, name) for name in SHAPE_OPTIONS}
    return {
        name: value for name, value in chosen.items() if value != declared[name].default
    } | needs.arguments


@dataclass(frozen=True, eq=False)
class Source:
    """Compared and hashed by identity, so it can key a cache. Its rows are shared: never change them."""

    kind: Literal["file", "hub", "private"]
    name: str
    key: str = "data.source"  # The option that names it.
    columns: tuple[str, ...] = ()
    rows: Sequence[Row] = field(default=(), repr=False)  # All of a file, or the first of a Hub split.
    numbers: Sequence[int] = field(default=(), repr=False)  # Of each row, as the user's editor counts.
    unit: str = "row"
    total: int | None = None
    dropped: int = 0
    shape: Shape | None = None
    mapping: RowMapping | None = None  # None leaves recognition to the notebook.
    config: str = ""
    split: str | None = None
    configs: tuple[str, ...] = ()
    splits: tuple[str, ...] = ()
    mean_tokens: float | None = None
    max_tokens: int | None = None
    licence: str | None = None
    problems: tuple[Problem, ...] = ()

    def noting(
        self, level: Literal["error", "warning", "notice"], message: str, key: str = "", *fixes: Fix
    ) -> "Source":
        problem = Problem(level, key or self.key, f"{self.name}: {message}", fixes)
        return replace(self, problems=(*self.problems, problem))


def list_numbers(numbers: Sequence[int], unit: str, most: int = 8) -> str:
    """As in "line 3", "lines 3 and 9", or "lines 3, 9 and 12 more"."""
    parts = [str(number) for number in numbers[:most]]
    if len(numbers) > most:
        parts.append(f"{len(numbers) - most:,} more")
    return (
        f"{unit} {''.join(parts)}" if len(parts) < 2 else f"{unit}s {', '.join(parts[:-1])} and {parts[-1]}"
    )


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def row_function(mapping: RowMapping) -> Callable[[Record], Row]:
    return partial(getattr(shapes, mapping[0]), **mapping[1])


def with_mapping(source: Source, records: Sequence[dict], options: DataOptions, needs: DataNeeds) -> Source:
    """The source with its shape recognised, or with the error that says which options to set."""
    sample = records[:: len(records) // SAMPLE_ROWS + 1]
    notes: list[str] = []
    try:
        arguments = recognition_arguments(options, needs)
        mapping = recognise_shape(source.columns, sample, note=notes.append, **arguments)
    except MissingAnswerError:  # The prompts can still be shown. The check of the rewards names the lack.
        return with_mapping(source, records, options, needs._replace(needs_answer=False))
    except ShapeError as error:
        fixes = [
            Fix(label, {f"data.{name}": value for name, value in changes.items()})
            for label, changes in error.choices.items()
        ]
        return source.noting("error", str(error), f"data.{error.option}", *fixes)
    if mapping[0] == "from_messages" and _has_weights(sample, str(mapping[1]["column"])):
        message = (
            "Messages with weight 0 are trained like the rest. data.train_on can limit training to the last."
        )
        source = source.noting("warning", message, "data.train_on")
    response = mapping[1].get("response")
    nested = any(isinstance(record.get(response), list | dict) for record in sample)
    if nested and mapping[0] not in ("from_turns", "from_labels"):
        notes.append(f"{response!r} holds lists or objects, so the model learns to answer with their JSON.")
    for note in notes:
        source = source.noting("notice", note, option_named_in(note))
    return replace(source, mapping=mapping, shape=_SHAPES.get(mapping[0], "messages"))


def option_named_in(note: str) -> str:
    """Helpers know nothing of problems; their notes end by naming the option that changes the matter."""
    place, name = max((note.rfind(f"data.{name}"), name) for name in (*SHAPE_OPTIONS, "sheet", "encoding"))
    return f"data.{name}" if place >= 0 else ""


def _has_weights(sample: Sequence[dict], column: str) -> bool:
    chats = (record[column] for record in sample if isinstance(record.get(column), list))
    return any(isinstance(turn, dict) and turn.get("weight") == 0 for chat in chats for turn in chat)


def with_rows(
    source: Source, records: Sequence[dict], numbers: Sequence[int], broken: Mapping[str, list[int]]
) -> Source:
    """The source with its records normalised, and every line that is left out counted and named."""
    left_out = dict(broken)
    if source.mapping:
        rows, positions = shapes.convert_records(records, row_function(source.mapping))
        left_out |= {reason: [numbers[at - 1] for at in places] for reason, places in positions.items()}
        gone = {at for places in positions.values() for at in places}
        source = replace(
            source,
            rows=rows,
            numbers=[n for at, n in enumerate(numbers, 1) if at not in gone],
        )
    source = replace(source, dropped=sum(map(len, left_out.values())))

    reasons = sorted(left_out.items(), key=lambda item: -len(item[1]))
    if len(reasons) > MOST_REASONS:
        rest = sorted(number for _, found in reasons[MOST_REASONS:] for number in found)
        reasons[MOST_REASONS:] = [(f"of other faults, such as that {reasons[MOST_REASONS][0]}", rest)]
    nothing_left = not source.rows and (source.mapping is not None or not records)
    for reason, found in reasons:
        verdict = "cannot be used" if nothing_left else f"{'is' if len(found) == 1 else 'are'} left out"
        count, where = count_of(len(found), source.unit), list_numbers(found, source.unit)
        message = f"{count} {verdict} because {reason}: {where}."
        source = source.noting("error" if nothing_left else "warning", message)
    return source
