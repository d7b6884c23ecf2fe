"""lora_kit as notebooks carry it: unpacked once, open to edits, and needing only what the notebook installs."""

import ast
import re
import subprocess
import sys
from functools import cache
from importlib.metadata import packages_distributions
from importlib.util import resolve_name

import pytest

import lora_kit
from lora_kit.runtime.library import read_library
from notebook_builder import Recipe, build
from notebook_builder.recipe.presets import PRESETS
from notebook_builder.render.library import library_folder
from tests.support.cells import code_of, pip_arguments
from tests.support.samples import recipe_of

pytestmark = pytest.mark.usefixtures("offline")

# What installing the pins of every notebook brings along, with torch.
BROUGHT = {
    "torch",
    "numpy",
    "pandas",
    "pyarrow",
    "safetensors",
    "tokenizers",
    "jinja2",
    "tqdm",
    "httpx2",
    "filelock",
    "IPython",  # A notebook runs in it.
}
PRIVATE = {"data.source": "/rows.zip", "data.read_in_notebook": True, "predict.source": "/new.zip"}
EXPORTS = {"output.merge": True, "output.push_to_hub": True, "output.storage": "hub"}


def run_after_unpacking(folder, code):
    cell = code_of(build(Recipe()))["library"]
    done = subprocess.run(
        [sys.executable, "-"], input=f"{cell}\n{code}", cwd=folder, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_the_library_is_unpacked_beside_others_and_an_edit_stays_and_is_known(tmp_path):
    (other := tmp_path / "lora-kit-0123456789/lora_kit").mkdir(parents=True)
    (other / "__init__.py").write_text("raise RuntimeError('another release')")
    ask = "from lora_kit.runtime.library import *\nprint(LIBRARY.parent.name, kit.CHATML[:4], library_edit())"
    assert run_after_unpacking(tmp_path, ask) == [library_folder(), "{%", "i"]
    folder = tmp_path / library_folder()
    assert {name: (folder / name).read_text(encoding="utf-8") for name in read_library()} == read_library()

    with (folder / "lora_kit/tokens/chat_templates.py").open("a") as file:
        file.write("CHATML = 'mine'\n")
    _, template, edit = run_after_unpacking(tmp_path, ask)
    assert template == "mine" and re.fullmatch("[0-9a-f]{10}", edit)
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted([other.parent.name, folder.name])


def test_advice_names_the_menu_in_a_notebook_and_not_in_a_script(tmp_path):
    ask = "kit.prepare_runtime('', script={})\nfrom lora_kit.runtime.process import *\nprint(run_again())"
    assert run_after_unpacking(tmp_path, ask.format(False)) == ["Run", "all"]
    assert "script" in run_after_unpacking(tmp_path, ask.format(True))


@pytest.mark.model
def test_every_public_name_is_there_and_says_what_it_does():
    public = {name: getattr(lora_kit, name) for name in dir(lora_kit)}
    own = [name for name, value in public.items() if getattr(value, "__name__", "") == name]
    assert len(own) > 80
    assert [name for name in own if not public[name].__doc__] == []


@cache
def packages_imported_by(module):
    """At its top, and at the top of the library's modules that it imports."""
    path, files, found = module.replace(".", "/"), read_library(), set()
    for node in ast.parse(files.get(f"{path}.py", "")).body:
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.level:
            inner = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            found = found.union(
                *map(packages_imported_by, [inner, *(f"{inner}.{a.name}" for a in node.names)])
            )
        elif isinstance(node, ast.ImportFrom):
            found.add(node.module)
    return {name.partition(".")[0] for name in found} - sys.stdlib_module_names


@pytest.fixture(scope="module")
def distributions():
    return packages_distributions()


@pytest.mark.parametrize("changes", [{}, PRIVATE | EXPORTS], ids=["plain", "private"])
@pytest.mark.parametrize("goal", PRESETS)
def test_a_notebook_installs_all_that_its_part_of_the_library_imports(goal, changes, distributions):
    changes = {key: value for key, value in changes.items() if Recipe(goal=goal).applies(key)}
    if goal == "questions":
        changes.pop("predict.source", None)
    code = code_of(build(recipe_of(Recipe(goal=goal).changes(), changes)))
    pins = {pin.partition("==")[0].replace("_", "-") for pin in pip_arguments(code.pop("install"))}
    names = set(re.findall(r"\bkit\.(\w+)", "\n".join(code.values())))
    packages = set().union(*(packages_imported_by(f"lora_kit{lora_kit.MODULES[name]}") for name in names))
    if "pi-heif" in pins:
        pins.add("pillow")
    missing = {name for name in packages - BROUGHT if distributions[name][0].replace("_", "-") not in pins}
    assert missing == set()
