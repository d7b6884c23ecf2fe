"""Copies into a notebook the helper definitions that its cells use, and no others."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from re import MULTILINE, findall

from ..layout import PACKAGE

HELPERS = PACKAGE / "helpers"


@dataclass(frozen=True)
class Definition:
    source: str
    uses: frozenset[str]
    line: int
    is_import: bool = False


def names_used(tree: ast.AST) -> set[str]:
    return {
        node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    }


@cache
def _file_of_each_name() -> dict[str, str]:
    """By pattern, so that only the files in use are parsed."""
    return {
        name: path.relative_to(HELPERS).with_suffix("").as_posix()
        for path in sorted(HELPERS.rglob("*.py"))
        for name in findall(r"^(?:def|class) ([A-Za-z]\w*)", path.read_text(encoding="utf-8"), MULTILINE)
    }


@cache
def definitions_in(file: str) -> dict[str, Definition]:
    source = (HELPERS / f"{file}.py").read_text(encoding="utf-8")
    lines = source.split("\n")
    found: dict[str, Definition] = {}
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                prefix = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
                name = alias.asname or alias.name.partition(".")[0]
                line = f"{prefix}import {ast.unparse(alias)}"
                earlier = found[name].source + "\n" if name in found else ""  # import a.b beside import a.c
                found[name] = Definition(earlier + line, frozenset(), node.lineno, is_import=True)
            continue
        start = (
            min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", []))]) - 1
        )
        while start and lines[start - 1].startswith("#"):
            start -= 1
        definition = Definition("\n".join(lines[start : node.end_lineno]), frozenset(names_used(node)), start)
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            found[node.name] = definition
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            stored = (part for target in targets for part in ast.walk(target) if isinstance(part, ast.Name))
            found |= {part.id: definition for part in stored}
    return found


def helpers_among(names: Iterable[str]) -> frozenset[str]:
    return frozenset(_file_of_each_name().keys() & set(names))


@lru_cache(maxsize=64)
def paste_helpers(names: frozenset[str]) -> str:
    imports, blocks = set(), []
    for file in sorted({_file_of_each_name()[name] for name in names}):
        available = definitions_in(file)
        waiting = [name for name in names if _file_of_each_name()[name] == file]
        needed: set[Definition] = set()
        while waiting:
            if (definition := available[waiting.pop()]) not in needed:
                needed.add(definition)
                waiting += definition.uses & available.keys()
        imports |= {line for part in needed if part.is_import for line in part.source.split("\n")}
        blocks += [part.source for part in sorted(needed, key=lambda part: part.line) if not part.is_import]
    return (
        "\n".join(sorted(imports, key=lambda line: (line.startswith("from"), line)))
        + "\n\n\n"
        + "\n\n\n".join(blocks)
    )
