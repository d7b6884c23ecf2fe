"""lora_kit as it travels in a notebook, and the names by which cells call it."""

import ast
import bz2
import json
import sys
from functools import cache

import lora_kit
from lora_kit.runtime.library import FOLDER_PREFIX, library_checksum, read_library

from .literals import Written, base64_lines


@cache
def library_folder() -> str:
    return FOLDER_PREFIX + library_checksum(read_library())


@cache
def packed_library() -> list[str]:
    return base64_lines(bz2.compress(json.dumps(read_library()).encode()))


def kit_name(name: str) -> Written:
    if name not in lora_kit.MODULES:
        raise LookupError(f"lora_kit/__init__.pyi does not list {name}.")
    return Written(f"kit.{name}")


def missing_imports(code: str) -> list[Written]:
    """For what the user's reward function takes from lora_kit or the standard library without importing it."""
    used, bound = set[str](), set[str]()
    for node in ast.walk(ast.parse(code)):
        match node:
            case ast.Name(id=name, ctx=ast.Load()):
                used.add(name)
            case ast.Name(id=name) | ast.arg(arg=name) | ast.alias(asname=str(name)):
                bound.add(name)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.alias():
                bound.add(node.name.partition(".")[0])
    free = sorted(used - bound)
    modules = [f"import {name}" for name in free if name in sys.stdlib_module_names]
    helpers = [f"from lora_kit import {name}" for name in free if name in lora_kit.MODULES]
    return list(map(Written, modules + helpers))
