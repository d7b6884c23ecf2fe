import json
import math

import httpx
import pytest

from notebook_builder.recipe.goals import method_of
from notebook_builder.recipe.presets import PRESETS
from tests.page.stocked_hub import stock
from tests.support.documents import SCRIPTED_WRITER
from tests.support.hub import StandInHub
from tests.support.kernel import Kernel
from tests.support.search import stock_search_models
from tests.support.tiny_models import make_tiny_model

SLOW = ("maths", "images", "speech")  # tests/notebook runs their tasks on less.


def request(address, route, name, **more):
    body = {"state": {"goal": name, "method": method_of(name)}, **more}
    return httpx.post(f"{address}page/{route}", json=body, headers={"X-Visitor": "ann"}, timeout=100)


@pytest.fixture(scope="module")
def hub_with_weights(tmp_path_factory):
    with StandInHub() as hub:
        stock(hub, tmp_path_factory.mktemp("weights"), make_tiny_model)
        stock_search_models(hub, tmp_path_factory.mktemp("search"))
        yield hub


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_fits_and_raises_no_warning(address, name):
    panels = request(address, "preview", name).json()["panels"]
    assert "Fits the T4" in panels["verdict"]
    assert 'class="warning"' not in panels["problems"]
    shown = {"maths": "Only the rewards see", "questions": "writes questions"}.get(name, 'class="trained"')
    assert shown in panels["data-row"]


@pytest.fixture(scope="module")
def kernel(hub_with_weights, tmp_path_factory):
    """Shared, since importing the libraries takes longest."""
    folder = tmp_path_factory.mktemp("kernel")
    environment = hub_with_weights.environment(folder / "hf") | {"OMP_NUM_THREADS": "1", "PIP_NO_DEPS": "1"}
    with Kernel(folder, environment) as kernel:
        yield kernel


@pytest.mark.model
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.long] * (name in SLOW)) for name in PRESETS]
)
def test_a_presets_download_runs_unmodified(address, kernel, tmp_path, name):
    (tmp_path / "run.ipynb").write_bytes(request(address, "notebook", name).content)
    kernel.execute(f"%reset -f\n__import__('os').chdir({str(tmp_path)!r})")
    kernel.load(tmp_path / "run.ipynb")
    if name == "questions":  # A random model writes none.
        kernel.cells["data"] += SCRIPTED_WRITER
    kernel.run_all()
    report = json.loads((tmp_path / "my-finetune" / "report.json").read_text())
    if name == "maths":  # A random model cannot add up, so this shows only that answers are made and scored.
        assert report["steps"] > 0 and 0 <= report["after"]["reward"] <= 1
    elif name == "search":  # It too learns only the rows that it sees.
        losses = [entry["loss"] for entry in report["history"] if "loss" in entry]
        assert sum(losses[-5:]) < sum(losses[:5]) and report["baselines"]["bm25"]["ndcg_at_10"] > 0.2
    elif name == "classifier":  # A random encoder knows no words, so it learns only the rows that it sees.
        losses = [entry["loss"] for entry in report["history"] if "loss" in entry]
        assert sum(losses[-20:]) < sum(losses[:20]) and math.isfinite(report["after"]["loss"])
    elif name == "questions":  # A random model reads nothing, so its training is undone.
        assert report["steps"] > 0 and report["way"] != "tuned" and report["after"]["passage_found"] > 0
    else:
        assert math.isfinite(report["before"]["loss"]) and report["after"]["loss"] < report["before"]["loss"]
    assert (tmp_path / "my-finetune" / "adapter" / "adapter_model.safetensors").exists()
