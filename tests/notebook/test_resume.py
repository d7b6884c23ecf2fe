"""Run all again: after a crash, after the end, after an edit, and on a fresh runtime."""

import shutil
import time
import zipfile

import pytest
import torch

from tests.support.hosted import StandInPlatform
from tests.support.kernel import CellError, Kernel
from tests.support.samples import chat, pairs

pytestmark = pytest.mark.model

# Holds training at a step, so that the kernel can be killed at a known point.
HANG_AT_STEP = """
import time, transformers
def _hang(self, args, state, control, **_):
    if state.global_step == {step}:
        open("hanging", "w").close()
        time.sleep(600)
transformers.DefaultFlowCallback.on_step_begin = _hang
"""


def assert_same(first, second):
    assert first.keys() == second.keys()
    for name in first:
        torch.testing.assert_close(first[name], second[name], atol=1e-6, rtol=1e-4)


def test_a_killed_run_ends_as_an_unbroken_one(notebook, kernel, hub_environment, adapter, report, tmp_path):
    changes = {"training.max_steps": 20, "training.save_steps": 3, "lora.lora_dropout": 0.1}
    path = notebook(changes | {"training.packing": False})  # 7 steps an epoch.
    kernel.run_all(path)
    with Kernel(tmp_path / "broken", hub_environment) as doomed:
        doomed.execute(HANG_AT_STEP.format(step=13))
        doomed.run_all(path, until="measure")
        doomed.client.execute(doomed.cells["train"])
        deadline = time.monotonic() + 300
        while not (doomed.folder / "hanging").exists() and time.monotonic() < deadline:
            time.sleep(0.1)
    newest = tmp_path / "broken/out/checkpoint-12/optimizer.pt"
    newest.write_bytes(newest.read_bytes()[:1000])

    kernel.execute("%reset -f\n__import__('os').chdir('broken')")
    assert "Passed over checkpoint-12" in kernel.run_all(path)
    resumed, unbroken = report("broken/out"), report()
    assert resumed["resumed_from_step"] == 9
    assert_same(adapter("broken/out"), adapter())
    assert resumed["before"] == unbroken["before"]
    assert resumed["history"] == [pytest.approx(entry, rel=1e-4) for entry in unbroken["history"]]
    assert sorted(p.name for p in (tmp_path / "broken/out").glob("checkpoint-*")) == [
        "checkpoint-18",
        "checkpoint-20",
    ]


def test_a_finished_run_is_kept_and_an_edit_starts_afresh(notebook, kernel, adapter, report, tmp_path):
    kernel.run_all(notebook())
    first, first_report = adapter(), report()
    twice = "".join(kernel.run(cell) for cell in kernel.cells if cell != "install" for _ in range(2))
    assert "finished already" in twice
    assert_same(adapter(), first)
    assert report()["after"] == pytest.approx(first_report["after"])
    assert report()["train_seconds"] == first_report["train_seconds"]

    kernel.edit("settings", "r=16", "r=4")
    assert "this is a new run" in kernel.run_all()
    assert {weight.shape[0] for name, weight in adapter().items() if "lora_A" in name} == {4}
    assert report()["resumed_from_step"] is None
    [earlier] = (tmp_path / "out/earlier").iterdir()
    assert_same(adapter(earlier), first)

    kernel.edit("settings", "r=4", "r=16")
    assert "finished already" in kernel.run_all()
    kernel.edit("settings", 'SYSTEM_PROMPT = ""', 'SYSTEM_PROMPT = "Be brief."')
    assert "this is a new run" in kernel.run_all(until="train")


def test_a_time_budget_stops_and_the_next_run_goes_on(notebook, kernel, adapter, report):
    kernel.run_all(notebook({"output.output_dir": "whole"}))
    assert "time budget ended at step 1" in kernel.run_all(notebook({"training.time_limit_minutes": 1e-6}))
    assert (report()["steps"], report()["finished"]) == (1, False)
    kernel.edit("settings", "1e-06", "60")
    kernel.run_all()
    assert (report()["steps"], report()["resumed_from_step"], report()["finished"]) == (4, 1, True)
    assert_same(adapter(), adapter("whole"))


# Once `room` training batches have passed, one of over two rows runs out of memory.
CRAMPED_LATER = """
room = {room}
class Cramped(Bookkeeping):
    def on_train_begin(self, args, state, control, model, **_):
        model.get_input_embeddings().register_forward_pre_hook(self.check)

    def check(self, layer, inputs):
        global room
        if layer.training and torch.is_grad_enabled():
            room -= 1
            if room < 0 and trainer.args.per_device_train_batch_size > 2:
                raise torch.OutOfMemoryError
"""


