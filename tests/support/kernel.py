"""Runs a notebook's own cells in a real Jupyter kernel."""

import json
import os
import re
import sys
import textwrap
from pathlib import Path

import nbformat
from jupyter_client import KernelManager

# Run after a notebook's library: a trial of more than two rows then runs out of memory.
ROOM_FOR_TWO = """
import torch
from lora_kit.train import fitting

def fits(trainer, trial, size, plain=fitting._fits):
    def cramped(trainer, size):
        loss = trial(trainer, size)
        if size > 2:
            raise torch.OutOfMemoryError
        return loss

    return plain(trainer, cramped, size)

fitting._fits = fits
"""


class Kernel:
    """with Kernel(folder, environment) as kernel: kernel.run_all(path); kernel.value("lora.r")"""

    def __init__(self, folder, environment=None, python=sys.executable, cell_seconds=3600):
        self.folder, self.python = Path(folder), str(python)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.environment = os.environ | (environment or {})
        self.cells, self.cell_seconds = {}, cell_seconds

    def __enter__(self):
        self.manager = KernelManager(kernel_name="python3")
        # The whole command, since Colab's own kernel of this name has another launcher.
        self.manager.kernel_spec.argv = [self.python, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        self.manager.start_kernel(cwd=str(self.folder), env=self.environment)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(timeout=120)
        return self

    def __exit__(self, *error):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)

    def load(self, path):
        notebook = nbformat.read(path, as_version=4)
        self.cells = {cell.id: cell.source for cell in notebook.cells if cell.cell_type == "code"}

    def run_all(self, path=None, until=None):
        """Every code cell in order, through the one named `until`. Returns what they showed."""
        if path:
            self.load(path)
        names = list(self.cells)
        return "".join(self.run(name) for name in names[: names.index(until) + 1 if until else None])

    def run(self, name):
        return self.execute(self.cells[name])

    def use(self):
        """Runs the section that loads the saved adapter, and returns what asking it showed."""
        return [self.run(name) for name in ("load", "ask")][-1]

    def accept_cpu(self):
        """Colab and Kaggle refuse to run without a GPU, and no stand-in can lend one."""
        allow = "__import__('lora_kit.runtime.preflight').runtime.preflight.find_device = lambda _: 'cpu'"
        self.cells["checks"] = f"{allow}\n{self.cells['checks']}"

    def run_as_on_a_t4(self, name):
        """For the cell that finds the GPU. The later ones use the CPU."""
        self.execute(f"with t4.seen_by_torch():\n{textwrap.indent(self.cells[name], '    ')}")
        chosen = self.value("[device, dtype]")
        self.execute("device = env.device = 'cpu'")
        return chosen

    def edit(self, name, old, new):
        assert self.cells[name].count(old) == 1
        self.cells[name] = self.cells[name].replace(old, new)

    def execute(self, code):
        shown = []

        def collect(message):
            content = message["content"]
            data = content.get("data", {})
            shown.append(content.get("text") or data.get("text/html") or data.get("text/plain") or "")

        reply = self.client.execute_interactive(
            code, output_hook=collect, allow_stdin=False, timeout=self.cell_seconds
        )["content"]
        if reply["status"] != "ok":
            trace = re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(reply["traceback"]))
            raise CellError(f"{reply['ename']}: {reply['evalue']}", "".join(shown)[-2000:] + trace[-6000:])
        return "".join(shown)

    def value(self, expression):
        """The expression's value in the kernel, through JSON."""
        encode = "lambda value: sorted(value) if isinstance(value, set) else str(value)"
        text = f"__import__('json').dumps({expression}, default={encode})"
        # Marked at both ends, since a download in the background may show its progress at any time.
        return json.loads(self.execute(f"print('\\0' + {text} + '\\0')").split("\0")[-2])


class CellError(Exception):
    def __init__(self, message, details):
        super().__init__(message)
        self.add_note(details)
