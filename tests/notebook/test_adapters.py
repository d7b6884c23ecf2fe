"""Notebooks that go on from an earlier adapter, or whose start rewrites the base weights."""

import shutil
from pathlib import Path

import pytest

from notebook_builder import Recipe, build, check
from tests.notebook.test_methods import SHORT_ANSWERS, one_step_then_the_rest
from tests.support.kernel import CellError
from tests.support.samples import pairs, preferences, recipe_of, sums, write_rows

pytestmark = pytest.mark.model

OUTPUTS = "model.eval().get_base_model().model(torch.arange(40, 48)[None]).last_hidden_state[0, -1].tolist()"
REWARDED = {**SHORT_ANSWERS, "rewards.use": ["length"], "generation.beta": 0.04}
METHODS = {
    "sft": (pairs, {}),
    "dpo": (preferences, {}),
    "kto": (preferences, {}),
    "grpo": (sums, REWARDED),
    "rloo": (sums, REWARDED),
    "reward": (preferences, {}),
}


def near(outputs):
    return pytest.approx(outputs, abs=1e-3)


@pytest.fixture(scope="module")
def supervised(shared_kernel, tiny, hub, tmp_path_factory):
    """A supervised run with a template that is not the model's own: its adapter, and what it then computed."""
    folder = tmp_path_factory.mktemp("supervised")
    changes = {
        "model.id": tiny("llama3_2"),
        "model.chat_template": "chatml",
        "data.source": write_rows(folder / "rows.jsonl", pairs(30)),
        "lora.r": 3,
        "optimizer.learning_rate": 5e-3,
        "training.max_steps": 4,
        "output.output_dir": str(folder / "out"),
    }
    shared_kernel.execute(f"%reset -f\n__import__('os').chdir({str(folder)!r})")
    shared_kernel.run_all(build(recipe_of(changes)).save(folder / "sft.ipynb")[0], until="evaluate")
    hub.add_model("test/supervised", folder / "out/adapter")
    return folder / "out/adapter", shared_kernel.value(OUTPUTS), shared_kernel.value("after.loss")


@pytest.mark.parametrize(
    "method",
    [pytest.param(name, marks=[pytest.mark.long] * (name not in ("dpo", "grpo"))) for name in METHODS],
)
def test_each_method_goes_on_from_an_adapter_which_is_its_reference(
    supervised, notebook, kernel, report, method
):
    (folder, outputs, loss), (rows, changes) = supervised, METHODS[method]
    changes = changes | {"method": method, "training.max_steps": 3, "training.time_limit_minutes": 60}
    changes["model.adapter"] = "test/supervised" if method == "dpo" else str(folder)
    path = notebook(changes, family="llama3_2", rows=rows(30))
    kernel.load(path)
    kernel.edit("settings", "TIME_LIMIT_MINUTES = 60.0", "TIME_LIMIT_MINUTES = 1e-6")
    kernel.run_all(until="train")
    assert kernel.value(OUTPUTS) == near(outputs)  # The first step's learning rate is 0.

    kernel.edit("settings", "TIME_LIMIT_MINUTES = 1e-6", "TIME_LIMIT_MINUTES = 60.0")
    kernel.run_all(until="evaluate")
    assert (trained := kernel.value(OUTPUTS)) != near(outputs)
    assert kernel.value("model.peft_config['default'].r") == 3
    assert "<|im_start|>" in kernel.value("tokenizer.chat_template")
    if method == "sft":
        assert report()["before"]["loss"] == pytest.approx(loss, rel=1e-4)
    elif method != "reward":
        kernel.execute("model.set_adapter('ref')")
        assert kernel.value(OUTPUTS) == near(outputs)
    if method == "dpo":
        assert report()["history"][0]["loss"] == pytest.approx(0.6931, abs=1e-4)
    kernel.use()
    assert kernel.value(OUTPUTS) == near(trained)


@pytest.mark.parametrize(
    ("start", "method"), [("pissa", "sft"), pytest.param("olora", "dpo", marks=pytest.mark.long)]
)
def test_a_start_that_rewrites_the_base_is_resumed_saved_and_merged(notebook, kernel, report, start, method):
    changes = {"method": method, "lora.init_lora_weights": start, "lora.r": 4, "quantization.mode": "none"}
    changes |= {"training.time_limit_minutes": 60, "training.keep_best": True, "output.merge": True}
    shown = one_step_then_the_rest(kernel, notebook(changes, rows=METHODS[method][0](30)))
    before, after = report()["before"], report()["after"]
    assert after["loss"] < before["loss"]
    assert "clearly worse" not in shown
    assert kernel.value("model.peft_config['default'].r") == 8
    measured = "task.measure(%s, before).loss" if method == "dpo" else "task.measure(%s).loss"
    assert kernel.value(measured % "model") == pytest.approx(after["loss"], rel=1e-3)
    kernel.execute("whole = AutoModelForCausalLM.from_pretrained(merged, dtype=dtype)")
    assert kernel.value(measured % "whole") == pytest.approx(
        after["loss"], abs=(before["loss"] - after["loss"]) / 10
    )

    assert "finished already" in kernel.run_all(until="evaluate")
    assert report()["after"]["loss"] == pytest.approx(after["loss"], rel=1e-3)


def test_training_goes_on_from_a_zip_that_is_uploaded_to_the_runtime(
    supervised, notebook, kernel, report, tmp_path
):
    folder, _, loss = supervised
    path = notebook({"model.adapter": "adapter (1).zip"}, family="llama3_2")
    with pytest.raises(CellError, match=r"no file .*adapter \(1\).zip. Upload it"):
        kernel.run_all(path)
    content = Path(shutil.make_archive(str(tmp_path / "made"), "zip", folder.parent, "adapter")).read_bytes()
    (tmp_path / "adapter (1).zip").write_bytes(content[: len(content) // 2])
    with pytest.raises(CellError, match="cut short"):
        kernel.run_all()
    (tmp_path / "adapter (1).zip").write_bytes(content)
    kernel.run_all()
    assert report()["before"]["loss"] == pytest.approx(loss, rel=1e-4)
    assert "finished already" in kernel.run_all(until="train")

    kernel.edit("settings", "adapter (1).zip", "out/adapter.zip")
    with pytest.raises(CellError, match="Set another OUTPUT_DIR"):
        kernel.run_all()
    # The form takes the tokenizer from the zip too: the model's own template is not ChatML.
    again = {"model.adapter": str(tmp_path / "out/adapter.zip"), "output.output_dir": "next"}
    plan = check(Recipe.load(path).override(again))
    assert not plan.errors
    assert "<|im_start|>" in plan.data.encoder.tokenizer.chat_template
