"""A task is three new files and its place in find_task, as the guide prints them, in a copy of the package."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import nbformat
import pytest

from tests.support.cells import code_of, faults_in
from tests.support.samples import ROOT


@pytest.mark.model
def test_the_three_files_of_the_guide_make_a_task(offline, tmp_path):
    for folder in ("notebook_builder", "lora_kit", "templates"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    guide = (ROOT / "docs/contributing/architecture.md").read_text(encoding="utf-8")
    files = re.findall(r"^\*\*\d\. [^`\n]*`([\w/.]+)`.*?^```\w+\n(.*?)^```", guide, re.M | re.S)
    assert len(files) == 3
    for path, text in files:
        assert not (tmp_path / path).exists()
        (tmp_path / path).write_text(text, encoding="utf-8")

    with (tmp_path / "lora_kit/__init__.pyi").open("a", encoding="utf-8") as names:
        names.write(re.search(r"`(from \.evaluate\.python_code import [^`]+)`", guide)[1] + "\n")

    choosing = tmp_path / "notebook_builder/tasks/__init__.py"
    imported, listed, chosen = re.search(
        r"^```python\n(from \. import coder\n)\n(.*?\n)\n(.*?)^```", guide, re.M | re.S
    ).groups()
    last, first_function = "    return GENERAL[method]\n", "\n\ndef find_task"
    source = choosing.read_text(encoding="utf-8").replace(last, textwrap.indent(chosen, "    ") + last)
    choosing.write_text(source.replace(first_function, imported + listed + first_function), encoding="utf-8")

    for name in ("coder.ipynb", "script.py"):
        command = ["build", "model.id=Qwen/Qwen2.5-Coder-1.5B-Instruct", "-o", f"built/{name}"]
        (tmp_path / "built").mkdir(exist_ok=True)
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        subprocess.run(
            [sys.executable, "-m", "notebook_builder", *command], cwd=tmp_path, env=environment, check=True
        )
    notebook = nbformat.read(tmp_path / "built/coder.ipynb", as_version=4)
    code = code_of(SimpleNamespace(node=notebook))
    (tmp_path / "built/coder.ipynb").unlink()
    (tmp_path / "built/cells.py").write_text("\n".join(code.values()), encoding="utf-8")
    assert faults_in(tmp_path / "built") == ""
    assert any("parsed as Python" in cell.source for cell in notebook.cells)
    assert "kit.VALID_PYTHON" in "\n".join(code.values())

    measured = (
        "print(kit.VALID_PYTHON.compute(kit.Outcome(None, [('?', '', 'x = 1'), ('?', '', 'x = (')], {})))"
    )
    cells = "\n".join([code["library"], measured])
    printed = subprocess.check_output([sys.executable, "-"], input=cells, cwd=tmp_path / "built", text=True)
    assert printed.endswith("0.5\n")
