"""Checks the user's own reward function by reading it. Nothing here runs it."""

import ast
import builtins
import difflib
import re
import warnings
from collections.abc import Collection, Iterator
from functools import cache

from ..layout import PACKAGE, TEMPLATES
from ..recipe import Problem

KEY = "rewards.code"
FROM_TRL = ("prompts", "completions", "completion_ids", "trainer_state", "log_extra", "log_metric")
# Those that templates print through a filter, where a search would miss them, and the best known.
NOTEBOOK_NAMES = (
    "model tokenizer run folder trainer config rows train_rows eval_rows "
    "DATASET EVAL_DATASET MAPPING EVAL_MAPPING DATA_FILE EVAL_DATA_FILE QUANTIZATION LORA TRAINING"
)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.comprehension)


def check_reward_code(code: str, columns: Collection[str] | None) -> Iterator[Problem]:
    """`columns` are those that the rows pass on, or None when only the notebook will know."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code)
            # It finds a stray return, which parsing allows.
            compile(tree, "reward", "exec", dont_inherit=True)
    except SyntaxError as error:
        yield _error(f"Line {error.lineno or 1} is not valid Python: {error.msg}.")
        return
    except (RecursionError, MemoryError, ValueError):
        yield _error("Python cannot read this: it is nested too deeply, or holds a damaged character.")
        return
    yield from _check_names(tree)
    found = [node for node in tree.body if getattr(node, "name", "") == "reward"]
    if not found or not isinstance(found[-1], ast.FunctionDef):
        yield _error("It needs a plain function named reward at the top: def reward(completions, **columns):")
    else:
        yield from _check_function(found[-1], columns)


def _error(message: str) -> Problem:
    return Problem("error", KEY, message)


def _check_function(function: ast.FunctionDef, columns: Collection[str] | None) -> Iterator[Problem]:
    given, line = function.args, f"Line {function.lineno}:"
    if given.posonlyargs:
        yield _error(f"{line} TRL passes everything by name, so take the / out of the parameters.")
    positional = [*given.posonlyargs, *given.args]
    if "completions" not in [parameter.arg for parameter in (*positional, *given.kwonlyargs)]:
        yield _error(f"{line} reward needs a parameter named completions.")
    if not given.kwarg:
        yield _error(f"{line} end the parameters with **columns, since TRL passes more than you name.")
    required = positional[: len(positional) - len(given.defaults)]
    required += [
        name for name, default in zip(given.kwonlyargs, given.kw_defaults, strict=True) if not default
    ]
    offered = [*FROM_TRL, *(columns or ())]
    for name in (parameter.arg for parameter in required if columns is not None):
        if name not in offered:
            close = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(name, offered, 1))
            listed = ", ".join(["prompts", "completions", *list(columns or ())[:30]])
            yield _error(f"{line} reward asks for {name}, but gets only {listed}.{close}")
    if not any(isinstance(node, ast.Return) and node.value for node in _in_scope(function)):
        yield _error(f"{line} reward returns nothing. Return a list with a number for each completion.")


def _in_scope(top: ast.AST) -> Iterator[ast.AST]:
    """The nodes under `top`, less the insides of functions, classes and comprehensions."""
    waiting = list(ast.iter_child_nodes(top))
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, _SCOPES):
            waiting += ast.iter_child_nodes(node)


def _bindings(tree: ast.Module) -> Iterator[tuple[str, str, int]]:
    """Each global name that the code sets, what it imports under that name if anything, and the line."""
    for node in _in_scope(tree):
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
    for node in ast.walk(tree):
        if isinstance(node, ast.Global):
            yield from ((name, "", node.lineno) for name in node.names)


@cache
def _taken_names() -> dict[str, set[str]]:
    """The names of a notebook and its helpers, each with what may be imported under it."""
    names, imports = {*NOTEBOOK_NAMES.split(), *vars(builtins)}, []
    for path in (*(PACKAGE / "helpers").rglob("*.py"), *TEMPLATES.rglob("*.jinja")):
        text = path.read_text(encoding="utf-8")
        names.update(re.findall(r"^(?:def|class) (\w+)", text, re.M))
        for targets in re.findall(r"^(?:for )?(\w+(?:, \w+)*)(?:(?:: [^=\n]+)? = | in .*:$)", text, re.M):
            names.update(targets.split(", "))
        imports += re.findall(r"^(?:from [\w.]+ )?import [\w.]+(?: as \w+)?(?:, \w+)*$", text, re.M)
    taken: dict[str, set[str]] = {name: set() for name in names - {"reward", "_"}}
    for name, imported, _ in _bindings(ast.parse("\n".join(imports))):
        taken.setdefault(name, set()).add(imported)
    return taken


def _check_names(tree: ast.Module) -> Iterator[Problem]:
    taken, clashes = _taken_names(), dict[str, int]()
    for name, imported, line in sorted(_bindings(tree), key=lambda binding: binding[2]):
        if name == "*":
            yield _error(f"Line {line}: import * may overwrite the notebook's own names. Name what you need.")
        elif name in taken and imported not in taken[name]:
            clashes.setdefault(name, line)
    for name, line in list(clashes.items())[:8]:
        yield _error(f"Line {line}: the notebook uses the name {name} itself. Call yours my_{name}.")