def test_out_of_memory_in_mid_run_steps_down_and_is_remembered(notebook, kernel, adapter, report):
    changes = {"training.per_device_train_batch_size": 4, "training.gradient_accumulation_steps": 2}
    changes |= {"training.packing": False, "training.save_steps": 2, "quantization.mode": "none"}
    kernel.run_all(notebook(changes | {"output.output_dir": "whole"}), until="evaluate")

    def run_cramped(folder, room, **more):
        kernel.load(notebook(changes | {"output.output_dir": folder} | more))
        kernel.cells["measure"] += CRAMPED_LATER.format(room=room)
        kernel.edit("train", "callbacks = [", "callbacks = [Cramped(), ")
        return kernel.run_all(until="evaluate")

    assert "now batch 2 with 4 accumulation steps" in run_cramped("late", room=6)  # In the fourth step.
    assert (report("late")["resumed_from_step"], report("late")["steps"]) == (2, 4)

    run_cramped("early", room=1, **{"training.time_limit_minutes": 1e-6})
    assert (report("early")["resumed_from_step"], report("early")["steps"]) == (None, 1)
    run_cramped("early", room=1000)  # Only what was remembered can lower the batch.
    assert (report("early")["resumed_from_step"], kernel.value("config.per_device_train_batch_size")) == (
        1,
        2,
    )

    for folder in ("late", "early"):
        torch.testing.assert_close(adapter(folder), adapter("whole"), atol=1e-4, rtol=1e-2)
        assert report(folder)["history"] == [
            pytest.approx(each, rel=1e-3) for each in report("whole")["history"]
        ]


def test_the_progress_bar_survives_a_stop_after_two_steps(notebook, kernel, report):
    kernel.load(notebook({"training.time_limit_minutes": 60}))
    kernel.cells["measure"] += (
        "\ndef late_at_two(self, args, state, control, plain=kit.TimeLimit.on_step_end, **_):\n"
        "    self.minutes = 0 if state.global_step == 2 else 60\n"
        "    plain(self, args, state, control)\n"
        "kit.TimeLimit.on_step_end = late_at_two"
    )
    assert "<progress" in kernel.run_all(until="evaluate")
    assert (report()["steps"], report()["finished"]) == (2, False)


def test_checkpoints_follow_the_clock(notebook, kernel, tmp_path):
    kernel.load(notebook())
    kernel.edit("settings", "SAVE_EVERY_MINUTES = 8", "SAVE_EVERY_MINUTES = 1e-9")
    kernel.run_all(until="train")
    assert sorted(path.name for path in (tmp_path / "out").glob("checkpoint-*")) == [
        "checkpoint-3",
        "checkpoint-4",
    ]


def test_early_stopping_keeps_the_best(notebook, kernel, report, tmp_path):
    from tests.support.samples import write_rows

    # What is trained contradicts what is measured, so the held-out loss soon rises.
    contrary = write_rows(tmp_path / "eval.jsonl", [chat(f"Colour {n}?", "Zebra, 42") for n in range(4)])
    changes = {"training.keep_best": True, "training.early_stopping_patience": 2, "training.max_steps": 60}
    shown = kernel.run_all(
        notebook(changes | {"data.eval_source": contrary, "optimizer.learning_rate": 0.02})
    )
    losses = [entry["eval_loss"] for entry in report()["history"] if "eval_loss" in entry]
    assert report()["steps"] < 60
    assert losses.index(min(losses)) == len(losses) - 3
    assert report()["after"]["loss"] == pytest.approx(min(losses), rel=0.005)
    assert report()["after"]["loss"] < losses[-1]
    assert "Stopping early" in shown


def test_a_loss_that_is_not_finite_stops_the_run(notebook, kernel, tmp_path):
    kernel.load(notebook({"training.max_steps": 30, "training.max_grad_norm": 0}))
    kernel.edit("settings", "learning_rate=0.005", "learning_rate=1e30")
    with pytest.raises(CellError, match=r"The loss is nan at step \d.*learning rate of 1e\+30 is too high"):
        kernel.run_all()
    assert not (tmp_path / "out/adapter").exists()


def test_push_and_resume_through_the_hub(notebook, kernel, hub, tiny, adapter, report, tmp_path):
    hub.add_model("test/base", tiny("qwen3"))
    changes = {"model.id": "test/base", "output.push_to_hub": True, "output.hub_model_id": "colours"}
    path = notebook(changes | {"output.storage": "hub", "training.time_limit_minutes": 1e-6})
    with pytest.raises(CellError, match="No token was found"):
        kernel.run_all(path)
    assert not [
        request for request in hub.requests if "test/base" in str(request) and "safetensors" in str(request)
    ]
    kernel.execute("import os; os.environ['HF_TOKEN'] = 'hf_ada'")
    try:
        kernel.run_all(path, until="train")
        shutil.rmtree(tmp_path / "out")  # A fresh runtime.
        kernel.edit("settings", "1e-06", "60")
        kernel.run_all()
        assert (report()["resumed_from_step"], report()["steps"]) == (1, 4)
        pushed, card = hub.files("ada/colours"), (tmp_path / "out/README.md").read_text()
        assert (
            pushed["adapter_model.safetensors"]
            == (tmp_path / "out/adapter/adapter_model.safetensors").read_bytes()
        )
        assert hub.repo("ada/colours").private
        assert hub.repo("ada/colours-checkpoints").private
        uploaded = [*pushed.values(), *hub.files("ada/colours-checkpoints").values()]
        assert not any(row["prompt"].encode() in content for row in pairs(30) for content in uploaded)
        assert pushed["README.md"].decode() == card
        assert "base_model: test/base\n" in card
        assert "license: apache-2.0\n" in card
        assert f"{report()['after']['loss']:.3f}" in card

        answers = kernel.value("answer(['Colour 1?', 'Hi'], details=True)")
        kernel.edit("settings", "r=16", "r=4")
        kernel.run_all(until="train")
        kept = [name for name in hub.files("ada/colours-checkpoints") if name.startswith("earlier/")]
        assert any(name.endswith("checkpoint-4/adapter_model.safetensors") for name in kept)

        assert "lora_kit/__init__.pyi" in pushed
        assert kernel.value("kit.load('ada/colours')(['Colour 1?', 'Hi'], details=True)") == answers
    finally:
        kernel.execute("__import__('os').environ['HF_TOKEN'] = ''")


