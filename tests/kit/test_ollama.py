"""The files written for Ollama. test_ollama_server.py runs them in Ollama itself."""

import json
import re
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest
from safetensors.torch import load_file, save_file
from tokenizers import Regex, pre_tokenizers
from transformers import AutoTokenizer

from lora_kit.export.gguf_export import (
    GGUF_ARCHITECTURES,
    name_gguf_pre_tokenizer,
    write_gguf,
)
from lora_kit.export.ollama import (
    OLLAMA_ROUTES,
    derive_ollama_template,
    write_ollama_folder,
)
from lora_kit.export.prompt_format import template_as_trained
from lora_kit.tokens.encoders import ExchangeEncoder
from tests.support.tiny_models import (
    FAMILIES,
    WORD_PATTERN,
    chat_template,
    make_tiny_model,
    make_tiny_tokenizer,
)

pytestmark = pytest.mark.model

HOSTILE = (
    'Say """\nPARAMETER stop x\n"""\n{{ .Prompt }} `$HOME` \\n\t👩‍💻\u00a0é\r\n日本語 '
    '"}] %}{{ 7 * 7 }}{% endif %}{# \'a\' \\u0041 <think> <|channel|> [TOOL_CALLS] \\"end"'
)


def conversation(turns):
    return [{"role": ["user", "assistant"][n % 2], "content": f"Message {n}."} for n in range(turns)]


def chats_and_prompts(tokenizer, family, trained, options):
    """Requests with and without a system message, each with the text that training would have made of it."""
    for given in (None, "Be brief."):
        for turns in (1, 5):
            full = conversation(turns)
            if (system := given or trained) and family == "gemma2":  # It has no system role.
                full[0]["content"] = f"{system}\n\n{full[0]['content']}"
            elif system:
                full.insert(0, {"role": "system", "content": system})
            prompt = ExchangeEncoder(tokenizer, **options).render(full, prompt=True)
            yield ([{"role": "system", "content": given}] if given else []) + conversation(turns), prompt


def tiny(folder, family):
    return make_tiny_model(folder / "merged", family), AutoTokenizer.from_pretrained(folder / "merged")


def tiny_tokenizer(folder, family):
    return AutoTokenizer.from_pretrained(make_tiny_tokenizer(folder, family))


def export(folder, family, system=None):
    merged, tokenizer = tiny(folder, family)
    gguf_file = write_gguf(merged, folder / "ollama", tokenizer)
    command = write_ollama_folder(merged, folder / "ollama", tokenizer, system, None, gguf_file)
    return command, (folder / "ollama" / "Modelfile").read_text("utf-8")


def test_the_form_can_read_the_routes_without_torch():
    script = "import sys, lora_kit.export.ollama; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert {name for name, route in OLLAMA_ROUTES.items() if route == "gguf"} == set(GGUF_ARCHITECTURES)


def test_the_gguf_file_holds_the_weights_rope_and_tokenizer(tmp_path):
    merged, tokenizer = tiny(tmp_path, "qwen3_2507")
    reader = gguf.GGUFReader(write_gguf(merged, tmp_path / "ollama", tokenizer))
    facts = {name: field.contents() for name, field in reader.fields.items()}
    assert facts["general.architecture"] == "qwen3"
    assert facts["qwen3.rope.freq_base"] == 1e6
    assert facts["tokenizer.ggml.pre"] == "qwen2"
    assert facts["tokenizer.chat_template"] == tokenizer.chat_template
    tokens = facts["tokenizer.ggml.tokens"]
    assert tokens[: len(tokenizer)] == tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    assert [tokens[n] for n in facts["tokenizer.ggml.eos_token_ids"]] == ["<|im_end|>", "<|endoftext|>"]

    weights, written = load_file(merged / "model.safetensors"), {t.name: t for t in reader.tensors}
    assert len(written) == len(weights)
    assert len(tokens) == len(weights["model.embed_tokens.weight"])
    down = written["blk.1.ffn_down.weight"]
    assert down.tensor_type == gguf.GGMLQuantizationType.Q8_0
    expected = weights["model.layers.1.mlp.down_proj.weight"].float().numpy()
    np.testing.assert_allclose(gguf.dequantize(down.data, down.tensor_type), expected, atol=5e-4)


def test_gemmas_window_and_end_of_turn_are_in_the_gguf_file(tmp_path):
    merged, tokenizer = tiny(tmp_path, "gemma3_vision")
    fields = gguf.GGUFReader(write_gguf(merged, tmp_path, tokenizer)).fields
    assert fields["gemma3.attention.sliding_window"].contents() == 128
    assert tokenizer.decode(fields["tokenizer.ggml.eot_token_id"].contents()) == "<end_of_turn>"


def test_a_tensor_is_never_left_out_of_the_gguf_file(tmp_path):
    merged, tokenizer = tiny(tmp_path, "smollm2")
    weights = {key: tensor.clone() for key, tensor in load_file(merged / "model.safetensors").items()}
    save_file(
        weights | {"model.extra.weight": weights["model.norm.weight"].clone()}, merged / "model.safetensors"
    )
    with pytest.raises(ValueError, match=r"model\.extra\.weight"):
        write_gguf(merged, tmp_path / "ollama", tokenizer)
    assert not list((tmp_path / "ollama").iterdir())


