"""How long planning, rendering and a cold `lora-notebook build` take: python -m benchmarks.build_time"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

from notebook_builder import Recipe
from notebook_builder.api import gather_facts, make_plan
from notebook_builder.catalog.models import catalog_models
from notebook_builder.render.notebook import render_notebook


def median_seconds(work: Callable[[int], object], times: int) -> float:
    def once(turn: int) -> float:
        began = time.perf_counter()
        work(turn)
        return time.perf_counter() - began

    return statistics.median(map(once, range(times)))


def plan_and_render(recipe: Recipe) -> float:
    facts = gather_facts(recipe)
    # Another rank each time, so that no estimate comes from a cache.
    edits = [recipe.override({"lora.r": recipe.lora.r + turn}) for turn in range(7)]
    return median_seconds(lambda turn: render_notebook(make_plan(edits[turn], facts)), len(edits))


def main() -> None:
    os.environ["HF_HUB_OFFLINE"] = "1"  # Fetching is not what is measured.
    times = {model.id: 1000 * plan_and_render(Recipe(model={"id": model.id})) for model in catalog_models()}
    slowest = max(times, key=times.__getitem__)
    print(f"Plan and render, {len(times)} catalog models: median {statistics.median(times.values()):.0f} ms")
    print(f"  the slowest, {slowest}: {times[slowest]:.0f} ms")
    print(
        f"  a run that does not fit, with its fixes: {1000 * plan_and_render(Recipe(lora={'r': 1024})):.0f} ms"
    )
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "notebook_builder", "build", "-o", f"{folder}/notebook.ipynb"]
        cold = median_seconds(lambda _: subprocess.run(command, check=True, capture_output=True), 9)
    print(f"lora-notebook build, from cold: {cold:.2f} s")


if __name__ == "__main__":
    main()
