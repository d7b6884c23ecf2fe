"""The pins agree with each other, and `scripts/newest.py` can move them."""

import json
import shutil
import subprocess
import sys
from collections import defaultdict

from scripts.newest import EXTRAS, REQUIREMENTS, failures_by_cause, move_pins, pins_in, without_ceilings
from scripts.run import TWO_WORKERS
from tests.support.samples import ROOT

MIXED_RESULTS = """
import pytest

def test_fine(): pass
def test_first(): raise TypeError("unexpected keyword")
def test_second(): raise TypeError("unexpected keyword")

@pytest.mark.model
def test_skipped(): pytest.skip("no torch")
"""


def test_a_package_has_one_version_everywhere():
    versions = defaultdict(dict)
    for file in (*REQUIREMENTS, *EXTRAS):
        for name, version in pins_in(ROOT, file).items():
            versions[name][version] = file
    assert {name: found for name, found in versions.items() if len(found) > 1} == {}
    [gradio] = versions["gradio"]
    assert f"\nsdk_version: {gradio}\n" in (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_extra_has_all_that_a_script_on_one_machine_may_ask_for():
    missing = pins_in(ROOT, EXTRAS[0]).keys() - pins_in(ROOT, "requirements-run.txt").keys()
    assert missing == {"vllm", "cloudpickle"}


def test_pins_move_also_where_notebooks_read_them(tmp_path):
    for file in (*REQUIREMENTS, *EXTRAS, "README.md"):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / file, tmp_path / file)
    floors = without_ceilings(tmp_path)
    assert {"torch", "trl", "tokenizers", "gradio[oauth]"} <= {floor.partition(">=")[0] for floor in floors}
    assert not [floor for floor in floors if "<" in floor or "==" in floor]

    move_pins(tmp_path, {"huggingface-hub": "9.1", "gradio": "9.2", "gguf": "9.3"})
    stack = "notebook_builder/catalog/stack.txt"
    assert pins_in(tmp_path, stack) == pins_in(ROOT, stack) | {"huggingface-hub": "9.1"}
    assert "gradio[oauth]==9.2\n" in (tmp_path / "requirements.txt").read_text()
    assert json.loads((tmp_path / EXTRAS[0]).read_text())["gguf"] == ["gguf==9.3"]


def test_two_workers_fail_what_is_skipped_and_each_cause_is_named(tmp_path):
    shutil.copy(ROOT / "tests/conftest.py", tmp_path)
    (tmp_path / "test_mixed.py").write_text(MIXED_RESULTS)
    (tmp_path / "test_gone.py").write_text("from json import gone")
    (tmp_path / "test_whole.py").write_text("import pytest; pytest.importorskip('gone')")
    pytest = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "xdist", *TWO_WORKERS]
    done = subprocess.run([*pytest, "--junit-xml", "results.xml"], cwd=tmp_path, capture_output=True)
    assert done.returncode
    causes = {cause[:20]: tests for cause, tests in failures_by_cause(tmp_path / "results.xml").items()}
    assert causes == {
        "TypeError: unexpecte": ["test_mixed test_first", "test_mixed test_second"],
        "Skipped, which this ": ["test_mixed test_skipped"],
        "ImportError: cannot ": ["test_gone"],
        "A whole file was ski": ["test_whole"],
    }
