"""From a Plan to cells, by its task's template.

In a template, a line that starts with `#%%` starts a cell:

    #%% markdown ID
    #%% code ID
    #%% hidden ID Title     Collapsed. A first line `#%% paste` becomes the helpers that the cell itself uses.
    #%% helpers ID Title    Collapsed, with the helpers that the code below it uses, up to the next such cell.
                            Under it may stand the modules that it is limited to, such as `training.runs`.
    #%% shown ID            The same, in view.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import dropwhile, takewhile

import jinja2

from ..layout import TEMPLATES
from ..plan.plan import Plan
from .literals import (
    Written,
    block_inline,
    block_lines,
    comment,
    keyword_arguments,
    markdown_text,
    own_code,
    python_literal,
    python_name,
    refuse_unwritten,
)
from .pasting import Piece, as_source, helper_names, names_bound, names_used, only_of, pieces_needed
from .view import metric_name, template_variables

CELL_START = re.compile(r"^#%% (markdown|code|hidden|helpers|shown) ([\w-]+) ?(.*)\n", re.MULTILINE)
PASTE = "#%% paste"
LAST_BEFORE_TRAINING = "measure-helpers"
FILLED = {"helpers": "hidden", "shown": "code"}  # The cells that helpers fill, and what they then are.


@dataclass(frozen=True)
class Cell:
    kind: str  # markdown, code or hidden
    id: str
    title: str
    source: str


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        finalize=refuse_unwritten,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters.update(
        py=python_literal,
        md=markdown_text,
        name=python_name,
        keywords=keyword_arguments,
        comment=comment,
        code=own_code,
        written=Written,
        metric=metric_name,
        lines=block_lines,
        inline=block_inline,
    )
    return environment


def render_file(template: str, plan: Plan) -> str:
    """A file that goes with the script."""
    return (
        _environment().get_template(f"{template}.jinja").render(template_variables(plan, False, script=True))
    )


def second_files(plan: Plan) -> dict[str, bytes]:
    """By name, the rows that do not travel inside the cells."""
    selection = plan.data.selection
    return {selection.second_file: selection.packed[0]} if selection.second_file and selection.packed else {}


def indent_code(source: str) -> str:
    """One level deeper, but for the lines inside a string."""
    strings = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant))
    inside = {line for node in strings for line in range(node.lineno + 1, (node.end_lineno or 0) + 1)}
    lines = enumerate(source.split("\n"), 1)
    return "\n".join(f"    {line}" if line and number not in inside else line for number, line in lines)


def render_cells(plan: Plan, with_data: bool = True, script: bool = False) -> list[Cell]:
    """`with_data=False` leaves out the rows that travel inside the notebook, for a preview."""
    text = _environment().get_template(plan.task.template).render(template_variables(plan, with_data, script))
    _, *parts = CELL_START.split(text)
    cells = [Cell(*parts[at : at + 3], source=parts[at + 3].strip("\n")) for at in range(0, len(parts), 4)]  # type: ignore[misc]
    if script:  # Its code in view is the inside of a function, where other helpers could not reach these.
        cells = [_as_plumbing(cell) if cell.kind == "shown" else cell for cell in cells]
    return [cell for cell in _with_helpers(cells) if cell.source]


def _as_plumbing(cell: Cell) -> Cell:
    return Cell("helpers", f"{cell.id}-helpers", f"The {cell.id}", cell.source)


def _with_helpers(cells: list[Cell]) -> Iterator[Cell]:
    """Each definition stands once, in a helpers cell above the first code that needs it."""
    pasted: frozenset[Piece] = frozenset()
    for at, cell in enumerate(cells):
        if cell.kind in FILLED:
            below = dropwhile(lambda other: other.kind in FILLED, cells[at:])
            served = takewhile(lambda other: other.kind not in FILLED, below)
            needed = pieces_needed(frozenset().union(*map(_helpers_used, served), _borrowed(cells)))
            if cell.id == LAST_BEFORE_TRAINING:
                needed |= _needed_without_training(cells)
            if modules := tuple(f"helpers.{name}" for name in cell.source.split()):
                needed = only_of(modules, needed)
            cell = replace(cell, kind=FILLED[cell.kind], source=as_source(needed - pasted))
            pasted |= needed
        elif cell.source.startswith(PASTE):
            needed = pieces_needed(_helpers_used(cell))
            cell = replace(cell, source=as_source(needed - pasted) + cell.source.removeprefix(PASTE))
            pasted |= needed
        yield cell


def _needed_without_training(cells: list[Cell]) -> frozenset[Piece]:
    """What “Use it” shares with the sections that a new runtime may skip on its way there."""
    ids = [cell.id for cell in cells]
    use = ids.index("about-use") if "about-use" in ids else len(cells)
    skipped, using = (
        pieces_needed(frozenset().union(*(_helpers_used(cell) for cell in part if cell.kind not in FILLED)))
        for part in (cells[ids.index("about-train") : use], cells[use:])
    )
    return skipped & using


def _helpers_used(cell: Cell) -> frozenset[str]:
    return frozenset() if cell.kind == "markdown" or cell.id == "rows" else _helpers_in(cell.source)


def _borrowed(cells: list[Cell]) -> frozenset[str]:
    """The helpers that the user's own functions call. Their cells stand above the first helpers."""
    own = ast.parse("\n".join(cell.source for cell in cells if cell.id.startswith("own-")))
    return helper_names(names_used(own) - names_bound(own))


@lru_cache(maxsize=256)
def _helpers_in(source: str) -> frozenset[str]:
    return helper_names(names_used(ast.parse(re.sub(r"^%.*", "", source, flags=re.MULTILINE))))
