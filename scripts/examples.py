"""Writes each preset's recipe and notebook, and the notebook of the GPU check.

python -m scripts.examples [FOLDER]
"""

import os
import sys
import tempfile
from pathlib import Path

from .environments import ROOT
from .gpu_notebook import gpu_notebook


def write_examples(folder: Path) -> None:
    from notebook_builder import Recipe, build
    from notebook_builder.recipe.documents import dump_yaml
    from notebook_builder.recipe.presets import GOAL_DEFAULTS, PRESETS, SAMPLES

    presets = folder / "presets"
    presets.mkdir(parents=True, exist_ok=True)
    for old in [*presets.glob("*.yaml"), *presets.glob("*.ipynb")]:
        old.unlink()
    for name, preset in PRESETS.items():
        document: dict = {"version": 1}
        for key, value in {**GOAL_DEFAULTS, **preset.changes}.items():
            if isinstance(value, str) and value in SAMPLES:
                value = SAMPLES[value].resolve().relative_to(ROOT).as_posix()
            group, _, option = key.rpartition(".")
            place = document.setdefault(group, {}) if group else document
            place[option] = list(value) if isinstance(value, tuple) else value
        heading = (
            f"# {preset.title}. {preset.summary}.\n"
            f"# From the checkout: lora-notebook build examples/presets/{name}.yaml -o {name}.ipynb\n"
        )
        recipe = presets / f"{name}.yaml"
        recipe.write_bytes((heading + dump_yaml(document)).encode())
        build(Recipe.load(recipe)).save(presets / f"{name}.ipynb")
    (folder / "gpu-check.ipynb").write_bytes(gpu_notebook().encode())


def main() -> None:
    folder = Path(sys.argv[1]).absolute() if sys.argv[1:] else ROOT / "examples"
    os.chdir(ROOT)  # The recipes name their samples from here.
    with tempfile.TemporaryDirectory() as empty:
        # Without the Hub and without a cache, every machine gets the same bytes. Both are read at import.
        os.environ.update(HF_HUB_OFFLINE="1", HF_HOME=empty, HF_HUB_CACHE=empty)
        write_examples(folder)
    print(f"Wrote {folder}.")


if __name__ == "__main__":
    main()
