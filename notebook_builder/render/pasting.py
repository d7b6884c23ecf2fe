"""Copies into a notebook the helper definitions that its cells use, following the helpers' own imports."""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

from .untyping import LINE_LENGTH, without_annotations

HELPERS = Path(__file__).parents[1] / "helpers"


@dataclass(frozen=True, eq=False)
class Defined:
    """A function, class or constant at the top of a helper."""

    module: str  # Such as helpers.tokens.encoders.
    line: int
    source: str
    uses: frozenset[str]

    @property
    def is_block(self) -> bool:
        return bool(re.search(r"^(def|class) ", self.source, re.MULTILINE))


class Import(NamedTuple):
    """`from module import name`, or with no module, `import name`."""

    module: str
    name: str  # With its `as`, if it has one.

    @property
    def is_helper(self) -> bool:
        return self.module.startswith("helpers.")


Piece = Defined | Import


def names_used(tree: ast.AST) -> set[str]:
    return {
        node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    }


def names_bound(tree: ast.AST) -> set[str]:
    """In any scope."""
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name) | ast.alias(asname=str(name)):
                names.add(name)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.alias():
                names.add(node.name)
    return names


@cache
def helper_modules() -> dict[str, str]:
    """The source of each, by name."""
    return {
        ".".join(path.relative_to(HELPERS.parent).with_suffix("").parts): path.read_text(encoding="utf-8")
        for path in sorted(HELPERS.rglob("*.py"))
    }


@cache
def _module_of_each_name() -> dict[str, str]:
    """The names that a template may use. By pattern, so that only the modules in use are parsed."""
    pattern = re.compile(r"^(?:(?:def|class) ([A-Za-z]\w*)|([A-Z][A-Z_\d]+)(?: = |: ))", re.MULTILINE)
    return {
        "".join(found): module
        for module, source in helper_modules().items()
        for found in pattern.findall(source)
    }


def helper_names(names: Iterable[str]) -> frozenset[str]:
    return frozenset(_module_of_each_name().keys() & set(names))


@cache
def pieces_in(module: str) -> dict[str, list[Piece]]:
    """What each top-level name of a helper stands for. `import a.b` beside `import a.c` makes two."""
    source, found = without_annotations(helper_modules()[module]), defaultdict[str, list[Piece]](list)
    lines = source.split("\n")
    for node in ast.parse(source).body:
        # A notebook has every library, so it also imports what the app needs only for types.
        for statement in node.body if isinstance(node, ast.If) else [node]:
            for name, imported in _imports_of(statement, module):
                found[name].append(imported)
        if names := _names_defined(node):
            start = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]) - 1
            while lines[start - 1].startswith("#"):
                start -= 1
            text = "\n".join(lines[start : node.end_lineno])
            definition = Defined(module, start, text, frozenset(names_used(node)))
            found |= {name: [definition] for name in names}
    return dict(found)


def _imports_of(node: ast.stmt, module: str) -> Iterator[tuple[str, Import]]:
    if isinstance(node, ast.Import):
        for alias in node.names:
            yield alias.asname or alias.name.partition(".")[0], Import("", ast.unparse(alias))
    elif isinstance(node, ast.ImportFrom):
        origin = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
        for alias in node.names:
            yield alias.asname or alias.name, Import(origin, ast.unparse(alias))


def _names_defined(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return [node.name]
    targets = (
        node.targets
        if isinstance(node, ast.Assign)
        else [node.target]
        if isinstance(node, ast.AnnAssign)
        else []
    )
    return [part.id for target in targets for part in ast.walk(target) if isinstance(part, ast.Name)]


@lru_cache(maxsize=256)
def pieces_needed(names: frozenset[str]) -> frozenset[Piece]:
    """The definitions of these names, with all that they refer to."""
    return _with_all_they_use([(_module_of_each_name()[name], name) for name in names])


@lru_cache(maxsize=256)
def only_of(modules: tuple[str, ...], pieces: frozenset[Piece]) -> frozenset[Piece]:
    """Those of the pieces that these modules or folders define, with all that they refer to."""
    own = {piece for piece in pieces if isinstance(piece, Defined) and piece.module.startswith(modules)}
    uses = [(piece.module, name) for piece in own for name in piece.uses & pieces_in(piece.module).keys()]
    return _with_all_they_use(uses) | own


def _with_all_they_use(waiting: list[tuple[str, str]]) -> frozenset[Piece]:
    """`waiting` holds pairs of a module and a name in it."""
    needed: set[Piece] = set()
    while waiting:
        module, name = waiting.pop()
        for piece in pieces_in(module)[name]:
            if isinstance(piece, Import) and piece.is_helper:
                waiting.append((piece.module, piece.name))
            elif piece not in needed:
                needed.add(piece)
                if isinstance(piece, Defined):
                    waiting += [(module, used) for used in piece.uses & pieces_in(module).keys()]
    return frozenset(needed)


@cache
def _depth(module: str) -> int:
    """A helper is deeper than any that it imports."""
    pieces = (piece for group in pieces_in(module).values() for piece in group)
    imported = {piece.module for piece in pieces if isinstance(piece, Import) and piece.is_helper}
    return 1 + max(map(_depth, imported), default=0)


def _stands_alone(definition: Defined) -> bool:
    """Whether it is a constant that needs no other definition."""
    used = (piece for name in definition.uses for piece in pieces_in(definition.module).get(name, []))
    return not definition.is_block and all(
        isinstance(piece, Import) and not piece.is_helper for piece in used
    )


@lru_cache(maxsize=256)
def as_source(pieces: frozenset[Piece]) -> str:
    """Laid out as a module: imports, constants, then each definition after those that it needs."""
    definitions = sorted(
        (piece for piece in pieces if isinstance(piece, Defined)),
        key=lambda each: (not _stands_alone(each), _depth(each.module), each.module, each.line),
    )
    text, previous_is_block = _import_lines([piece for piece in pieces if isinstance(piece, Import)]), False
    for at, definition in enumerate(definitions):
        is_block = definition.is_block
        blank_lines = 2 if is_block or previous_is_block else 0 if at else 1
        text, previous_is_block = text + "\n" * (1 + blank_lines) + definition.source, is_block
    return text.lstrip("\n")


def _import_lines(imports: list[Import]) -> str:
    """The standard library first, as isort has it."""
    names = defaultdict[str, list[str]](list)
    for module, name in sorted(imports):
        names[module].append(name)
    lines = [(name, f"import {name}") for name in names.pop("", [])]
    for module, imported in names.items():
        line = f"from {module} import {', '.join(imported)}"
        if len(line) > LINE_LENGTH:
            line = "\n".join([f"from {module} import (", *(f"    {name}," for name in imported), ")"])
        lines.append((module, line))
    groups = defaultdict[bool, list[str]](list)
    for module, line in lines:
        groups[re.split(r"\W", module)[0] not in sys.stdlib_module_names].append(line)
    return "\n\n".join("\n".join(groups[third_party]) for third_party in sorted(groups))
