"""From a Plan to cells, by its task's template.

In a template, a line that starts with `#%%` starts a cell:

    #%% markdown ID
    #%% code ID
    #%% hidden ID Title     Collapsed. Only for the library and the rows.
"""

import ast
import re
from dataclasses import dataclass
from functools import cache

import jinja2

from ..layout import TEMPLATES
from ..plan.plan import Plan
from .library import kit_name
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
from .view import template_variables

CELL_START = re.compile(r"^#%% (markdown|code|hidden) ([\w-]+) ?(.*)\n", re.MULTILINE)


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
        kit=kit_name,
        keywords=keyword_arguments,
        comment=comment,
        code=own_code,
        written=Written,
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
    return (
        {selection.second_file: selection.packed.content}
        if selection.second_file and selection.packed
        else {}
    )


def indent_code(source: str) -> str:
    """One level deeper, but for the lines inside a string."""
    strings = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant))
    inside = {line for node in strings for line in range(node.lineno + 1, (node.end_lineno or 0) + 1)}
    lines = enumerate(source.split("\n"), 1)
    return "\n".join(f"    {line}" if line and number not in inside else line for number, line in lines)


def render_cells(plan: Plan, with_data: bool = True, script: bool = False) -> list[Cell]:
    """`with_data=False` leaves out the rows and the library that travel inside the notebook, for a preview."""
    text = (
        _environment()
        .get_template(f"tasks/{plan.task.name.removesuffix('_encoder')}.jinja")
        .render(template_variables(plan, with_data, script))
    )
    _, *parts = CELL_START.split(text)
    cells = [Cell(*parts[at : at + 3], source=parts[at + 3].strip("\n")) for at in range(0, len(parts), 4)]  # type: ignore[misc]
    return [cell for cell in cells if cell.source]