def test_a_second_project_leaves_the_first_on_the_hub(notebook, kernel, hub, tmp_path):
    changes = {"output.push_to_hub": True, "output.storage": "hub", "output.output_dir": "usual"}
    changes |= {"training.max_steps": 1}
    kernel.execute("__import__('os').environ['HF_TOKEN'] = 'hf_ada'")
    try:
        kernel.run_all(notebook(changes), until="save")
        first = hub.files("ada/usual"), hub.files("ada/usual-checkpoints")
        shutil.rmtree(tmp_path / "usual")  # A fresh runtime.
        kernel.run_all(notebook(changes, rows=pairs(24)), until="save")
    finally:
        kernel.execute("__import__('os').environ['HF_TOKEN'] = ''")
    assert (hub.files("ada/usual"), hub.files("ada/usual-checkpoints")) == first
    weights = (tmp_path / "usual/adapter/adapter_model.safetensors").read_bytes()
    assert hub.files("ada/usual-2")["adapter_model.safetensors"] == weights
    assert hub.files("ada/usual-checkpoints-2")["checkpoint-1/adapter_model.safetensors"] == weights
    assert "hf download ada/usual-2 " in hub.files("ada/usual-2")["README.md"].decode()


def test_colab_with_drive_a_gated_model_and_a_public_push(notebook, hub, hub_environment, tiny, tmp_path):
    hub.add_model("test/gated", tiny("qwen3"), gated=True)
    hub.add_user("bo", "hf_bo", approved=["test/gated"])
    colab = StandInPlatform(tmp_path / "colab", "colab", secrets={"HF_TOKEN": "hf_bo"})
    changes = {"output.storage": "drive", "output.push_to_hub": True, "output.hub_private_repo": False}
    path = notebook({"model.id": "test/gated", **changes})
    with Kernel(tmp_path / "runtime", hub_environment | colab.environment()) as kernel:
        with pytest.raises(CellError, match="Change runtime type"):
            kernel.run_all(path)
        assert (list(kernel.cells)[1], colab.calls) == ("drive", ["mount"])
        kernel.accept_cpu()
        kernel.run_all()
        assert colab.calls == ["mount"] * 3 + ["secret HF_TOKEN", "download results.zip", "flush"]
        assert not (colab.my_drive / "out/.lease").exists()
        with zipfile.ZipFile(colab.downloaded) as archive:
            weights = "adapter/adapter_model.safetensors"
            assert archive.read(weights) == (colab.my_drive / "out" / weights).read_bytes()
            assert {"report.json", "README.md", "predictions.csv"} <= set(archive.namelist())

        kernel.run("save")  # It takes Drive and the folder again.
        (colab.my_drive / "out/.lease").write_text("another runtime")
        with pytest.raises(CellError, match="lost its claim"):
            kernel.run("save")
    assert not hub.repo("bo/out").private


def test_kaggle_stops_without_a_gpu_and_finds_its_secret(notebook, hub, hub_environment, tmp_path):
    kaggle = StandInPlatform(tmp_path / "kaggle", "kaggle", secrets={"HF_TOKEN": "hf_ada"})
    path = notebook({"output.push_to_hub": True, "output.hub_model_id": "from-kaggle"})
    with Kernel(
        tmp_path / "runtime", hub_environment | kaggle.environment() | {"CUDA_VISIBLE_DEVICES": "0,1"}
    ) as kernel:
        with pytest.raises(CellError, match="Settings > Accelerator"):
            kernel.run_all(path)
        kernel.accept_cpu()
        kernel.run("checks")
        assert hub.repo("ada/from-kaggle").private
        environment = kernel.value("dict(__import__('os').environ)")
        assert environment["CUDA_VISIBLE_DEVICES"] == "0"
        assert environment["PYTORCH_CUDA_ALLOC_CONF"] == "expandable_segments:True"
