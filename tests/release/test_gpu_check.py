"""The GPU check, as far as a CPU takes it. test_colab.py runs its notebook, and test_gpu_kit.py every case."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import psutil
import pytest

from benchmarks.gpu import card, runner
from benchmarks.gpu.cases import CASES, PIECES
from benchmarks.gpu.notebook_process import Conditions, run_notebook
from benchmarks.gpu.report import Report, summarise
from benchmarks.gpu.runner import attempt
from benchmarks.gpu.steps import judge_merge
from benchmarks.gpu.trial import Case, SkippedError, Trial
from benchmarks.gpu_check import main
from benchmarks.made_up import write_random_model
from notebook_builder import Recipe, build, check
from notebook_builder.catalog.models import look_up_model
from tests.support.samples import ROOT

H100 = {"name": "H100", "compute_capability": 9.0, "planned_as": "H100"}


@pytest.mark.model
def test_a_case_is_run_and_recorded(tmp_path):
    command = [sys.executable, "-m", "benchmarks.gpu_check", "--tiny", "--only", "sft-4bit-fp16"]
    done = subprocess.run([*command, "--output", tmp_path / "report.json"], cwd=ROOT)
    case = json.loads((tmp_path / "report.json").read_text())["cases"]["sft-4bit-fp16"]
    assert (case["status"], done.returncode) == ("passed", 0), case
    assert case["used"]["dtype"] == "torch.float16" and case["report"]["steps"] == 2
    assert case["hub_kernels"] == []
    assert 0 < case["estimated"]["allocated_gib"] < case["estimated"]["peak_gib"]
    line = summarise("sft", case | {"measured": {"allocated_gib": 1.5}})
    assert (
        f"1.50 GiB of tensors at most, against an estimate of {case['estimated']['allocated_gib']:.2f}"
        in line
    )


def running(folder, **cells):
    cells = [{"cell_type": "code", "id": name, "source": [source]} for name, source in cells.items()]
    (folder / "notebook.ipynb").write_text(json.dumps({"cells": cells}))
    return lambda result: run_notebook(folder / "notebook.ipynb", Conditions(), result)


def test_a_failure_keeps_what_came_before_it(tmp_path, monkeypatch, offline):
    monkeypatch.setenv("USE_HUB_KERNELS", "NO")
    result = attempt(
        running(
            tmp_path,
            untouched="import os, sys; print('torch' in sys.modules, os.environ.get('USE_HUB_KERNELS'))",
            load="class Model:\n use_kernels = True\n def modules(self): return [self]\nmodel = Model()",
            train="raise MemoryError('no room')",
            later="",
        )
    )
    assert (result["status"], result["last_cell"], result["why"]) == (
        "failed",
        "train",
        "MemoryError: no room",
    )
    assert list(result["cells"]) == ["untouched", "load", "train"] and result["hub_kernels"] == ["Model"]
    assert result["details"].startswith("False None\n")
    refused = attempt(lambda _: build(Recipe().override({"lora.target_modules": ["nothing"]})))
    assert refused["status"] == "refused"


def test_the_time_limit_ends_the_notebook(tmp_path):
    alarm = f"import os, signal, time; print(os.getpid()); os.kill({os.getpid()}, signal.SIGALRM)"
    result = attempt(running(tmp_path, train=f"{alarm}; time.sleep(600)"), seconds=60)
    assert (result["status"], result["last_cell"]) == ("out of time", "train")
    assert not psutil.pid_exists(int(result["details"]))


@pytest.fixture
def run_pieces(tmp_path, monkeypatch):
    """The command with steps of the test's own in every case. Returns its status and each case's."""
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr("benchmarks.gpu_check.describe_gpu", lambda: H100)
    monkeypatch.setattr(runner.Models, "find", lambda *_: ("folder", "tiny"))

    def run(steps, *arguments):
        monkeypatch.setattr(runner, "CASES", dict.fromkeys(CASES, Case("any", "small", steps=steps)))
        status = main([*arguments, "--output", str(tmp_path / "report.json")])
        cases = json.loads((tmp_path / "report.json").read_text())["cases"]
        return status, {name: case["status"] for name, case in cases.items()}

    return run


def test_pieces_add_to_one_report_and_each_has_its_own_time(run_pieces):
    def slow_in_grpo(trial, calls=[]):  # noqa: B006
        calls.append(trial)
        if len(calls) == 1:
            subprocess.run([sys.executable, "-c", "import time; time.sleep(60)"])

    first = {"grpo": "out of time", "rloo": "not reached", "merge": "passed"}
    assert run_pieces(slow_in_grpo, "reinforcement", "merge", "--seconds", "1") == (1, first)
    assert run_pieces(lambda _: None, "--in-pieces", "--only", "rloo") == (0, first | {"rloo": "passed"})
    assert run_pieces(lambda _: None, "--only", "dpo") == (0, {"dpo": "passed"})


def test_a_case_that_is_cut_short_still_fails_for_what_it_found(run_pieces):
    def steps(trial):
        trial.expect(False, "Wrong.")
        raise SkippedError

    assert run_pieces(steps, "merge") == (1, {"merge": "failed"})


def test_a_report_of_another_machine_is_left_alone(run_pieces, tmp_path):
    Report(tmp_path / "report.json", H100 | {"name": "H200"}).save()
    with pytest.raises(SystemExit, match="another GPU"):
        run_pieces(lambda _: None, "sft")
    assert "H200" in (tmp_path / "report.json").read_text()


def test_every_case_is_accepted_at_full_size_and_documented(tmp_path, offline):
    page = (ROOT / "docs/contributing/gpu-check.md").read_text(encoding="utf-8")
    assert [name for name in (*CASES, *PIECES) if f"`{name}`" not in page] == []
    for name, case in CASES.items():
        model = {"large": Recipe().model.id, "small": "Qwen/Qwen3-1.7B"}.get(case.model, case.model)
        plan = check(Trial(case, tmp_path, model, H100, {}, as_t4=bool(case.dtype_on_t4)).recipe())
        assert not plan.errors and plan.to_dict()["memory"]["fits"], name


@pytest.mark.model
def test_a_larger_card_stands_in_for_a_t4(monkeypatch):
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    real = SimpleNamespace(name="H100", major=9, minor=0, total_memory=80 * 2**30, multi_processor_count=132)
    fractions = []
    for name, function in {
        "is_available": lambda: True,
        "get_device_properties": lambda *_: real,
        "get_device_capability": lambda *_: (9, 0),
        "get_device_name": lambda *_: real.name,
        "is_bf16_supported": lambda **_: True,
        "mem_get_info": lambda *_: (78.5 * 2**30, real.total_memory),
        "is_initialized": lambda: True,
        "memory_reserved": lambda: 2**30,
        "max_memory_reserved": lambda: 3 * 2**30,
        "max_memory_allocated": lambda: 2 * 2**30,
        "set_per_process_memory_fraction": fractions.append,
    }.items():
        monkeypatch.setattr(torch.cuda, name, function)
    kernels = ("FLASH_ATTENTION", "CUDNN_ATTENTION", "EFFICIENT_ATTENTION", "MATH")
    with sdpa_kernel([getattr(SDPBackend, name) for name in kernels]):  # It puts the switches back.
        card.limit_card(as_t4=False, cap_gib=4)
        assert torch.cuda.get_device_capability() == (9, 0) and "flash" in card.attention_kernels()
        card.limit_card(as_t4=True)
        assert card.attention_kernels() == ["mem_efficient", "math"]
    assert fractions == pytest.approx([4 / 80, 14.56 / 80])
    assert card.read_memory() == {"allocated_gib": 2, "reserved_gib": 3, "outside_torch_gib": 0.5}
    seen = torch.cuda.get_device_properties(0)
    assert (seen.name, seen.major, seen.multi_processor_count) == ("Tesla T4", 7, 132)
    assert [size / 2**30 for size in torch.cuda.mem_get_info(0)] == pytest.approx([13.56, 14.56])
    assert torch.cuda.is_bf16_supported() and not torch.cuda.is_bf16_supported(including_emulation=False)
    for caller, major in (("__main__", 7), ("trl.trainer", 7), ("triton.backends", 9), ("bitsandbytes", 9)):
        assert eval("cuda.get_device_capability(0)", {"__name__": caller, "cuda": torch.cuda})[0] == major


@pytest.mark.parametrize(
    ("part", "change", "fault"),
    [
        ("used", {}, None),
        ("used", {"loss_scale": None}, "without the gradient scaler"),
        ("used", {"dtype": "torch.bfloat16"}, "trained in torch.bfloat16"),
        ("used", {"attention_kernels": ["flash", "math"]}, "that a T4 lacks"),
        ("used", {"per_device_train_batch_size": 1}, "did not fit"),
        ("measured", {"allocated_gib": 9.1}, "took 9.10 GiB"),
        ("report", {"steps": 3}, "stopped at step 3"),
        ("report", {"after": {"loss": float("nan")}}, "no finite measure"),
        (None, {"hub_kernels": ["rotary"]}, "Hub kernels are in use: rotary"),
        (None, {"measured": None}, "did not use the GPU"),
    ],
)
def test_what_a_run_on_a_gpu_must_show(tmp_path, part, change, fault):
    batch = {"per_device_train_batch_size": 2, "activation_checkpointing": True}
    result = {
        "used": {"dtype": "torch.float16", "loss_scale": 1024, "attention_kernels": ["math"], **batch},
        "planned": {f"training.{name}": value for name, value in batch.items()},
        "estimated": {"peak_gib": 9},
        "measured": {"allocated_gib": 8},
        "report": {"finished": True, "steps": 10, "after": {"loss": 2.0}},
        "hub_kernels": [],
    }
    result.get(part, result).update(change)
    trial = Trial(CASES["sft-16bit"], tmp_path, "any/model", H100, result, as_t4=True)
    trial.judge_run(trial.recipe())
    assert [fault in found for found in trial.faults] == ([True] if fault else [])


@pytest.mark.parametrize(
    ("case", "batch", "accumulation", "gib", "fault"),
    [
        ("step-down", 2, 2, 5, None),
        ("step-down", 4, 1, 5, "Batch 4 fitted"),
        ("step-down", 2, 1, 5, "A step has 2 rows"),
        ("memory", 1, 1, 10.9, None),
        ("memory", 1, 1, 11.2, "1.12 times"),
        ("memory", 1, 1, 8.8, "0.88 times"),
    ],
)
def test_the_cases_that_only_a_gpu_decides(tmp_path, offline, case, batch, accumulation, gib, fault):
    result = {
        "used": {"per_device_train_batch_size": batch, "gradient_accumulation_steps": accumulation},
        "estimated": {"allocated_gib": 10},
        "measured": {"allocated_gib": gib},
    }
    trial = Trial(CASES[case], tmp_path, "Qwen/Qwen3-1.7B", H100, result, as_t4=True)
    trial.train = mock.Mock()
    trial.case.steps(trial)
    assert [fault in found for found in trial.faults] == ([True] if fault else [])
    if case == "step-down":
        needed = check(trial.recipe()).to_dict()["memory"]["allocated_gib"]
        assert trial.train.call_args.kwargs["cap_gib"] < 0.85 * needed


@pytest.mark.model
@pytest.mark.parametrize(("merged", "faults"), [(5.0, 0), (3.0, 1), (1.0, 1)])
def test_a_merge_must_add_the_scaled_adapter(tmp_path, merged, faults):
    import torch
    from safetensors.torch import save_file

    adapter = {f"base_model.model.q.lora_{side}.weight": torch.ones(2, 2) for side in "AB"}
    for file, tensors in {
        "base/model": {"q.weight": torch.ones(2, 2)},
        "out/merged/model": {"q.weight": torch.full((2, 2), merged)},
        "out/adapter/adapter_model": adapter,
    }.items():
        (tmp_path / file).parent.mkdir(parents=True)
        save_file(tensors, tmp_path / f"{file}.safetensors")
    (tmp_path / "out/adapter/adapter_config.json").write_text('{"r": 2, "lora_alpha": 4}')
    trial = Trial(CASES["merge"], tmp_path, str(tmp_path / "base"), H100, {})
    judge_merge(trial)
    assert len(trial.faults) == faults


@pytest.mark.model
@pytest.mark.parametrize("model_id", ["HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small"])
def test_a_random_model_has_the_real_ones_size_and_words(tmp_path, model_id):
    import torch
    from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

    real = look_up_model(model_id)
    folder = write_random_model(tmp_path, real.id)
    loader = AutoModelForSeq2SeqLM if "t5" in model_id else AutoModelForCausalLM
    model, loading = loader.from_pretrained(folder, output_loading_info=True)
    assert not loading["missing_keys"]
    assert model.num_parameters() == look_up_model(str(folder)).total_parameters == real.total_parameters
    assert model(torch.tensor([[1, 2]]), labels=torch.tensor([[1, 2]])).loss.isfinite()
    assert AutoTokenizer.from_pretrained(folder).decode([model.config.vocab_size - 1]).strip()
