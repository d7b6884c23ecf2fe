"""Validation rows lengthen a run, and a last pass learns the rows that were held back."""

import pytest

from tests.notebook.test_resume import assert_same
from tests.support.kernel import CellError
from tests.support.samples import pairs, sorted_things, write_rows

pytestmark = pytest.mark.model

OPEN_END = {"training.max_steps": -1, "quantization.mode": "none", "training.eval_strategy": "no"}
BREAK_AT_STEP = """
class Break(Bookkeeping):
    def on_step_begin(self, args, state, control, **_):
        if state.global_step == break_at:
            raise KeyboardInterrupt

callbacks = [Break(), """
SAVED_LOSS = """
from lora_kit.evaluate.losses import measure_loss

saved_loss = measure_loss(model.eval(), task.eval_data).loss
"""


def test_a_run_that_still_improves_goes_on_and_resumes_to_the_same_end(notebook, kernel, adapter, report):
    changes = {
        "training.save_steps": 7,
        "training.packing": False,
        "training.per_device_train_batch_size": 32,
    }
    kernel.load(notebook(OPEN_END | changes, rows=sorted_things(200)))
    kernel.edit("train", "callbacks = [", BREAK_AT_STEP.lstrip())
    kernel.execute("break_at = None")
    assert "validation rows still improve" in kernel.run_all(until="evaluate")
    whole, planned = report(), kernel.value("callbacks[-1].planned")
    assert whole["added_steps"] > 0
    assert whole["steps"] >= planned + whole["added_steps"]
    assert kernel.value("[len(validation), len(trainer.train_dataset), len(task.eval_data)]") == [18, 162, 20]
    assert kernel.value("trainer.state.global_step") == whole["steps"]

    kernel.edit("settings", '"out"', '"broken"')
    kernel.execute(f"break_at = {planned // 2 + whole['added_steps'] - 1}")
    with pytest.raises(CellError, match="KeyboardInterrupt"):
        kernel.run_all(until="train")
    kernel.execute("break_at = None")
    kernel.run_all(until="evaluate")
    assert report("broken")["resumed_from_step"] > planned // 2
    assert report("broken")["steps"] == whole["steps"]
    assert_same(adapter("broken"), adapter())


@pytest.mark.parametrize("packing", [False, True])
def test_the_saved_adapter_has_learned_the_held_out_rows_and_the_measured_one_never(
    notebook, kernel, adapter, report, tmp_path, packing
):
    facts = [
        {"prompt": f"Code of {n}?", "response": f"{n * 7919 % 1000}, said {n * 31 % 17}"} for n in range(40)
    ]
    changes = {"training.num_train_epochs": 12, "training.packing": packing, "output.merge": packing}
    shown = kernel.run_all(notebook(OPEN_END | changes, rows=facts))
    first, weights = report(), adapter()
    assert first["measured_model"] == "before_last_pass"
    assert "before the last pass" in shown
    assert "before the last pass" in (tmp_path / "out/README.md").read_text()
    kernel.execute(SAVED_LOSS)
    assert kernel.value("saved_loss") < first["after"]["loss"] - 0.02
    if packing:  # The merged model is set beside the saved adapter.
        assert kernel.value("run.saved_outcome.loss") == pytest.approx(kernel.value("saved_loss"), rel=1e-3)
        return

    kernel.run("evaluate")  # With the saved adapter loaded, which must stay as it is.
    assert report()["after"] == pytest.approx(first["after"])
    assert kernel.value("measure_loss(model, task.eval_data).loss") == pytest.approx(
        kernel.value("saved_loss")
    )
    assert "finished already" in kernel.run_all(until="evaluate")
    assert report()["after"] == pytest.approx(first["after"])
    (tmp_path / "out/measured.safetensors").unlink()
    assert "it cannot be measured" in kernel.run_all(until="evaluate")
    assert report()["after"] == pytest.approx(first["after"])
    assert_same(adapter(), weights)

    further = {"model.adapter": str(tmp_path / "out/adapter"), "output.output_dir": "further"}
    kernel.run_all(notebook(further, rows=facts), until="evaluate")
    assert report("further")["verdict"]["cause"] == "held_out_rows_were_learned"


def test_evaluation_data_is_never_learned(notebook, kernel, report, tmp_path):
    evaluation = write_rows(tmp_path / "test.jsonl", pairs(40)[30:])
    changes = {"data.eval_source": evaluation, "training.extra_minutes": 1e-9}
    assert "last pass learns" not in kernel.run_all(notebook(OPEN_END | changes))
    assert (report()["measured_model"], report()["added_steps"]) == ("saved", 0)
    kernel.execute(SAVED_LOSS)
    assert kernel.value("saved_loss") == pytest.approx(report()["after"]["loss"], rel=1e-4)
