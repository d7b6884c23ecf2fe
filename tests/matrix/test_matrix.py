"""Every two choices that the form accepts together meet in a notebook that is run to its end.

CI runs a slice. For all of it: python scripts/run.py matrix
"""

import json
from functools import cache

import pytest

from notebook_builder import build
from notebook_builder.catalog.models import catalog_models
from tests.matrix.cases import DIMENSIONS, EXECUTED, PLAIN, REFUSED_PAIRS, name_of, recipe_for
from tests.matrix.pairwise import all_pairs, pairs_of
from tests.support.tiny_families import ALL_FAMILIES

pytestmark = pytest.mark.model

# Run beside the notebook's own cells. They only look.
WATCH = """
import types, torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

watch = types.SimpleNamespace(weights=[])


@register_optimizer_step_pre_hook
def _remember(optimizer, *_):
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    watch.weights = watch.weights or [(weight, weight.detach().clone()) for weight in weights]


def _outputs(model, dtype):
    ids = torch.arange(40, 72).view(4, 8)
    inputs = {"input_ids": ids} | ({"decoder_input_ids": ids} if model.config.is_encoder_decoder else {})
    with torch.no_grad(), torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
        return model.eval()(**inputs, use_cache=False).logits.float()


watch.outputs = _outputs
watch.gap = lambda model, dtype: float((_outputs(model, dtype) - watch.trained).norm() / watch.trained.norm())
"""
MOVED = "[bool((now != then).any()) for now, then in watch.weights]"


def slice_for_ci():
    """One case for each method, with as many different values as they can hold."""
    chosen = []
    for method in DIMENSIONS["method"]:
        seen = {item for case in chosen for item in case.items()}
        cases = [case for case in EXECUTED if case["method"] == method and case["lora"] != "continued"]
        chosen.append(max(cases, key=lambda case: len(case.items() - seen)))
    return chosen


SLICE = slice_for_ci()


def test_every_pair_is_executed_or_refused_and_every_value_is_executed():
    executed, refused = (set().union(*map(pairs_of, cases)) for cases in (EXECUTED, REFUSED_PAIRS))
    assert executed | refused == set(map(frozenset, all_pairs(DIMENSIONS)))
    assert not executed & refused
    assert len(EXECUTED) >= 150
    for name, values in DIMENSIONS.items():
        assert {case[name] for case in EXECUTED} == set(values)


def test_every_family_of_the_catalog_is_there():
    import transformers

    tiny = {
        getattr(transformers, family.architecture).config_class.model_type for family in ALL_FAMILIES.values()
    }
    assert {model.model_type for model in catalog_models()} <= tiny


@pytest.fixture(scope="module")
def earlier(kernels, tiny, tmp_path_factory):
    """earlier("qwen3") is the adapter that a supervised notebook left."""

    @cache
    def train(family):
        folder = tmp_path_factory.mktemp("earlier")
        [path] = build(recipe_for(PLAIN | {"family": family}, tiny(family), folder)).save(
            folder / "sft.ipynb"
        )
        with kernels.kernel(folder) as kernel:
            kernel.run_all(path, until="train")
        return str(folder / "out/adapter")

    return train


@pytest.mark.usefixtures("offline")
@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=name_of(case), marks=[pytest.mark.long] * (case not in SLICE))
        for case in EXECUTED
    ],
)
def test_it_runs_to_the_end_and_leaves_what_was_trained(case, kernels, hub, tiny, earlier, tmp_path):
    recipe = recipe_for(case, tiny(case["family"]), tmp_path, earlier)
    recipe = recipe.override({"output.hub_model_id": f"case-{EXECUTED.index(case)}"})
    notebook = build(recipe)
    exact = notebook.plan.value("quantization.mode") == "none"
    with kernels.kernel(tmp_path) as kernel:
        kernel.load(notebook.save(tmp_path / "notebook.ipynb")[0])
        kernel.execute(WATCH)
        for name in kernel.cells:
            kernel.run(name)
            if name == "train":
                assert sum(moved := kernel.value(MOVED)) > len(moved) / 2
                kernel.execute(
                    "watch.trained = watch.outputs(model, dtype)\nwatch.kind = type(model.get_base_model())"
                )
        rounding = 1e-3 if kernel.value("dtype == torch.float32") and case["quantization"] != "8bit" else 0.05
        assert kernel.value("watch.gap(model, dtype)") < rounding, "the saved adapter is not the trained one"
        if exact and case["export"] in ("merged", "ollama"):
            assert (
                kernel.value("watch.gap(watch.kind.from_pretrained('out/merged', dtype=dtype), dtype)") < 0.05
            )

    report = json.loads((tmp_path / "out/report.json").read_text())
    assert (report["steps"], report["finished"]) == (3, True)
    if case["export"] == "ollama":
        assert "FROM" in (tmp_path / "out/ollama/Modelfile").read_text()
    if case["export"] == "hub":
        assert "adapter_model.safetensors" in hub.files(f"ada/{recipe.output.hub_model_id}")
