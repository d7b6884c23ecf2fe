"""The released names of `render.pasting` that described a helper, when each was one flat file."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.util import resolve_name

from ..layout import PACKAGE as FOLDER
from ..render.pasting import as_source, helper_names, names_used, pieces_needed
from . import MOVED, PACKAGE


@dataclass(frozen=True)
class Definition:
    source: str
    uses: frozenset[str]
    line: int
    is_import: bool = False


def helpers_among(names: Iterable[str]) -> frozenset[str]:
    names = set(names)
    return helper_names(names) | (names & _adapted().keys())


def paste_helpers(names: frozenset[str]) -> str:
    """A helper whose arguments have changed is imported in its released form, and the others are copied."""
    imports = [f"from {_adapted()[name]} import {name}" for name in sorted(names & _adapted().keys())]
    return "\n\n\n".join([as_source(pieces_needed(names.difference(_adapted()))), *imports]) + "\n"


@cache
def _adapted() -> dict[str, str]:
    """The released module of each helper that this folder defines."""
    found: dict[str, str] = {}
    for old, new in MOVED.items():
        if old.startswith(f"{PACKAGE}.helpers.") and new.startswith(f"{PACKAGE}.compat."):
            source = FOLDER.joinpath(*new.split(".")[1:]).with_suffix(".py").read_text(encoding="utf-8")
            found |= dict.fromkeys(re.findall(r"^(?:def|class) ([A-Za-z]\w*)", source, re.MULTILINE), old)
    return found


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
