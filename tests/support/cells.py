"""Reading a built notebook's code without a kernel."""

import re
import subprocess
import symtable
import sys
from types import SimpleNamespace

from IPython.core.inputtransformer2 import TransformerManager

FOR_THE_USER = (
    r"`(lora_kit\.Bookkeeping|report|chat|history)`"  # The docs offer these, and no cell needs them.
)


def code_of(notebook):
    as_python = TransformerManager().transform_cell
    return {cell.id: as_python(cell.source) for cell in notebook.node.cells if cell.cell_type == "code"}


def defined_in(source):
    """The global names that it sets, less imports."""
    symbols = symtable.symtable(source, "cells", "exec").get_symbols()
    return {symbol.get_name() for symbol in symbols if symbol.is_assigned()}


def pip_arguments(install_cell):
    """What `pip install` is given when the cell runs."""
    lines = []
    shell = SimpleNamespace(run_line_magic=lambda *call: lines.append(" ".join(call).format(**variables)))
    variables = {"get_ipython": lambda: shell, "kit": SimpleNamespace(prepare_runtime=lambda *_, **__: None)}
    exec(TransformerManager().transform_cell(install_cell), variables)
    [line] = lines
    assert line.startswith("pip install ")
    return line.split()[2:]


def faults_in(path):
    """Undefined names, and unused imports and local variables, in a Python file or a folder of them."""
    rules = ["--select", "F821,F401,F841", "--config", "builtins = ['get_ipython']"]
    command = [
        sys.executable,
        "-m",
        "ruff",
        "check",
        "--isolated",
        "--no-cache",
        "--output-format",
        "concise",
    ]
    lint = subprocess.run([*command, *rules, path], capture_output=True, text=True)
    assert not lint.stderr
    faults = [line for line in lint.stdout.splitlines() if re.search(r": F\d+ ", line)]
    return "\n".join(line for line in faults if not re.search(FOR_THE_USER, line))[:3000]
