"""Whole notebooks with their speed-ups, beside the same notebooks with that line deleted."""

import re

import pytest
import torch

from notebook_builder.plan import auto_values
from tests.support.samples import chat, pairs, preferences

pytestmark = pytest.mark.model

PASSED = "The speed-ups are on."
ESSAYS = [
    {"prompt": f"{n} " + "the name " * (40 + n % 7 + 300 * (n % 8 == 3)), "response": f"It is {n}."}
    for n in range(20)
]
TALKS = [chat(*(f"{n} {turn} " + "the name " * 6 for turn in range(8))) for n in range(24)]
SGD = {
    "optimizer.optim": "sgd",
    "optimizer.learning_rate": 0.5,
    "training.warmup_steps": 0,
}  # Adam magnifies rounding.
COUNT = """
from torch.nn.modules.module import register_module_forward_hook
sizes = []
def count(module, given, _):
    if isinstance(module, __import__("torch").nn.Embedding) and module.training:
        sizes.append(given[0].numel())
counting = register_module_forward_hook(count)
"""


@pytest.fixture
def with_and_without(kernel, adapter, report):
    """Runs both, holds them to the same result, and returns the tokens that each computed in training."""

    def run(path):
        kernel.load(path)
        kernel.edit("train", 'if device == "cuda" and', "if")  # The trial of the worst batch.
        results = []
        for folder in ("out", "plain"):
            kernel.execute(COUNT)
            try:
                assert (PASSED in kernel.run_all(until="evaluate")) == (folder == "out")
            finally:
                kernel.execute("counting.remove()")
            results.append(kernel.value("sizes"))
            kernel.cells["settings"] = kernel.cells["settings"].replace('"out"', '"plain"')
            kernel.cells["train"] = re.sub(r"(?m)^speed_up\(.*\n", "", kernel.cells["train"])
        torch.testing.assert_close(adapter("out"), adapter("plain"), atol=1e-5, rtol=1e-3)
        for side in ("before", "after"):
            assert report("out")[side]["loss"] == pytest.approx(report("plain")[side]["loss"], rel=1e-4)
        return results

    return run


@pytest.mark.parametrize(
    ("changes", "rows", "gain"),
    [
        pytest.param({"data.system_prompt": "Name the colour. " * 10}, pairs(30), 2.5, id="system prompt"),
        pytest.param({"method": "dpo"}, preferences(30), 1.5, id="pairs"),
        pytest.param({}, TALKS, 1.8, id="turns"),
    ],
)
def test_shared_prefixes_give_the_same_adapter_from_fewer_tokens(
    changes, rows, gain, notebook, with_and_without
):
    fast, plain = with_and_without(notebook(SGD | changes, rows=rows))
    assert sum(plain) > gain * sum(fast)


def test_short_packs_and_selective_recompute_give_the_same_adapter(
    notebook, with_and_without, kernel, monkeypatch
):
    real = auto_values._token_budget
    monkeypatch.setattr(auto_values, "_token_budget", lambda *given: real(*given) | {"plain": 512})
    path = notebook(
        SGD
        | {
            "training.packing": True,
            "training.max_steps": -1,
            "training.num_train_epochs": 1,
        },
        rows=ESSAYS,
    )
    assert re.search(r"selective_recompute\(512, \d+\), kit.row_attention", path.read_text())
    with_and_without(path)
    long = [pack for pack in kernel.value("list(trainer.train_dataset['seq_lengths'])") if sum(pack) > 512]
    assert long and all(min(pack) > 512 for pack in long)


def test_trying_rates_keeps_the_turns_of_a_conversation_together(notebook, kernel):
    kernel.load(notebook({"optimizer.try_learning_rates": True}, rows=TALKS))
    kernel.execute(COUNT)
    try:
        kernel.run_all(until="train")
    finally:
        kernel.execute("counting.remove()")
    most = kernel.value(
        "task.budget['first'] + (config.per_device_train_batch_size - 1) * task.budget['each']"
    )
    assert max(kernel.value("sizes")) <= most


def test_the_option_chooses_which_speedups_a_notebook_holds(notebook, kernel, report):
    changes = {"training.speedups": ["float16_matmuls"], "hardware.gpu": "cpu"}
    assert PASSED in kernel.run_all(notebook(changes, family="gemma3"), until="evaluate")
    used = kernel.value("list(sys.modules)")
    assert "lora_kit.speed.float16_matmuls" in used and "lora_kit.speed.layers" not in used
    assert report()["after"]["loss"] < report()["before"]["loss"]


def test_the_last_evaluation_is_made_once(notebook, kernel, report):
    kernel.run_all(notebook(), until="evaluate")
    assert kernel.value("[each['step'] for each in trainer.state.log_history if 'eval_loss' in each]") == [2]
    assert kernel.value("run.curve('eval_loss')")["4"] == report()["after"]["loss"]


def test_the_weights_are_downloaded_before_the_model_cell(notebook, kernel, hub, tiny):
    hub.add_model("org/early", tiny("qwen3"))
    kernel.load(notebook({"model.id": "org/early"}))
    kernel.edit(
        "checks",
        "env.start_download()",
        "missing = kit.count_bytes_to_download(MODEL, revision)\nenv.start_download()",
    )
    kernel.run_all(until="checks")
    kernel.execute("env.wait_for_download()")
    assert kernel.value("kit.count_bytes_to_download(MODEL, revision)") == 0 < kernel.value("missing")
