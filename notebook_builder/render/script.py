"""From cells to a Python script: the settings, then the steps in `main`, then the library and the rows."""

import ast
import html
import json
import re
import textwrap
from dataclasses import dataclass, replace
from pathlib import Path

from ..plan.checks.scale import check_script
from ..plan.plan import Plan
from ..recipe import RecipeError
from ..recipe.documents import ORIGIN_LINE, RECIPE_LINE, SCRIPT_OPENING
from .cells import Cell, indent_code, render_cells, second_files
from .saving import save_build

OPENING = f'{SCRIPT_OPENING} It needs only the packages that it lists."""\n\n'


@dataclass(frozen=True)
class Script:
    """A built script."""

    text: str
    plan: Plan

    @property
    def files(self) -> dict[str, bytes]:
        """By name, a data file that was too large to travel inside."""
        return second_files(self.plan)

    @property
    def content(self) -> bytes:
        return self.text.encode()

    def save(self, path: str | Path) -> list[Path]:
        """Write the script, with this name in its launch line, and any data file beside it."""
        name = Path(path).name
        named = self if name == self.plan.script_name else render_script(replace(self.plan, script_name=name))
        return save_build(self.plan, path, named.content)


def render_script(plan: Plan) -> Script:
    """Raises RecipeError for a plan that only a notebook can run."""
    if refusals := list(check_script(plan)):
        raise RecipeError(refusals)
    cells = render_cells(plan, script=True)
    hidden = [cell for cell in cells if cell.kind == "hidden"]
    shown = [cell for cell in cells if cell.kind != "hidden"]
    start = next(index for index, cell in enumerate(shown) if cell.id == "about-checks")
    recipe = json.dumps(plan.recipe.to_dict(), separators=(",", ":"))
    origin = ORIGIN_LINE + json.dumps(plan.origin) if plan.origin else ""
    parts = [
        OPENING + _in_order(shown[:start], 110),
        "def main():\n" + indent_code(_declare_models(shown[start:]) + _in_order(shown[start:], 106)),
        *(f"# --- {cell.title}\n{cell.source}" for cell in hidden),
        'if __name__ == "__main__":\n    main()',
        f"# Give this file to lora-notebook as its RECIPE to build it again.{origin}{RECIPE_LINE}{recipe}",
    ]
    return Script("\n\n\n".join(parts) + "\n", plan)


def _in_order(cells: list[Cell], width: int) -> str:
    """Prose stands directly above the code that it is about."""
    return "".join(
        _as_comments(cell.source, width) + "\n" * (1 + (cell.id == "summary"))
        if cell.kind == "markdown"
        else cell.source + "\n\n"
        for cell in cells
    ).rstrip()


def _declare_models(cells: list[Cell]) -> str:
    tree = ast.parse("\n".join(cell.source for cell in cells if cell.kind == "code"))
    stored = {
        node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }
    names = sorted(name for name in stored if name == "trainer" or name.endswith("model"))
    return f"global {', '.join(names)}  # so that free_model can let go of them\n\n"


def _as_comments(markdown: str, width: int) -> str:
    lines: list[str] = []
    for line in markdown.split("\n"):
        if heading := re.match(r"#+ (.*)", line):
            lines.append(f"--- {_plain(heading[1])} ".ljust(width - 2, "-"))
        elif line.startswith("    "):  # A command, to be copied whole.
            lines.append(line)
        elif row := re.fullmatch(r"\| (.+?) \| (.*) \|", line):
            lines.append(f"{_plain(row[1])}: {_plain(row[2])}")
        elif line and not line.startswith("|"):
            lines += textwrap.wrap(_plain(line), width - 2, break_long_words=False, break_on_hyphens=False)
    return "\n".join(f"# {line}" for line in lines)


def _plain(markdown: str) -> str:
    return html.unescape(re.sub(r"\\(.)|\*\*|`", lambda match: match[1] or "", markdown))
