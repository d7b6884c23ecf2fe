"""The global names that a notebook with rewards may have, which the user's own code must leave alone."""

import ast
import re
from collections.abc import Iterator
from functools import cache

from ..layout import TEMPLATES

TEMPLATE_FILES = (
    "sections/*",
    "parts/*",
    "tasks/base.jinja",
    "tasks/_prompted.jinja",
    "tasks/_rewarded.jinja",
)
_NEVER_WITH_REWARDS = re.compile("media|documents")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.comprehension)


def in_scope(top: ast.AST) -> Iterator[ast.AST]:
    """The nodes under `top`, less the insides of functions, classes and comprehensions."""
    waiting = list(ast.iter_child_nodes(top))
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, _SCOPES):
            waiting += ast.iter_child_nodes(node)


def bindings(tree: ast.Module) -> Iterator[tuple[str, str, int]]:
    """Each global name that the code sets, what it imports under that name if anything, and the line."""
    for node in in_scope(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                package = alias.name.partition(".")[0]
                yield alias.asname or package, alias.name if alias.asname else package, node.lineno
        elif isinstance(node, ast.ImportFrom):
            yield from ((a.asname or a.name, f"{node.module}.{a.name}", node.lineno) for a in node.names)
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id, "", node.lineno
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.ExceptHandler):
            yield node.name or "", "", node.lineno


@cache
def _template_code() -> str:
    files = (path for pattern in TEMPLATE_FILES for path in TEMPLATES.glob(pattern))
    text = "\n#%%\n".join(
        path.read_text(encoding="utf-8") for path in files if not _NEVER_WITH_REWARDS.search(path.name)
    )
    return re.sub(r'\{#.*?#\}|^#%% markdown .*?(?=^#%%)|^#%%[^\n]*|"Tokens"', "", text, flags=re.M | re.S)


@cache
def taken_names() -> dict[str, set[str]]:
    """Each with what may be imported under it."""
    code = _template_code()
    names = set(re.findall(r"^(?:def|class) (\w+)", code, re.M))
    for targets in re.findall(r"^(?:\{%[^%]*%\})?(\w+(?:, \w+)*) = ", code, re.M):
        names.update(targets.split(", "))
    taken = {name: set[str]() for name in names - {"reward", "_"}}
    imports = re.findall(r"^(?:from [\w.]+ )?import [\w.]+(?: as \w+)?(?:, \w+)*$", code, re.M)
    for name, imported, _ in bindings(ast.parse("\n".join(imports))):
        taken[name] = {imported, *taken.get(name, ())}
    return taken


@cache
def passing_names() -> set[str]:
    """Those that the notebook overwrites for a loop or a `with`, and does not need afterwards."""
    found = re.findall(r"^for (\w+(?:, \w+)*) in |^with .* as (\w+):", _template_code(), re.M)
    return {name for targets in found for name in "".join(targets).split(", ")}
