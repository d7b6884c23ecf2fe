"""Checks the user's own reward function by reading it. Nothing here runs it."""

import ast
import builtins
import difflib
import re
import symtable
import warnings
from collections.abc import Collection, Iterator
from functools import partial

from ..problems import error
from ..recipe import Problem
from ._reward_names import bindings, in_scope, passing_names, taken_names

KEY = "rewards.code"
FROM_TRL = ("prompts", "completions", "completion_ids", "trainer_state", "log_extra", "log_metric")
# Those that templates print through a filter, where a search would miss them, and the best known.
NOTEBOOK_NAMES = (
    "model tokenizer run folder trainer config rows train_rows eval_rows "
    "DATASET EVAL_DATASET COLUMNS EVAL_COLUMNS DATA_FILE EVAL_DATA_FILE QUANTIZATION LORA TRAINING"
)
_bad_syntax = partial(error, "reward_code_syntax", KEY)
_bad_function = partial(error, "reward_function_unfit", KEY)
_name_clash = partial(error, "reward_code_name_clash", KEY)


def check_reward_code(code: str, columns: Collection[str] | None) -> Iterator[Problem]:
    """`columns` are those that the rows pass on, or None when only the notebook will know."""
    if magic := re.search(r"(?:^|(?<=[\r\n]))(#%%|%|!)", code):
        line = code.count("\n", 0, magic.start()) + 1
        message = f"Line {line} starts with {magic[1]}, which means something else in a notebook. Indent it."
        yield _bad_syntax(message)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code)
            # It finds a stray return, which parsing allows.
            compile(tree, "reward", "exec", dont_inherit=True)
            needed_later = set(_globals_of_functions(symtable.symtable(code, "reward", "exec")))
    except SyntaxError as failure:
        yield _bad_syntax(f"Line {failure.lineno or 1} is not valid Python: {failure.msg}.")
        return
    except (RecursionError, MemoryError, ValueError):
        yield _bad_syntax("Python cannot read this: it is nested too deeply, or holds a damaged character.")
        return
    yield from _check_names(tree, needed_later)
    found = [node for node in tree.body if getattr(node, "name", "") == "reward"]
    if not found or not isinstance(found[-1], ast.FunctionDef):
        yield _bad_function(
            "It needs a plain function named reward at the top: def reward(completions, **columns):"
        )
    else:
        yield from _check_function(found[-1], columns)


def _check_function(function: ast.FunctionDef, columns: Collection[str] | None) -> Iterator[Problem]:
    given, line = function.args, f"Line {function.lineno}:"
    if given.posonlyargs:
        yield _bad_function(f"{line} TRL passes everything by name, so take the / out of the parameters.")
    positional = [*given.posonlyargs, *given.args]
    if "completions" not in [parameter.arg for parameter in (*positional, *given.kwonlyargs)]:
        yield _bad_function(f"{line} reward needs a parameter named completions.")
    if not given.kwarg:
        yield _bad_function(f"{line} end the parameters with **columns, since TRL passes more than you name.")
    required = positional[: len(positional) - len(given.defaults)]
    required += [
        name for name, default in zip(given.kwonlyargs, given.kw_defaults, strict=True) if not default
    ]
    offered = [*FROM_TRL, *(columns or ())]
    for name in (parameter.arg for parameter in required if columns is not None):
        if name not in offered:
            close = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(name, offered, 1))
            listed = ", ".join(["prompts", "completions", *list(columns or ())[:30]])
            yield _bad_function(f"{line} reward asks for {name}, but gets only {listed}.{close}")
    if not any(isinstance(node, ast.Return) and node.value for node in in_scope(function)):
        yield _bad_function(
            f"{line} reward returns nothing. Return a list with a number for each completion."
        )


def _globals_of_functions(table: symtable.SymbolTable) -> Iterator[str]:
    """Comprehensions count too."""
    for inner in table.get_children():
        yield from (symbol.get_name() for symbol in inner.get_symbols() if symbol.is_global())
        yield from _globals_of_functions(inner)


def _check_names(tree: ast.Module, needed_later: set[str]) -> Iterator[Problem]:
    taken = {name: set[str]() for name in (*NOTEBOOK_NAMES.split(), *vars(builtins))} | taken_names()
    clashes, found = dict[str, int](), list(bindings(tree))
    overwritten = (passing_names() - taken.keys()) & needed_later
    for node in ast.walk(tree):
        if isinstance(node, ast.Global):
            found += [(name, "", node.lineno) for name in node.names]
    for name, imported, line in sorted(found, key=lambda binding: binding[2]):
        if name == "*":
            yield _name_clash(
                f"Line {line}: import * may overwrite the notebook's own names. Name what you need."
            )
        elif (name in taken and imported not in taken[name]) or name in overwritten:
            clashes.setdefault(name, line)
    for name, line in list(clashes.items())[:8]:
        yield _name_clash(f"Line {line}: the notebook uses the name {name} itself. Call yours my_{name}.")
