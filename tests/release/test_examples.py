import subprocess
import sys

from notebook_builder.recipe.presets import PRESETS
from tests.support.samples import ROOT


def files_in(folder):
    paths = [folder / "gpu-check.ipynb", *folder.glob("presets/*.*")]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def test_the_examples_are_current(tmp_path):
    subprocess.run([sys.executable, "-m", "scripts.examples", tmp_path], cwd=ROOT, check=True)
    fresh, kept = files_in(tmp_path), files_in(ROOT / "examples")
    assert {f"presets/{name}.{kind}" for name in PRESETS for kind in ("yaml", "ipynb")} < set(fresh)
    stale = sorted(name for name in fresh | kept if fresh.get(name) != kept.get(name))
    assert not stale, "Run: python scripts/run.py examples"
    assert not [name for name, content in fresh.items() if str(ROOT).encode() + b"/" in content]
