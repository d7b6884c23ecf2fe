"""Imports point one way, and the app stays free of torch."""

import ast
import subprocess
import sys
from collections import defaultdict
from importlib.util import resolve_name

import pytest

from notebook_builder.render.pasting import HELPERS, definitions_in
from tests.support.samples import ROOT

LAYERS = {"recipe": 0, "helpers": 0, "catalog": 1, "data": 2, "plan": 3, "render": 4, "layout": -1}


def imports_of(path):
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", [name for name in LAYERS if name != "layout"])
def test_a_layer_imports_only_those_below_it(layer):
    for path in (ROOT / "notebook_builder" / layer).rglob("*.py"):
        for module in imports_of(path):
            top, target, *_ = [*module.split("."), ""]
            assert top not in ("components", "gradio"), path
            if top == "notebook_builder":
                assert layer != "helpers", path
                assert target == layer or LAYERS.get(target, 9) < LAYERS[layer], (path, module)


def loaded_by(code):
    script = f"{code}\nimport sys\nprint('\\0', *{{name.partition('.')[0] for name in sys.modules}})"
    output = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True
    )
    return set(output.stdout.rpartition("\0")[2].split())


def test_building_needs_neither_torch_nor_gradio(offline, tmp_path):
    arguments = ["build", "examples/tickets.yaml", "-o", str(tmp_path / "a.ipynb")]
    loaded = loaded_by(f"from notebook_builder.cli import main\nassert main({arguments!r}) == 0")
    assert not loaded & {"torch", "transformers", "gradio", "datasets"}


def test_the_page_does_not_import_torch(offline):
    loaded = loaded_by("import app\napp.import_page()")
    assert "gradio" in loaded
    assert not loaded & {"torch", "transformers"}


def test_helpers_can_share_one_namespace():
    meanings = defaultdict(set)
    for path in HELPERS.glob("*.py"):
        for name, definition in definitions_in(path.stem).items():
            meanings[name].add(
                definition.source if not definition.is_import else definition.source.split()[1].split(".")[0]
            )
    assert [name for name, sources in meanings.items() if len(sources) > 1] == []
