"""Scripts, bundles and Kaggle's notebook, as real processes that talk by gloo over loopback."""

import json
import os
import re
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import psutil
import pytest
import torch

from notebook_builder import Recipe, build_bundle
from tests.support.hosted import StandInPlatform
from tests.support.kernel import CellError, Kernel
from tests.support.samples import pairs, preferences, sums

pytestmark = pytest.mark.model

TOLERANCE = 1e-3  # Of the adapter's own size, as docs/contributing/evidence.md states.
BATCH, ACCUMULATION = "training.per_device_train_batch_size", "training.gradient_accumulation_steps"
# 40 rows leave 36 to train on: nine whole steps of 4, so these cross into a second epoch.
ALONE = {
    "hardware.gpu": "cpu",
    "training.max_steps": 12,
    "training.packing": False,
    BATCH: 2,
    ACCUMULATION: 2,
}
TOGETHER = ALONE | {"hardware.num_gpus": 2, ACCUMULATION: 1}
NOTE_ROWS = """
    import os
    def note(model, _, batch):
        if model.training and torch.is_grad_enabled():
            rows = [ids[mask > 0].tolist() for ids, mask in zip(batch["input_ids"], batch["attention_mask"])]
            print(json.dumps(rows), file=open(f"rows-{os.environ['RANK']}", "a"))
    model.register_forward_pre_hook(note, with_kwargs=True)
"""
AT_A_STEP = """
    import os
    from transformers import TrainerCallback
    class Mishap(TrainerCallback):
        def on_step_begin(self, args, state, *_, **__):
            if state.global_step == {step} and os.environ["RANK"] == "1" and not Path("happened").exists():
                Path("happened").touch()
                {action}
    trainer.add_callback(Mishap())
"""
NOTE_SHARES = """
    split = [weight for weight in model.parameters() if hasattr(weight, "to_local")]
    share = sum(weight.to_local().numel() for weight in split) / sum(weight.numel() for weight in split)
    print(f"Holds {share:.0%} of {len(split)} weights.")
"""
TRAINS = "    for attempt in kit.training_attempts("


@pytest.fixture
def bundle(short_run, tmp_path):
    """Unpacks a bundle, with code put before the training. Returns the commands of its README."""

    def unpack(changes, watch="", **more):
        with zipfile.ZipFile(
            build_bundle(short_run(changes, **more)).save(tmp_path / "bundle.zip")[0]
        ) as packed:
            packed.extractall(tmp_path / "job")
        script = tmp_path / "job/train.py"
        assert Recipe.load(script) == short_run(changes, **more)
        [rows] = tmp_path.glob("job/*.gz")
        assert Recipe.load(tmp_path / "job/recipe.yaml") == Recipe.load(script).override(
            {"data.source": rows.name}
        )
        assert script.read_text().count("\n" + TRAINS) == 1
        script.write_text(script.read_text().replace("\n" + TRAINS, "\n" + watch + TRAINS))
        return re.findall(r"(?m)^    (accelerate launch .*)", (tmp_path / "job/README.md").read_text())

    return unpack


