"""The released names of `render.pasting` that described a helper, when each was one flat file."""

import ast
from dataclasses import dataclass
from functools import cache
from importlib.util import resolve_name

from ..layout import PACKAGE as FOLDER
from ..render.pasting import names_used
from . import MOVED, PACKAGE


@dataclass(frozen=True)
class Definition:
    source: str
    uses: frozenset[str]
    line: int
    is_import: bool = False


def definitions_in(file: str) -> dict[str, Definition]:
    """By name, what stands at the top of a released helper, wherever it is defined now."""
    module = f"{PACKAGE}.helpers.{file}"
    return _definitions(MOVED.get(module, module))


@cache
def _definitions(module: str) -> dict[str, Definition]:
    source = FOLDER.joinpath(*module.split(".")[1:]).with_suffix(".py").read_text(encoding="utf-8")
    lines, found = source.split("\n"), dict[str, Definition]()
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom) and node.level:
            origin = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            if FOLDER.joinpath(*origin.split(".")[1:]).with_suffix(".py").is_file():
                found |= {
                    alias.asname or alias.name: _definitions(origin)[alias.name] for alias in node.names
                }
        elif isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                name = alias.asname or alias.name.partition(".")[0]
                found[name] = Definition(
                    f"{prefix}import {ast.unparse(alias)}", frozenset(), node.lineno, True
                )
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Assign | ast.AnnAssign):
            start = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]) - 1
            text = "\n".join(lines[start : node.end_lineno])
            found |= dict.fromkeys(_names_of(node), Definition(text, frozenset(names_used(node)), start))
    return found


def _names_of(node: ast.FunctionDef | ast.ClassDef | ast.Assign | ast.AnnAssign) -> list[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return [node.name]
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    return [part.id for target in targets for part in ast.walk(target) if isinstance(part, ast.Name)]
