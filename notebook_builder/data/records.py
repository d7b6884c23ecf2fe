"""What is known of a data source, and how its records become normalised rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, NamedTuple

from lora_kit.io import shapes
from lora_kit.io.column_finder import ColumnFinder, ShapeError, fold_name
from lora_kit.io.known_dialects import DIALECTS
from lora_kit.io.paths import named_columns, paths_inside
from lora_kit.io.recognition import recognise_labelled, recognise_shape
from lora_kit.io.reward_columns import MissingAnswerError
from lora_kit.io.rewriting import rewrite_table
from lora_kit.io.table import Table, without_error_cells
from lora_kit.io.types import Record, Row

from ..recipe import DataOptions, Fix, PredictOptions, Problem

Shape = Literal[
    "messages", "text", "preference", "labels", "prompts", "classes", "pictures", "clips", "passages"
]
RowMapping = tuple[str, Mapping[str, Any]]  # A function of reading/shapes.py, and its keyword arguments.
Progress = Callable[[int], object]  # Told the number of rows read so far.

SHAPE_OPTIONS = ("format", "prompt_column", "response_column", "prompt_template")
FILE_OPTIONS = ("sheet", "encoding", "delimiter", "header_row")
SAMPLE_ROWS = 200
MAX_REASONS = 6
EVALUATION_ROWS = 500
PASSAGE_TOKENS = 768  # With room for a wrong estimate, within the 1,024 that plain text is trained at.
_SHAPES: dict[str, Shape] = {
    "from_text": "text",
    "from_preference": "preference",
    "from_labels": "labels",
    "from_prompts": "prompts",
    "from_labelled_text": "classes",
}


class DataNeeds(NamedTuple):
    """What a task needs of its data."""

    shapes: tuple[Shape, ...] = ("messages", "text")
    split_word: str = "sft"  # What choose_split should prefer in a split's name.
    needs_answer: bool = False
    keep_columns: bool = False
    evaluation_rows: int = EVALUATION_ROWS  # The most that are measured.
    passage_tokens: int = PASSAGE_TOKENS
    wants_passages: bool | None = None  # Of a plain text file. None: where it has paragraphs.

    @property
    def arguments(self) -> dict[str, Any]:
        """As recognise_shape takes them, less those at their default."""
        arguments: dict[str, Any] = (
            {} if {"messages", "classes", "pictures", "clips"} & {*self.shapes} else {"wanted": self.shapes}
        )
        return arguments | {name: True for name in ("needs_answer", "keep_columns") if getattr(self, name)}


CHATS_OR_TEXT = DataNeeds()


def file_arguments(options: DataOptions | PredictOptions) -> dict[str, Any]:
    """The keyword arguments of a notebook's read_records, less those at their default."""
    declared = DataOptions.options()
    return {
        name: value for name in FILE_OPTIONS if (value := getattr(options, name)) != declared[name].default
    }


def mapping_options(options: DataOptions, evaluation: bool) -> tuple[str, ...]:
    """The values that decide how a source's records become rows."""
    own = (options.eval_prompt_column, options.eval_response_column) if evaluation else ()
    return *(getattr(options, name) for name in SHAPE_OPTIONS), options.media_column, *own


def recognition_arguments(options: DataOptions, needs: DataNeeds) -> dict[str, Any]:
    """The keyword arguments of recognise_shape, for the app and the notebook, less those at their default."""
    declared = DataOptions.options()
    chosen = {name: getattr(options, name) for name in SHAPE_OPTIONS}
    return {
        name: value for name, value in chosen.items() if value != declared[name].default
    } | needs.arguments


class DocumentFacts(NamedTuple):
    name: str
    first: int  # The number of its first passage.
    passages: int
    remark: str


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
    dialects: tuple[str, ...] = ()  # Those that its records were rewritten from, before the mapping.
    # By reason, the numbers of all rows that are dropped, and of the lines that hold no record.
    left_out: Mapping[str, Sequence[int]] = field(default_factory=dict, repr=False)
    media: Mapping[str, bytes] = field(
        default_factory=dict, repr=False
    )  # The rows' pictures or clips, by key.
    passage_tokens: int = 0  # Where its rows are the passages of documents, about the most of one.
    documents: tuple[DocumentFacts, ...] = ()
    has_test_files: bool = False  # Read as evaluation data, the same file gives other rows.
    is_own_test: bool = False  # Evaluation data that was found in the training data's file.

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


def about_rows(source: Source, numbers: Sequence[int], fault: str) -> str:
    return (
        f"{source.name}: {count_of(len(numbers), 'row')} with {fault}: {list_numbers(numbers, source.unit)}."
    )


def row_function(mapping: RowMapping) -> Callable[[Record], Row]:
    return partial(getattr(shapes, mapping[0]), **mapping[1])


def in_plain_form(source: Source, table: Table, options: DataOptions) -> tuple[Source, Table]:
    """The table with its paths followed and its dialects rewritten, and the source that knows of both."""
    arguments = recognition_arguments(options, CHATS_OR_TEXT)
    table, used = rewrite_table(table, list(DIALECTS.values()), arguments)
    names = tuple(name for name, dialect in DIALECTS.items() if dialect in used)
    return replace(with_notes(source, table), dialects=names), table


def with_notes(source: Source, table: Table) -> Source:
    """The source with the table's columns, and with what its reader had to say."""
    for warning in table.warnings:
        source = source.noting("warning", warning, option_named_in(warning))
    for note in table.notes:
        option = option_named_in(note)
        sheets = table.sheets if option == "data.sheet" else []
        fixes = (Fix(f"Read the sheet {name}", {option: name}) for name in sheets)
        source = source.noting("notice", note, option, *fixes)
    return replace(source, columns=tuple(table.columns), unit=table.unit)


