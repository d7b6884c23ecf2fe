"""The GPU check, as far as a CPU takes it. test_colab.py runs its notebook."""

import json
import subprocess
import sys

import pytest

from benchmarks.gpu_check import attempt, summarise
from benchmarks.made_up import write_random_model
from notebook_builder import Recipe, build
from notebook_builder.catalog.models import look_up_model
from tests.support.samples import ROOT


@pytest.mark.model
def test_a_case_is_run_and_recorded(tmp_path):
    command = [sys.executable, "-m", "benchmarks.gpu_check", "--tiny", "--only", "sft-4bit-fp16"]
    done = subprocess.run([*command, "--output", tmp_path / "report.json"], cwd=ROOT)
    case = json.loads((tmp_path / "report.json").read_text())["cases"]["sft-4bit-fp16"]
    assert (case["status"], done.returncode) == ("passed", 0), case
    assert case["used"]["dtype"] == "torch.float16" and case["report"]["steps"] == 2
    assert 0 < case["estimated"]["allocated_gib"] < case["estimated"]["peak_gib"]
    line = summarise("sft", case | {"measured": {"allocated_gib": 1.5}})
    assert (
        f"1.50 GiB of tensors at most, against an estimate of {case['estimated']['allocated_gib']:.2f}"
        in line
    )


def test_a_failure_keeps_what_came_before_it(offline):
    def fail(result):
        result["last_cell"] = "train"
        raise MemoryError("no room")

    assert attempt(fail) == {
        "status": "failed",
        "last_cell": "train",
        "why": "MemoryError: no room",
        "details": "",
    }
    assert (
        attempt(lambda _: build(Recipe().override({"lora.target_modules": ["nothing"]})))["status"]
        == "refused"
    )


@pytest.mark.model
def test_a_random_model_has_the_real_ones_size_and_words(tmp_path):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    real = look_up_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    folder = write_random_model(tmp_path, real.id)
    model, loading = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not loading["missing_keys"]
    assert model.num_parameters() == look_up_model(str(folder)).total_parameters == real.total_parameters
    assert model(torch.tensor([[1, 2]])).logits.isfinite().all()
    assert AutoTokenizer.from_pretrained(folder).decode([real.architecture.vocab_size - 1]).strip()
