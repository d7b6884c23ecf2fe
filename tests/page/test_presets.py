import json
import math

import httpx
import pytest

from notebook_builder.recipe.presets import PRESETS
from tests.page.stocked_hub import stock
from tests.support.hub import StandInHub
from tests.support.kernel import Kernel
from tests.support.tiny_models import make_tiny_model


def request(address, route, name, **more):
    values = {key: str(value) for key, value in PRESETS[name].changes.items()}
    body = {"values": values, **more}
    return httpx.post(f"{address}page/{route}", json=body, headers={"X-Visitor": "ann"}, timeout=100)


@pytest.fixture(scope="module")
def hub_with_weights(tmp_path_factory):
    with StandInHub() as hub:
        stock(hub, tmp_path_factory.mktemp("weights"), make_tiny_model)
        yield hub


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_fits_and_raises_no_warning(address, name):
    panels = request(address, "preview", name).json()["panels"]
    assert "Fits the T4" in panels["verdict"]
    assert 'class="warning"' not in panels["problems"]
    assert 'class="trained"' in panels["data-row"]


@pytest.mark.model
@pytest.mark.parametrize("name", PRESETS)
def test_a_presets_download_runs_unmodified(address, hub_with_weights, tmp_path, name):
    (tmp_path / "run.ipynb").write_bytes(request(address, "notebook", name).content)
    with Kernel(tmp_path, hub_with_weights.environment(tmp_path / "hf") | {"OMP_NUM_THREADS": "1"}) as kernel:
        kernel.run_all(tmp_path / "run.ipynb")
    report = json.loads((tmp_path / "my-finetune" / "report.json").read_text())
    assert math.isfinite(report["before"]["loss"]) and report["after"]["loss"] < report["before"]["loss"]
    assert (tmp_path / "my-finetune" / "adapter" / "adapter_model.safetensors").exists()
