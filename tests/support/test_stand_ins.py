"""The stand-ins must satisfy the real libraries, or tests that rest on them prove nothing."""

import json
import os
import subprocess
import sys

import httpx
import pytest

from tests.support.hub import StandInHub
from tests.support.tiny_models import FAMILIES, chat_template, make_tiny_model, make_tiny_tokenizer

ROWS = [{"messages": [{"role": "user", "content": f"Question {n}"}], "code": f"{n:03}"} for n in range(150)]
CHAT = [{"role": "user", "content": "Héllo 007"}, {"role": "assistant", "content": "Paris."}]


@pytest.fixture
def hub():
    with StandInHub() as hub:
        hub.add_dataset("org/chats", {"train": ROWS, "test": ROWS[:5]})
        yield hub


def view(hub, route, **query):
    return httpx.get(f"{hub.url}/{route}", params={"dataset": "org/chats", **query}, trust_env=False)


def test_datasets_loads_whole_sliced_and_streamed_in_another_process(hub, tmp_path):
    hub.add_dataset("org/chats", {"validation": ROWS[:3]}, config="small")
    hub.add_script_dataset("org/scripted")
    code = """
import json
from datasets import load_dataset
try:
    load_dataset("org/scripted")
except RuntimeError as error:
    refusal = str(error)
print(json.dumps([
    list(load_dataset("org/chats", split="train")),
    list(load_dataset("org/chats", "default", split="train[:100]")),
    list(load_dataset("org/chats", split="test", streaming=True)),
    list(load_dataset("org/chats", "small", split="validation")),
    refusal,
]))
"""
    environment = os.environ | hub.environment(tmp_path)
    run = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    *loaded, refusal = json.loads(run.stdout)
    assert loaded == [ROWS, ROWS[:100], ROWS[:5], ROWS[:3]]
    assert "scripts are no longer supported" in refusal
    assert hub.outside_requests == []


def test_viewer_lists_pages_and_counts(hub):
    train = {"config": "default", "split": "train"}
    assert [item["split"] for item in view(hub, "splits").json()["splits"]] == ["train", "test"]
    assert view(hub, "size").json()["size"]["dataset"]["num_rows"] == 155
    assert [item["row"] for item in view(hub, "first-rows", **train).json()["rows"]] == ROWS[:100]
    assert [item["row"] for item in view(hub, "rows", offset=140, **train).json()["rows"]] == ROWS[140:]
    assert view(hub, "rows", length=101, **train).status_code == 422
    assert view(hub, "rows", config="default", split="dev").status_code == 404
    assert view(hub, "splits", dataset="org/none").status_code == 401


def test_viewer_cuts_long_cells_in_first_rows_only(hub):
    hub.add_dataset("org/long", {"train": [{"text": "word " * 10_000, "id": n} for n in range(20)]})
    query = {"dataset": "org/long", "config": "default", "split": "train"}
    first = view(hub, "first-rows", **query).json()
    assert first["truncated"]
    assert first["rows"][-1]["truncated_cells"] == ["text"]
    assert view(hub, "rows", **query).json()["rows"][-1]["row"]["text"] == "word " * 10_000


def test_a_forced_status_lasts_as_long_as_asked(hub):
    hub.fail(429, "/splits", times=1)
    assert [view(hub, route).status_code for route in ("size", "splits", "splits")] == [200, 429, 200]


@pytest.mark.model
def test_transformers_loads_a_gated_model_only_with_approval(hub, tmp_path, monkeypatch):
    from huggingface_hub import HfApi
    from transformers import AutoModelForCausalLM, AutoTokenizer

    hub.add_model("org/tiny", make_tiny_model(tmp_path / "tiny", "qwen3_2507"), gated=True)
    hub.add_user("ada", "hf_ada", approved=["org/tiny"])
    hub.connect(monkeypatch, tmp_path / "cache")
    with pytest.raises(OSError, match="gated"):
        AutoModelForCausalLM.from_pretrained("org/tiny")

    monkeypatch.setenv("HF_TOKEN", "hf_ada")
    model = AutoModelForCausalLM.from_pretrained("org/tiny")
    assert AutoTokenizer.from_pretrained("org/tiny").eos_token == "<|im_end|>"
    assert HfApi().model_info("org/tiny").safetensors.total == model.num_parameters()
    assert HfApi().get_safetensors_metadata("org/tiny").parameter_count == {"BF16": model.num_parameters()}
    assert hub.outside_requests == []


@pytest.mark.model
@pytest.mark.parametrize("family", FAMILIES)
def test_family_loads_in_4bit_and_tokenizes_as_its_files_say(family, tmp_path):
    import torch
    from tokenizers import Tokenizer
    from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig

    folder, facts = make_tiny_model(tmp_path, family), FAMILIES[family]
    tokenizer, plain = AutoTokenizer.from_pretrained(folder), Tokenizer.from_file(f"{folder}/tokenizer.json")
    text = tokenizer.apply_chat_template(CHAT, tokenize=False) if facts.template else "Héllo 007"
    ids = tokenizer(text).input_ids
    assert ids == plain.encode(text).ids
    assert len(tokenizer) == plain.get_vocab_size()
    assert tokenizer.decode(ids) == (facts.bos if facts.adds_bos else "") + text
    assert tokenizer.chat_template == chat_template(family)

    four_bit = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    model = AutoModelForCausalLM.from_pretrained(folder, quantization_config=four_bit, dtype=torch.float32)
    assert any(type(layer).__name__ == "Linear4bit" for layer in model.modules())
    assert model(torch.tensor([ids]), labels=torch.tensor([ids])).loss.isfinite()
    if facts.template:
        stops = torch.tensor(model.generation_config.eos_token_id).flatten().tolist()
        assert set(stops) & set(ids[-3:])


def test_a_tokenizer_needs_no_torch(tmp_path):
    code = (
        "import sys; from tests.support.tiny_models import make_tiny_tokenizer;"
        "make_tiny_tokenizer(sys.argv[1], 'gemma3'); print('torch' in sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", code, tmp_path / "there"], capture_output=True, text=True)
    assert run.stdout == "False\n", run.stderr
    here = make_tiny_tokenizer(tmp_path / "here", "gemma3")
    assert (tmp_path / "there/tokenizer.json").read_bytes() == (here / "tokenizer.json").read_bytes()
