"""What a LoRA Notebook calls: reading rows, tokenizing, training safely, measuring and exporting.

`dir(lora_kit)` lists the public names, and `help(lora_kit.NAME)` describes one. `__init__.pyi` says which file holds
each. A file is imported when one of its names is first used, so a run needs only the packages for what it does.
"""

import ast
from importlib import import_module
from pathlib import Path

MODULES = {
    alias.name: f".{node.module}"
    for node in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(node, ast.ImportFrom)
    for alias in node.names
}


def __getattr__(name: str) -> object:
    if name not in MODULES:
        raise AttributeError(f"lora_kit has no {name!r}. dir(lora_kit) lists what it has.")
    return getattr(import_module(MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted(MODULES)