def with_doubt(source: Source, level: Literal["error", "warning"], doubt: ShapeError) -> Source:
    fixes = [
        Fix(label, {f"data.{name}": value for name, value in changes.items()})
        for label, changes in doubt.choices.items()
    ]
    return source.noting(
        level, str(doubt), "" if doubt.option == "source" else f"data.{doubt.option}", *fixes
    )


def _borrowed_columns_it_lacks(source: Source, options: DataOptions) -> list[str]:
    """The column options that evaluation data takes from the training data, and that name none of its columns."""
    present = {"", *map(fold_name, source.columns)}
    return [
        name
        for name in ("prompt_column", "response_column")
        if source.key == "data.eval_source" and not getattr(options, f"eval_{name}")
        if fold_name(named := getattr(options, name)) not in present
        if not present.issuperset(map(fold_name, named.split(",")))  # A classifier's may be several.
    ]


def with_mapping(source: Source, records: Sequence[dict], options: DataOptions, needs: DataNeeds) -> Source:
    """The source with its shape recognised, or with the error that says which options to set."""
    sample = records[:: len(records) // SAMPLE_ROWS + 1]
    notes: list[str] = []
    doubts: list[ShapeError] = []
    lacking = _borrowed_columns_it_lacks(source, options)
    for name in lacking:
        notes.append(
            f"It has no column {getattr(options, name)!r:.60}, so a usual name is taken. See data.{name}."
        )
    try:
        arguments = recognition_arguments(options.model_copy(update=dict.fromkeys(lacking, "")), needs)
        recognise = recognise_labelled if "classes" in needs.shapes else recognise_shape
        mapping = recognise(source.columns, sample, note=notes.append, warn=doubts.append, **arguments)
    except MissingAnswerError:  # The prompts can still be shown. The check of the rewards names the lack.
        return with_mapping(source, records, options, needs._replace(needs_answer=False))
    except ShapeError as error:
        return with_doubt(source, "error", error)
    for doubt in doubts:
        source = with_doubt(source, "warning", doubt)
    notes += _nested_answers(source, sample, mapping)
    for note in notes:
        source = source.noting("notice", note, option_named_in(note))
    return replace(source, mapping=mapping, shape=_SHAPES.get(mapping[0], "messages"))


def option_named_in(note: str) -> str:
    """lora_kit knows nothing of problems; its notes end by naming the option that changes the matter."""
    place, name = max((note.rfind(f"data.{name}"), name) for name in (*SHAPE_OPTIONS, *FILE_OPTIONS))
    return f"data.{name}" if place >= 0 else ""


def _nested_answers(source: Source, sample: Sequence[Record], mapping: RowMapping) -> Iterator[str]:
    function, arguments = mapping
    column = arguments.get("column" if function == "from_text" else "response")
    if not column or function in ("from_turns", "from_labels", "from_labelled_text"):
        return
    nested = [record[column] for record in sample if isinstance(record.get(column), list | dict)]
    paths = [path for value in nested[:1] for path in paths_inside(value, column)]
    if nested and ColumnFinder(source.columns, sample).holds_token_ids(column):
        yield f"{column!r} holds lists of numbers, which are trained as text. If they are token ids, decode them first."
    elif nested:
        advice = (
            f" For one value, set data.response_column to a path such as {paths[0]!r:.80}." if paths else ""
        )
        yield f"{column!r} holds lists or objects, so the model learns to answer with their JSON.{advice}"


def with_table(source: Source, table: Table, to_row: Callable[[Record], Row] | None = None) -> Source:
    """The source with the rows of its table, and a count of the lines that hold none."""
    source = with_rows(source, table.records, table.numbers, table.broken, to_row)
    for reason, numbers in table.skipped.items():
        count, where = count_of(len(numbers), source.unit), list_numbers(numbers, source.unit)
        source = source.noting("notice", f"{count} skipped, where {reason}: {where}.")
    return replace(source, left_out={**source.left_out, **table.skipped})


def with_rows(
    source: Source,
    records: Sequence[dict],
    numbers: Sequence[int],
    broken: Mapping[str, list[int]],
    to_row: Callable[[Record], Row] | None = None,
) -> Source:
    """The source with its records normalised, and every line that is left out counted and named."""
    left_out = dict(broken)
    if source.mapping:
        convert = to_row or row_function(source.mapping)
        used = named_columns(source.mapping[1]) if source.unit == "row" else []  # Only sheets mark errors.
        rows, positions = shapes.convert_records(
            records, lambda record: convert(without_error_cells(record, used))
        )
        for reason, places in positions.items():
            left_out[reason] = sorted([*left_out.get(reason, ()), *(numbers[at - 1] for at in places)])
        gone = {at for places in positions.values() for at in places}
        source = replace(
            source,
            rows=rows,
            numbers=[n for at, n in enumerate(numbers, 1) if at not in gone],
        )
    source = replace(source, dropped=sum(map(len, left_out.values())), left_out=left_out)

    reasons = sorted(left_out.items(), key=lambda item: -len(item[1]))
    if len(reasons) > MAX_REASONS:
        rest = sorted(number for _, found in reasons[MAX_REASONS:] for number in found)
        reasons[MAX_REASONS:] = [(f"of other faults, such as that {reasons[MAX_REASONS][0]}", rest)]
    nothing_left = not source.rows and (source.mapping is not None or not records)
    for reason, found in reasons:
        verdict = "cannot be used" if nothing_left else f"{'is' if len(found) == 1 else 'are'} left out"
        count, where = count_of(len(found), source.unit), list_numbers(found, source.unit)
        message = f"{count} {verdict} because {reason}: {where}."
        source = source.noting("error" if nothing_left else "warning", message)
    return source