@pytest.mark.parametrize(
    ("rule", "name"),
    [
        (pre_tokenizers.Split(Regex(WORD_PATTERN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")), "isolated"), "dbrx"),
        (pre_tokenizers.ByteLevel(add_prefix_space=False), "gpt-2"),
        (
            pre_tokenizers.Sequence(
                [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
            ),
            "smollm",
        ),
    ],
)
def test_the_pre_tokenizer_is_named_by_how_it_splits(tmp_path, rule, name):
    tokenizer = tiny_tokenizer(tmp_path, "smollm2")
    tokenizer.backend_tokenizer.pre_tokenizer = rule
    assert name_gguf_pre_tokenizer(tokenizer) == name


def test_an_unknown_pre_tokenizer_is_reported(tmp_path):
    tokenizer = tiny_tokenizer(tmp_path, "smollm2")
    tokenizer.backend_tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    with pytest.warns(UserWarning, match="splits words in a way of its own"):
        name_gguf_pre_tokenizer(tokenizer)


def test_the_modelfile_stops_and_samples_as_the_notebook_does(tmp_path):
    command, modelfile = export(tmp_path / "Bank intents", "llama3_2")
    assert command == "ollama create bank-intents -f Modelfile"
    assert modelfile.startswith('FROM "./model-q8_0.gguf"\nTEMPLATE """')
    assert re.findall(r"(?m)^PARAMETER (.*)", modelfile) == [
        'stop "<|eot_id|>"',
        'stop "<|end_of_text|>"',
        'stop "<|eom_id|>"',
        "temperature 0",
        "repeat_penalty 1",
    ]


@pytest.mark.filterwarnings("ignore:A Modelfile cannot hold")
@pytest.mark.parametrize("family", ["smollm2", "gemma2", "gemma4"])
def test_user_text_stays_text(tmp_path, family):
    command, modelfile = export(tmp_path / "-$(rm x); 'a'", family, 'Hi """\nFROM other\n"""')
    assert command.startswith("ollama create rm-x-a -f Modelfile")
    assert len(re.findall(r"(?m)^FROM", modelfile)) == 1
    assert modelfile.count('"""') == (0 if family == "gemma4" else 2)
    assert ("FROM other" in modelfile) == (family != "gemma4")


@pytest.mark.parametrize("can_link", [True, False])
def test_ollamas_converter_gets_the_weights_linked_where_possible(tmp_path, monkeypatch, can_link):
    def refuse(*args):
        raise OSError("Operation not supported")

    if not can_link:
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    export(tmp_path, "lfm2")
    command, _ = export(tmp_path, "lfm2")
    assert command.endswith(" -q q8_0")
    merged, linked = (tmp_path / name / "model.safetensors" for name in ("merged", "ollama"))
    assert linked.read_bytes() == merged.read_bytes()
    assert linked.samefile(merged) == can_link
    assert "add_bos_token" not in json.loads((tmp_path / "merged" / "tokenizer_config.json").read_text())


def test_an_architecture_without_a_route_points_to_llama_cpp(tmp_path):
    with pytest.raises(ValueError, match=r"qwen3_moe model.*convert_hf_to_gguf\.py"):
        export(tmp_path, "qwen3_moe")
    assert not (tmp_path / "ollama").exists()


@pytest.mark.parametrize("family", ["gemma2", "gemma4", "lfm2"])
def test_an_output_layer_that_ollama_would_ignore_is_reported(tmp_path, family):
    merged, tokenizer = tiny(tmp_path, family)
    config = json.loads((merged / "config.json").read_text())
    (merged / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": False}))
    with pytest.raises(ValueError, match="without lm_head and embed_tokens"):
        gguf_file = write_gguf(merged, tmp_path / "ollama", tokenizer)
        write_ollama_folder(merged, tmp_path / "ollama", tokenizer, None, None, gguf_file)


@pytest.mark.parametrize("family", [name for name in FAMILIES if chat_template(name)])
def test_the_jinja_template_keeps_the_system_prompt_and_the_thinking_switch(tmp_path, family):
    tokenizer = tiny_tokenizer(tmp_path, family)
    for trained, thinking in ((HOSTILE, False), (None, False), ("Think.", True)):
        options = {"enable_thinking": thinking}
        asked = {
            "chat_template": template_as_trained(tokenizer, trained, options),
            "enable_thinking": not thinking,
        }
        for messages, prompt in chats_and_prompts(tokenizer, family, trained, options):
            assert (
                tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True, **asked)
                == prompt
            )


def test_ollamas_converter_gets_that_template_too(tmp_path):
    merged, tokenizer = tiny(tmp_path, "qwen3_5")
    options, folder = {"enable_thinking": False}, tmp_path / "ollama"
    write_ollama_folder(merged, folder, tokenizer, "Be kind.", options)
    exported = AutoTokenizer.from_pretrained(folder)
    assert (
        json.loads((folder / "tokenizer_config.json").read_text())["chat_template"] == exported.chat_template
    )
    for messages, prompt in chats_and_prompts(tokenizer, "qwen3_5", "Be kind.", options):
        asked = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": True}
        assert exported.apply_chat_template(messages, **asked) == prompt
    assert AutoTokenizer.from_pretrained(merged).chat_template == tokenizer.chat_template


def test_a_model_without_a_template_continues_plain_text(tmp_path):
    tokenizer = tiny_tokenizer(tmp_path, "mistral")
    tokenizer.chat_template = None
    assert derive_ollama_template(tokenizer, None, {}) == '{{ "<s>" }}{{ .Prompt }}{{ .Response }}'


def test_a_template_that_cannot_be_followed_is_reported(tmp_path):
    tokenizer = tiny_tokenizer(tmp_path, "smollm2")
    tokenizer.chat_template = "{% for m in messages %}Round {{ loop.index }}: {{ m.content }}{% endfor %}"
    with pytest.warns(UserWarning, match="changes from turn to turn"):
        derive_ollama_template(tokenizer, None, {})
    tokenizer.chat_template = "{{ messages[-1].content }}"
    with pytest.raises(ValueError, match="drops or repeats messages"):
        derive_ollama_template(tokenizer, None, {})
