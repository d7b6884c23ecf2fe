"""An edit is trained as asked, or the notebook names the cell to run again. It is never ignored."""

import json
import re

import pytest

from tests.support.kernel import CellError, Kernel
from tests.support.samples import ROOT

pytestmark = pytest.mark.model

INTERRUPT = """
import transformers
plain_step = transformers.DefaultFlowCallback.on_step_begin
def interrupt(self, args, state, control, **_):
    if state.global_step == 2:
        transformers.DefaultFlowCallback.on_step_begin = plain_step
        raise KeyboardInterrupt
transformers.DefaultFlowCallback.on_step_begin = interrupt
"""


def differ(first, second):
    return any((first[name] != second[name]).any() for name in first)


def test_an_argument_added_to_the_trainers_config_is_trained(notebook, kernel, adapter, tmp_path):
    kernel.run_all(notebook())
    first = adapter()
    kernel.edit("train", "output_dir=str(folder),", "output_dir=str(folder), weight_decay=0.5,")
    assert "finished already" not in kernel.run_all()
    assert differ(adapter(), first)
    assert '"weight_decay": 0.5' in (tmp_path / "out/README.md").read_text()
    [earlier] = (tmp_path / "out/earlier").iterdir()
    assert not differ(adapter(earlier), first)


def test_an_edit_of_the_library_is_kept_used_and_starts_a_new_run(notebook, kernel, tmp_path):
    kernel.run_all(notebook(), until="train")
    [file] = tmp_path.glob("lora-kit-*/lora_kit/train/callbacks.py")
    file.write_text(file.read_text() + "\nprint('edited by me')\n")
    shown = kernel.run_all(until="evaluate")
    assert "edited by me" in shown and "Using your edits" in shown and "this is a new run" in shown

    # An export and a metric that the form did not choose, as the manual shows them.
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/lora-kit.md").read_text("utf-8"), re.S):
        kernel.execute(code)
    assert list((tmp_path / "out/merged").glob("*.safetensors"))
    assert kernel.value("METRICS[-1].compute(after)") == 3


def test_a_rank_changed_in_the_lora_config_is_trained(notebook, kernel, adapter, tmp_path):
    kernel.run_all(notebook())
    kernel.edit("train", "**LORA", '**LORA | {"r": 4}')
    kernel.run_all()
    assert {weight.shape[0] for name, weight in adapter().items() if "lora_A" in name} == {4}
    assert '"r": 4' in (tmp_path / "out/README.md").read_text()


def test_an_edit_of_the_loading_code_starts_a_new_run(notebook, kernel, adapter):
    kernel.run_all(notebook(), until="train")
    first = adapter()
    kernel.edit("model", "**QUANTIZATION", '**QUANTIZATION | {"bnb_4bit_quant_type": "fp4"}')
    kernel.run("model")
    kernel.run("train")
    assert differ(adapter(), first)


@pytest.mark.parametrize(
    ("old", "new", "section"),
    [
        ('"nf4"', '"fp4"', "Model"),
        ('PRECISION = "auto"', 'PRECISION = "bfloat16"', "Check first"),
        ('SYSTEM_PROMPT = ""', 'SYSTEM_PROMPT = "Be brief."', "Data"),
        ('OUTPUT_DIR = "out"', 'OUTPUT_DIR = "other"', "Check first"),
        ('TRAIN_ON = "assistant"', 'TRAIN_ON = "everything"', "Tokens"),
    ],
)
def test_training_after_a_setting_changed_names_the_cell(notebook, kernel, tmp_path, old, new, section):
    kernel.run_all(notebook(), until="model")
    kernel.edit("settings", old, new)
    kernel.run("settings")
    names = list(kernel.cells)
    with pytest.raises(CellError, match=f"Run the cell under “{section}” again"):
        for name in names[names.index("model") + 1 :]:
            kernel.run(name)
    assert not list(tmp_path.glob("*/adapter"))


