"""From an earlier notebook, and the files that are brought with it, to the next recipe."""

import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lora_kit.io.earlier_run import PREDICTIONS
from lora_kit.io.table import FileError
from lora_kit.review.edits import is_review
from lora_kit.review.more_files import parts_of

from ..recipe import Problem, Recipe, RecipeError
from ..recipe.documents import Origin, read_text
from ..recipe.file_options import FILE_OPTIONS, READING_KEYS
from ..recipe.opening import open_recipe
from ..recipe.parsing import read_overrides
from .built import carried_rows, is_built
from .more_rows import EARLIER, MORE
from .packed import read_parts
from .source import FILE_ENDING

SOURCE = "data.source"


def option_for(path: Path) -> str | None:
    """The option of a file that a run wrote: its results, or its review. None for any other file."""
    if path.match(f"{PREDICTIONS.removesuffix('.csv')}*.csv") or holds_results(path):
        return EARLIER
    with suppress(FileError):
        if all(not isinstance(part, Path) and is_review(part) for _, part in parts_of(path)):
            return MORE
    return None


def holds_results(path: Path) -> bool:
    if path.is_dir():
        return (path / "report.json").is_file() and (path / "adapter").is_dir()
    with (
        suppress(OSError, ValueError, NotImplementedError, zipfile.BadZipFile),
        zipfile.ZipFile(path) as archive,
    ):
        return {"report.json", "adapter_config.json"} <= {
            name.rpartition("/")[2] for name in archive.namelist()
        }
    return False


def holds_rows(path: Path) -> bool:
    """By its name. A recipe may be JSON, or plain text."""
    return bool(FILE_ENDING.search(path.name)) and path.suffix.lower() not in (".json", ".txt")


def open_with_files(
    paths: Sequence[Path], overrides: Sequence[str]
) -> tuple[Recipe, Origin | None, list[Problem]]:
    """The first may be a recipe, a notebook or a script. The others are rows, corrections or an earlier run."""
    document = paths[0] if paths and not holds_rows(paths[0]) else None
    text, given = read_text(document) if document else "", dict(read_overrides(overrides))
    stored, brought = open_recipe(text, given)[0], paths[bool(document) :]
    for path in brought:
        if not (stored.data.read_in_notebook or path.exists()):
            message = f"There is no file {path}. Check the path."
            raise RecipeError.about("", message, code="no_such_file")
    runs = [str(path) for path in brought if option_for(path) == EARLIER]
    if len(runs) > 1:
        message = f"{runs[0]} and {runs[1]} are both results. Give the one to compare with."
        raise RecipeError.about(EARLIER, message, code="several_earlier_runs")
    changes, more = (
        {EARLIER: runs[0]} if runs else {},
        [str(path) for path in brought if str(path) not in runs],
    )
    if more and not (document or SOURCE in given):
        changes[SOURCE] = more.pop(0)
    comes_back = brought or stored.data.more_source or stored.data.earlier_run
    reads_anew = given.keys() & {SOURCE, *READING_KEYS}
    carried = carried_options(document) if document and comes_back and not reads_anew else {}
    if more:  # The rows that a notebook carries have their earlier corrections already.
        earlier = "" if SOURCE in carried and MORE not in given else stored.data.more_source
        changes[MORE] = with_more_places(earlier, more)
        carried[EARLIER] = ""  # The run that the notebook was compared with is no longer the last.
    return open_recipe(text, carried | given | changes)


def with_more_places(earlier: str, places: Sequence[str]) -> str:
    """A value for data.more_source. Raises RecipeError where a file would take the place of an earlier one."""
    if twice := [place for place in places if place in earlier.splitlines()]:
        message = (
            f"The recipe already reads a file named {twice[0]}, and still needs that one. If this is another, give "
            "it a name of its own."
        )
        raise RecipeError.about(MORE, message, code="corrections_named_twice")
    return "\n".join([*earlier.splitlines(), *places])


def carried_options(path: Path) -> dict[str, object]:
    """Has each option whose rows this notebook or script carries take them from it."""
    if not is_built(path) or (rows := carried_rows(path)) is None:
        return {}
    if isinstance(rows, Path) and not rows.exists():
        message = f"The rows of {path.name} are in its second download. Put {rows.name} beside it."
        raise RecipeError.about(SOURCE, message, code="missing_second_file")
    try:
        parts = read_parts(path)
    except FileError as error:
        raise RecipeError.about(SOURCE, f"{path.name}: {error}", code=error.note.code) from None
    return {key: str(path) for key, option in FILE_OPTIONS.items() if option.part in parts}
