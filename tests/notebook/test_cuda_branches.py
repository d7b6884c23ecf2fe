"""Whole notebooks on a CPU, with the libraries choosing as they do on a T4."""

import math
import shutil

import pytest

from tests.support.kernel import ROOM_FOR_TWO, Kernel
from tests.support.samples import ROOT, labelled, preferences, sums

pytestmark = pytest.mark.model

REWARD = {"rewards.use": ["length"], "rewards.target_characters": 40, "generation.max_completion_length": 8}
WHOLE = {"quantization.mode": "none"}
LONG = pytest.mark.long


@pytest.fixture(scope="module")
def shared_kernel(hub_environment, tmp_path_factory):
    """One of its own, since the libraries stay changed."""
    folder = tmp_path_factory.mktemp("kernel")
    shutil.copy(ROOT / "tests/release/t4.py", folder)
    with Kernel(folder, hub_environment | {"PIP_NO_DEPS": "1"}) as kernel:
        kernel.execute("import t4; t4.enable_scaler(); t4.take_cuda_branches()")
        yield kernel


def run_cells(kernel, until):
    for name in kernel.cells:
        if name == "checks":
            kernel.run_as_on_a_t4(name)
        else:
            kernel.run(name)
        if name == until:
            break


@pytest.mark.parametrize(
    ("family", "rows", "changes"),
    [
        pytest.param("qwen3", None, {}, id="sft"),
        pytest.param("qwen3", sums(40), {"method": "grpo", **REWARD}, id="grpo"),
        pytest.param("qwen3", preferences(40), {"method": "dpo"}, id="dpo", marks=LONG),
        pytest.param("qwen3", labelled(80), {"method": "kto"}, id="kto", marks=LONG),
        pytest.param("qwen3", sums(40), {"method": "rloo", **REWARD}, id="rloo", marks=LONG),
        pytest.param("qwen3", preferences(40), {"method": "reward"}, id="reward", marks=LONG),
        pytest.param("qwen2_5", None, {"quantization.mode": "8bit"}, id="8bit", marks=LONG),
        pytest.param("qwen2_5", None, {"lora.use_dora": True, "lora.bias": "all"}, id="dora", marks=LONG),
        pytest.param("llama3_2", None, {"lora.modules_to_save": ["lm_head"], **WHOLE}, id="head", marks=LONG),
        pytest.param("lfm2", None, {}, id="convolutions", marks=LONG),
        pytest.param("qwen3_5", None, {}, id="linear-attention", marks=LONG),
        pytest.param("qwen3_moe", None, WHOLE, id="experts", marks=LONG),
        pytest.param("gemma3", None, {}, id="sliding-window", marks=LONG),
        pytest.param("t5", None, {}, id="t5", marks=LONG),
    ],
)
def test_it_trains_resumes_in_less_memory_merges_and_answers(notebook, kernel, report, family, rows, changes):
    usual = {"training.warmup_steps": 0, "training.time_limit_minutes": 60, "output.merge": True}
    usual |= {"training.per_device_train_batch_size": 4, "training.gradient_accumulation_steps": 2}
    kernel.load(notebook(usual | changes, family=family, rows=rows))
    kernel.execute("import t4, weakref; t4.attention_calls.clear()")
    kernel.edit("train", 'if device == "cuda" and', "if")  # The trial of the worst batch.
    kernel.edit("settings", "TIME_LIMIT_MINUTES = 60.0", "TIME_LIMIT_MINUTES = 1e-6")
    run_cells(kernel, until="train")
    first = kernel.value("getattr(trainer.accelerator.scaler, 'steps', None)")
    kernel.execute("earlier = [weakref.ref(weight) for weight in model.parameters()]")

    kernel.edit("settings", "TIME_LIMIT_MINUTES = 1e-6", "TIME_LIMIT_MINUTES = 60.0")
    run_cells(kernel, until="measure")
    kernel.execute(ROOM_FOR_TWO)
    assert "now batch 2 with 4 accumulation steps" in kernel.run("train")
    assert kernel.value("sum(weight() is not None for weight in earlier)") == 0
    if kernel.value("dtype == torch.float16"):
        assert [(math.isfinite(step["scaled"]), step["moved"]) for step in first] == [(False, False)]
        # The lowered scale comes back from the checkpoint.
        rest = kernel.value("trainer.accelerator.scaler.steps")
        assert [(step["scale"], step["moved"]) for step in rest] == [(256, True)] * 3
    else:
        assert first is None
    kernel.execute("earlier = [weakref.ref(weight) for weight in model.parameters()]")

    names = list(kernel.cells)
    for name in names[names.index("train") + 1 : names.index("load")]:
        kernel.run(name)
    assert kernel.value("sum(weight() is not None for weight in earlier)") == 0
    for name in names[names.index("load") :]:
        kernel.run(name)
    assert (report()["resumed_from_step"], report()["steps"]) == (1, 4)
    assert report()["skipped_steps"] == ([1] if first else [])
    assert kernel.value("set(t4.attention_calls)") == [True]


# The second batch of a step runs out of memory, while the generated answers wait in the trainer.
SECOND_BATCH_FAILS = """
from lora_kit.train.callbacks import RecordProgress
def fail_once(self, args, state, control, **_):
    del RecordProgress.on_substep_end
    raise torch.OutOfMemoryError
RecordProgress.on_substep_end = fail_once
"""


def test_stepping_down_keeps_the_answers_to_a_held_out_prompt_together(notebook, kernel):
    changes = {"method": "grpo", **REWARD, **WHOLE, "training.max_steps": 1, "training.keep_best": True}
    changes |= {"training.per_device_train_batch_size": 4, "extra": {"num_generations_eval": 4}}
    kernel.load(notebook(changes, rows=sums(40)))
    kernel.edit("train", 'if device == "cuda" and', "if")
    kernel.run_all(until="measure")
    kernel.execute(ROOM_FOR_TWO)
    kernel.execute(SECOND_BATCH_FAILS)
    shown = kernel.run("train")
    assert "now batch 2" in shown and "now batch 1" in shown
    assert "eval_reward" in kernel.value("run.progress['history'][-1]")