def test_the_adapter_never_holds_a_prompt_that_was_not_trained(notebook, kernel, tmp_path):
    kernel.run_all(notebook())
    kernel.edit("settings", 'SYSTEM_PROMPT = ""', 'SYSTEM_PROMPT = "Be brief."')
    kernel.run("settings")
    with pytest.raises(CellError, match="Run the cell under “Data” again"):
        kernel.run("save")
    assert "Be brief." not in (tmp_path / "out/adapter/predictor_config.json").read_text()
    kernel.run_all()
    assert "Be brief." in (tmp_path / "out/adapter/predictor_config.json").read_text()


def test_the_hub_and_trackio_follow_a_new_output_folder(notebook, hub, hub_environment, tmp_path):
    path = notebook({"output.output_dir": "one", "output.push_to_hub": True, "output.report_to": ["trackio"]})
    # A kernel of its own, since trackers stay.
    with Kernel(tmp_path, hub_environment | {"HF_TOKEN": "hf_ada", "PIP_NO_DEPS": "1"}) as kernel:
        kernel.run_all(path, until="save")
        first = hub.files("ada/one")["adapter_model.safetensors"]
        kernel.edit("settings", 'OUTPUT_DIR = "one"', 'OUTPUT_DIR = "two"')
        kernel.edit("settings", "r=16", "r=4")
        kernel.run_all(until="save")
    assert hub.files("ada/one")["adapter_model.safetensors"] == first
    second = (tmp_path / "two/adapter/adapter_model.safetensors").read_bytes()
    assert hub.files("ada/two")["adapter_model.safetensors"] == second
    assert list((tmp_path / "two/trackio").rglob("*.db"))


def test_an_interrupted_second_run_is_not_reported_as_the_first(notebook, kernel, report, tmp_path):
    kernel.run_all(notebook())
    kernel.edit("settings", "max_steps=4", "max_steps=6")
    kernel.execute(INTERRUPT)
    with pytest.raises(CellError, match="KeyboardInterrupt"):
        kernel.run_all()
    for name in ("evaluate", "save", "load"):
        with pytest.raises(CellError, match="Run the cell under “Train” again"):
            kernel.run(name)
    assert not (tmp_path / "out/report.json").exists()
    [earlier] = (tmp_path / "out/earlier").glob("*/report.json")
    assert json.loads(earlier.read_text())["steps"] == 4
    kernel.run("train")
    kernel.run("evaluate")
    assert (report()["steps"], report()["finished"]) == (6, True)


def test_a_metric_of_ones_own_reaches_the_report_and_the_card(notebook, kernel, report, tmp_path):
    kernel.load(notebook())
    own = 'kit.Metric("samples", "Answers read", lambda outcome: len(outcome.samples), True, "d")'
    kernel.edit("measure", "*task.metrics]", f"*task.metrics, {own}]")
    assert "Answers read" in kernel.run_all()
    assert report()["after"]["samples"] == 3
    assert "| Answers read | 3 | 3 |" in (tmp_path / "out/README.md").read_text()


def test_an_edit_inside_a_callback_of_ones_own_starts_a_new_run(notebook, kernel, report):
    kernel.load(notebook())
    kernel.cells["measure"] += (
        "\nfrom transformers import TrainerCallback\nclass StopSoon(TrainerCallback):\n"
        "    def on_step_end(self, args, state, control, **_):\n"
        "        control.should_training_stop |= any(state.global_step == last for last in {3, 9})\n"
    )
    kernel.edit("train", "callbacks = [", "callbacks = [StopSoon(),")
    kernel.run_all(until="evaluate")
    assert "finished already" in kernel.run_all(until="evaluate")
    assert report()["steps"] == 3
    kernel.edit("measure", "{3, 9}", "{1, 9}")
    kernel.run_all(until="evaluate")
    assert report()["steps"] == 1
