"""A real model on the example that the project ships."""

import json
import subprocess
import sys

import pytest

from notebook_builder import Recipe, build
from tests.support.kernel import Kernel
from tests.support.samples import ROOT

pytestmark = pytest.mark.model

RELOAD = """
import json, sys
from peft import AutoPeftModelForCausalLM
from transformers import AutoTokenizer

model = AutoPeftModelForCausalLM.from_pretrained(sys.argv[1], dtype="float32")
tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
inputs = tokenizer.apply_chat_template(json.loads(sys.argv[2]), add_generation_prompt=True, return_tensors="pt")
print(tokenizer.decode(model.generate(**inputs, max_new_tokens=8)[0, inputs["input_ids"].shape[1] :]))
"""


def run_example(folder, changes):
    recipe = Recipe.load(
        ROOT / "examples/tickets.yaml", {"data.source": str(ROOT / "examples/tickets.csv"), **changes}
    )
    with Kernel(folder) as kernel:
        kernel.run_all(build(recipe).save(folder / "tickets.ipynb")[0])
        weight = "model.get_base_model().model.layers[0].mlp.up_proj.base_layer.weight"
        assert kernel.value(f"[{weight}.dtype, {weight}.numel()]") == ["torch.uint8", 576 * 1536 // 2]
        prompt = kernel.value("eval_rows[0]['messages'][:-1]")
    return json.loads((folder / "ticket-router/report.json").read_text()), prompt


def test_smollm2_learns_in_4_bits_and_reloads_in_a_fresh_process(tmp_path):
    report, prompt = run_example(tmp_path, {"training.max_steps": 14})
    assert report["after"]["loss"] < report["before"]["loss"] / 4
    assert report["after"]["stop_rate"] == 1
    command = [sys.executable, "-c", RELOAD, tmp_path / "ticket-router/adapter", json.dumps(prompt)]
    answer = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    assert answer in [f"{team}<|im_end|>" for team in ("billing", "delivery", "login")]


@pytest.mark.long
def test_a_base_model_learns_to_stop(tmp_path):
    report, _ = run_example(tmp_path, {"model.id": "HuggingFaceTB/SmolLM2-135M"})
    assert report["before"]["stop_rate"] < 0.5
    assert report["after"]["stop_rate"] >= 0.9
