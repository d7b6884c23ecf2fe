"""From a Plan to cells, by the templates.

In a template, `#%% markdown ID`, `#%% code ID` or `#%% hidden ID Title` starts a cell. A line
`#%% paste` becomes the helpers that its own cell uses, and `#%% paste rest` those that the others use.
"""

import ast
import re
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import jinja2

from ..layout import TEMPLATES
from ..plan.plan import Plan
from .literals import (
    Written,
    comment,
    keyword_arguments,
    markdown_text,
    own_code,
    python_literal,
    python_name,
    refuse_unwritten,
)
from .pasting import helpers_among, names_used, paste_helpers
from .view import template_variables

SECTIONS = (
    "summary",
    "install",
    "settings",
    "checks",
    "data",
    "tokens",
    "rewards",
    "model",
    "train",
    "evaluate",
    "save",
    "use",
)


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
    variables = template_variables(plan, with_data, script)
    text = "\n".join(_environment().get_template(f"{name}.jinja").render(variables) for name in SECTIONS)
    parts = re.split(r"^#%% (markdown|code|hidden) ([\w-]+) ?(.*)\n", text, flags=re.MULTILINE)[1:]
    cells = [Cell(*parts[at : at + 3], source=parts[at + 3].strip("\n")) for at in range(0, len(parts), 4)]  # type: ignore[misc]
    used = {
        cell.id: _helpers_used(cell.source) for cell in cells if cell.kind != "markdown" and cell.id != "rows"
    }
    own = {cell.id for cell in cells if "#%% paste" in cell.source.split("\n")}
    rest = frozenset().union(*(names for cell_id, names in used.items() if cell_id not in own))

    def pasted(cell: Cell) -> str:
        def helpers(marker: re.Match[str]) -> str:
            return paste_helpers(rest if marker[1] else used[cell.id])

        return re.sub(r"^#%% paste( rest)?$", helpers, cell.source, flags=re.MULTILINE)

    return [replace(cell, source=pasted(cell)) for cell in cells]


@lru_cache(maxsize=128)
def _helpers_used(source: str) -> frozenset[str]:
    return helpers_among(names_used(ast.parse(re.sub(r"^%.*", "", source, flags=re.MULTILINE))))
