"""What the notebook exports works without it."""

import json
import subprocess
import sys

import pytest

from notebook_builder.plan.plan import Plan
from tests.support.kernel import Kernel
from tests.support.ollama import serve_llama_cpp
from tests.support.samples import chat

pytestmark = pytest.mark.model

KAGGLE_DISK = """
import shutil
real_usage = shutil.disk_usage
shutil.disk_usage = lambda path: real_usage(path)._replace(free=19.5 * 2**30)
"""
WITHOUT_PEFT = """
import json, sys
sys.modules["peft"] = None
from transformers import AutoModelForCausalLM, AutoTokenizer

model = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype="float32")
tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
inputs = tokenizer.apply_chat_template(json.loads(sys.argv[2]), add_generation_prompt=True, return_tensors="pt")
output = model.generate(**inputs, max_new_tokens=30, do_sample=False)
print(tokenizer.decode(output[0, inputs["input_ids"].shape[1] :]))
"""


def prompt_that_the_model_reads(kernel):
    kernel.execute(
        "read = []\n"
        "with model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: read.extend(ids)):\n"
        "    answer(prompt)"
    )
    return kernel.value("''.join(tokenizer.decode(ids[0]) for ids in read)")


def test_merged_model_and_ollama_folder(notebook, kernel, report, assert_same_at_home, tmp_path):
    changes = {
        "output.merge": True,
        "output.ollama": True,
        "training.max_steps": 40,
    }
    rows = [chat(f"Colour {n}?", "the blue", system="Be brief.") for n in range(30)]
    shown = kernel.run_all(notebook(changes | {"optimizer.learning_rate": 0.01}, family="base", rows=rows))
    assert (report()["before"]["stop_rate"], report()["after"]["stop_rate"]) == (0, 1)
    assert "3 of 3 sample answers are the same" in shown
    assert kernel.value("answer(prompt)") == "the blue"
    assert "Be brief." in prompt_that_the_model_reads(kernel)
    assert "Be brief." not in (tmp_path / "out/README.md").read_text()
    assert_same_at_home(["Colour 5?", "Hello"])
    prompt = json.dumps(kernel.value("eval_rows[0]['messages'][:-1]"))
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_PEFT, tmp_path / "out/merged", prompt], capture_output=True, text=True
    )
    assert done.stdout == "the blue<|endoftext|>\n", done.stderr
    assert "Command: ollama create out -f Modelfile" in shown
    modelfile = (tmp_path / "out/ollama/Modelfile").read_text()
    assert all(part in modelfile for part in ("Be brief.", "<|im_start|>assistant", 'stop "<|endoftext|>"'))
    assert (tmp_path / "out/ollama/model-q8_0.gguf").read_bytes().startswith(b"GGUF")
    assert "3 of 3" in kernel.run("merge")


@pytest.mark.long
def test_llama_cpp_prompts_as_training_did_when_asked_to_think(notebook, kernel, tmp_path):
    changes = {"output.ollama": True, "data.system_prompt": 'Be "brief". {{ 1 }}', "training.max_steps": 40}
    rows = [chat(f"Colour {n}?", "the blue") for n in range(30)]
    kernel.run_all(notebook(changes | {"optimizer.learning_rate": 0.01}, rows=rows))
    trained, file = prompt_that_the_model_reads(kernel), tmp_path / "out/ollama/model-q8_0.gguf"
    messages = [{"role": "user", "content": kernel.value("prompt")}]
    request = {"messages": messages, "chat_template_kwargs": {"enable_thinking": True}, "temperature": 0}
    with serve_llama_cpp(file) as ask:
        assert ask("apply-template", **request)["prompt"] == trained
        [choice] = ask("v1/chat/completions", max_tokens=20, **request)["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == ("the blue", "stop")


def test_a_prequantized_model_trains_and_merges_into_its_16_bit_base(notebook, kernel, hub, tiny, tmp_path):
    from safetensors.torch import load_file
    from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig

    folder, quantization = (
        tmp_path / "quantized",
        BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4"),
    )
    AutoModelForCausalLM.from_pretrained(tiny("qwen3"), quantization_config=quantization).save_pretrained(
        folder
    )
    AutoTokenizer.from_pretrained(tiny("qwen3")).save_pretrained(folder)
    (folder / "README.md").write_text("---\nbase_model: test/whole\n---\n")
    hub.add_model("test/whole", tiny("qwen3"))
    hub.add_model("test/whole-bnb-4bit", folder)
    kernel.run_all(notebook({"model.id": "test/whole-bnb-4bit", "output.merge": True}))
    assert kernel.value("after.loss < before.loss")
    [shard] = (tmp_path / "out/merged").glob("*.safetensors")
    name = "model.layers.0.mlp.up_proj.weight"
    merged, base = load_file(shard)[name], load_file(f"{tiny('qwen3')}/model.safetensors")[name]
    assert (merged.dtype, merged.shape) == (base.dtype, base.shape)
    assert 0 < (merged - base).norm() < base.norm()


def test_on_kaggle_the_merged_model_makes_way_for_the_ollama_folder(
    notebook, hub_environment, tmp_path, monkeypatch
):
    # A tiny model is planned for as if it had 8 billion weights.
    monkeypatch.setattr(Plan, "merged_gigabytes", 16.4)
    monkeypatch.setattr(Plan, "_ollama_gigabytes", 9.0)
    path = notebook({"hardware.gpu": "2xT4", "output.ollama": True, "training.max_steps": 2})
    with Kernel(tmp_path, hub_environment | {"PIP_NO_DEPS": "1", "GLOO_SOCKET_IFNAME": "lo"}) as kernel:
        kernel.load(path)
        kernel.edit("settings", "/tmp/merged", str(tmp_path / "temporary/merged"))
        kernel.execute(KAGGLE_DISK)
        kernel.run_all()
    assert (tmp_path / "out/ollama/model-q8_0.gguf").read_bytes().startswith(b"GGUF")
    assert list(tmp_path.glob("temporary/merged/*.safetensors"))
    assert not (tmp_path / "out/merged").exists()