@pytest.fixture
def start(hub_environment, tmp_path):
    started = []

    def run(command, **variables):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | hub_environment | {"PATH": path, "GLOO_SOCKET_IFNAME": "lo"} | variables
        log = tmp_path / f"log-{len(started)}"
        with log.open("w") as output:
            process = psutil.Popen(
                ["sh", "-c", command],
                cwd=tmp_path / "job",
                env=environment,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        started.append(process)

        def finish(fails=False):
            assert bool(process.wait(900)) == fails, log.read_text()[-6000:]
            return log.read_text()

        return finish

    yield run
    for process in started:
        for part in [*process.children(recursive=True), process] if process.is_running() else []:
            part.kill()


def distance(ours, theirs):
    """Between what two adapters learned, as a share of it."""
    assert ours.keys() == theirs.keys()
    first, second = (
        torch.cat([side[name].flatten() for name in sorted(side) if "lora_B" in name])
        for side in (ours, theirs)
    )
    return float((first - second).norm() / second.norm())


def rows_seen(tmp_path, steps):
    lines = [(tmp_path / f"job/rows-{rank}").read_text().splitlines()[:steps] for rank in "01"]
    return [{tuple(row) for line in own for row in json.loads(line)} for own in lines]


def two_nodes(command, start):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        command = command.replace("29500", str(free.getsockname()[1]))
    return [start(command, MACHINE=machine, MAIN_ADDRESS="127.0.0.1") for machine in "01"]


def test_two_processes_share_the_rows_survive_a_kill_and_match_one(
    notebook, kernel, bundle, start, adapter, report, tmp_path
):
    kernel.run_all(notebook(ALONE, rows=pairs(40)), until="evaluate")
    kill = AT_A_STEP.format(step=10, action="os.kill(os.getpid(), 9)")
    command, _ = bundle(
        TOGETHER | {"training.save_steps": 4, "output.merge": True}, NOTE_ROWS + kill, rows=pairs(40)
    )
    start(command)(fails=True)
    first, second = rows_seen(tmp_path, 9)
    assert len(first) == len(second) == 18 and not first & second

    shown = start(command)()
    assert shown.count("Continuing from step 8") == shown.count("with the adapter\nexact_match") == 1
    assert distance(adapter("job/out"), adapter()) < TOLERANCE
    ours, theirs = report("job/out"), report()
    assert ours["history"] == [pytest.approx(entry, rel=TOLERANCE) for entry in theirs["history"]]
    tokens = [round(side["tokens_per_second"] * side["train_seconds"]) for side in (ours, theirs)]
    assert tokens[0] == tokens[1]


def test_two_launchers_join_as_two_nodes_and_match_one_on_dpo(
    notebook, kernel, bundle, start, adapter, report, tmp_path
):
    dpo, rows = {"method": "dpo", "optimizer.learning_rate": 1e-3}, preferences(40)
    kernel.run_all(notebook(ALONE | dpo, rows=rows), until="evaluate")
    nodes = {"hardware.num_gpus": 1, "hardware.num_nodes": 2}
    _, command = bundle(TOGETHER | dpo | nodes, NOTE_ROWS, rows=rows)
    first, second = (finish() for finish in two_nodes(command, start))
    assert "2 processes have met" in first and "Saved" in first and "Saved" not in second
    first, second = rows_seen(tmp_path, 9)
    assert len(first) == len(second) == 36 and not first & second
    assert distance(adapter("job/out"), adapter()) < TOLERANCE
    assert report("job/out")["after"]["loss"] == pytest.approx(report()["after"]["loss"], rel=TOLERANCE)


def test_kaggle_trains_on_two_and_names_a_failure(notebook, hub, hub_environment, report, tmp_path):
    kaggle = StandInPlatform(tmp_path / "kaggle", "kaggle", secrets={"HF_TOKEN": "hf_ada"})
    changes = {"hardware.gpu": "2xT4", "output.push_to_hub": True, "output.storage": "hub"}
    changes |= {"training.max_steps": -1, "training.extra_minutes": 0.02}  # With validation and a last pass.
    path = notebook(changes | {"output.hub_model_id": "two-cards"})
    assert json.loads(path.read_text())["metadata"]["kaggle"]["accelerator"] == "nvidiaTeslaT4"
    environment = hub_environment | kaggle.environment() | {"PIP_NO_DEPS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    with Kernel(tmp_path, environment) as kernel:
        kernel.load(path)
        kernel.accept_cpu()
        kernel.edit("train", TRAINS, AT_A_STEP.format(step=2, action="raise OSError('disk full')") + TRAINS)
        with pytest.raises(CellError, match="Process 1: OSError: disk full"):
            kernel.run_all()
        shown = kernel.run_all()
    assert "2 processes have met" in shown
    assert report()["after"]["loss"] < report()["before"]["loss"]
    assert "adapter_model.safetensors" in hub.files("ada/two-cards")
    assert f"checkpoint-{report()['steps']}/rng_state_1.pth" in hub.files("ada/two-cards-checkpoints")
    assert report()["ended_by"] in ("plateau", "budget")
    assert report()["measured_model"] == "before_last_pass"
    assert "secret HF_TOKEN" in kaggle.calls


@pytest.mark.parametrize(
    ("changes", "family"),
    [
        ({"training.activation_checkpointing": True}, "qwen3"),
        *(
            pytest.param(changes, family, marks=pytest.mark.long)
            for changes, family in [
                ({"method": "dpo"}, "llama3_1"),
                ({"method": "reward", "quantization.mode": "none"}, "qwen3"),
                ({"lora.modules_to_save": ["norm"], "training.keep_best": True}, "gemma3_vision"),
                ({}, "qwen3_moe"),
            ]
        ),
    ],
)
def test_fsdp_splits_the_layers_and_matches_one_process(
    notebook, kernel, bundle, start, adapter, changes, family
):
    more = {"rows": preferences(40) if "method" in changes else pairs(40), "family": family}
    # FSDP shares no prefixes, and rows that share them come in another order.
    changes = changes | {"optimizer.learning_rate": 1e-3, "training.speedups": ["fused_norm", "lean_adapter"]}
    kernel.run_all(notebook(ALONE | changes, **more), until="train")
    command, _ = bundle(TOGETHER | changes | {"hardware.strategy": "fsdp"}, NOTE_SHARES, **more)
    assert "Holds 50% of" in start(command)()
    assert distance(adapter("job/out"), adapter()) < TOLERANCE


def test_a_script_planned_for_two_keeps_its_step_when_started_alone(notebook, kernel, bundle, start, adapter):
    kernel.run_all(notebook(ALONE, rows=pairs(40)), until="train")
    bundle(TOGETHER, rows=pairs(40))
    assert "still 4 rows a step" in start("python train.py")()
    assert distance(adapter("job/out"), adapter()) < TOLERANCE


@pytest.mark.long
def test_a_failure_on_one_node_ends_both(bundle, start):
    fail = AT_A_STEP.format(step=2, action="raise OSError('disk full')")
    _, command = bundle(TOGETHER | {"hardware.num_gpus": 1, "hardware.num_nodes": 2}, fail)
    _, second = (finish(fails=True) for finish in two_nodes(command, start))
    assert "OSError: disk full" in second


REWARDED = {"rewards.use": ["length"], "generation.max_completion_length": 6, "generation.num_generations": 4}
SPLIT = {"hardware.split_batches": True, "training.packing": False, BATCH: 4}


@pytest.mark.long
@pytest.mark.parametrize(
    ("changes", "rows", "family"),
    [
        ({"method": "grpo", **REWARDED, "training.keep_best": True, "output.merge": True}, sums(40), "qwen3"),
        ({"method": "rloo", **REWARDED}, sums(40), "qwen3"),
        ({"method": "kto"}, preferences(40), "qwen3"),
        ({"method": "kto", "hardware.strategy": "fsdp"}, preferences(40), "qwen3"),
        ({"method": "reward"}, preferences(40), "qwen3"),
        ({"hardware.ddp_timeout": 300}, pairs(40), "t5"),
        ({"training.packing": True, "training.activation_checkpointing": True}, pairs(40), "qwen3_moe"),
        (SPLIT | {"hardware.dispatch_batches": True}, pairs(40), "qwen3"),
        (SPLIT | {"hardware.even_batches": False}, pairs(40), "qwen3"),
    ],
)
def test_each_method_and_sharing_option_trains_in_a_notebook_of_two(
    notebook, kernel, adapter, changes, rows, family
):
    shown = kernel.run_all(notebook({"hardware.gpu": "cpu", "hardware.num_gpus": 2} | changes, family, rows))
    assert "2 processes have met" in shown
    assert any(weight.any() for name, weight in adapter().items() if "lora_B" in name)
