"""Reading a built notebook's code without a kernel."""

import subprocess
import symtable
import sys
from types import SimpleNamespace

from IPython.core.inputtransformer2 import TransformerManager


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
    variables = {"get_ipython": lambda: shell}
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
    return (lint.stdout + lint.stderr)[:3000] if lint.returncode else ""
