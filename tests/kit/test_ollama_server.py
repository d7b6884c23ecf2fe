"""The exports inside a real Ollama and llama.cpp, against transformers."""

import json
from collections import Counter

import gguf
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import AutoModelForCausalLM, AutoTokenizer

from lora_kit.export import gguf_export
from lora_kit.export.gguf_export import write_gguf
from lora_kit.export.ollama import OLLAMA_ROUTES, write_ollama_folder
from lora_kit.export.prompt_format import template_as_trained
from tests.kit.test_ollama import HOSTILE, chats_and_prompts, conversation
from tests.support.ollama import find_ollama, serve_llama_cpp, serve_ollama
from tests.support.tiny_models import CORPUS, FAMILIES, chat_template, make_tiny_model, make_tiny_tokenizer

pytestmark = [pytest.mark.long, pytest.mark.model]

QUESTION = "I'LL pay 1234567.89 (it's camelCase)...\n\n    Café 日本語 🙂! " + CORPUS[30:420].strip()


@pytest.fixture(scope="module")
def ollama():
    with serve_ollama(find_ollama()) as server:
        yield server


def export(ollama, folder, out, system=None, quantize=True, options=None):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    gguf_file = write_gguf(
        folder, out / "ollama", tokenizer, template_as_trained(tokenizer, system, options or {})
    )
    command = write_ollama_folder(folder, out / "ollama", tokenizer, system, options, gguf_file)
    ollama.run(command if quantize else command.removesuffix(" -q q8_0"), out / "ollama")
    return command.split()[2], tokenizer


def use_sentencepiece(folder, family, prepend):
    """Swap in a tokenizer built like Gemma's or Llama 2's, keeping the special tokens' ids."""
    old = json.loads((folder / "tokenizer.json").read_text())
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex("\n"), "isolated"), pre_tokenizers.Metaspace()]
    )
    learner.train_from_iterator([CORPUS], trainers.BpeTrainer(vocab_size=280, show_progress=False))
    learnt = json.loads(learner.to_str())["model"]
    pieces = [*(f"<0x{byte:02X}>" for byte in range(256)), *learnt["vocab"]]
    pieces += [f"<unused{n}>" for n in range(len(old["model"]["vocab"]) - len(pieces))]
    vocabulary = {piece: n for n, piece in enumerate(pieces)}
    new = Tokenizer(models.BPE(vocabulary, [tuple(pair) for pair in learnt["merges"]], byte_fallback=True))
    new.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁")] * prepend + [normalizers.Replace(" ", "▁")]
    )
    new.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    for token in old["added_tokens"]:
        token["rstrip"] = family == "phi3_5" and token["content"].startswith("<|")
    changed = json.loads(new.to_str()) | {"added_tokens": old["added_tokens"]}
    (folder / "tokenizer.json").write_text(json.dumps(changed))


def longrope(size):
    factors = {"short_factor": [1 + n / 2 for n in range(size)], "long_factor": [9.0] * size}
    return {"rope_type": "longrope", "rope_theta": 1e4, "original_max_position_embeddings": 4096, **factors}


GRANITE = {"attention_multiplier": 0.15, "embedding_multiplier": 3.0, "residual_multiplier": 0.5}
GRANITE |= {"logits_scaling": 2.0}
GEMMA3_LAYERS = {"num_hidden_layers": 6, "layer_types": ["sliding_attention"] * 5 + ["full_attention"]}
# Ollama's own engine differs slightly at the edge of Gemma's window, so the prompts stay inside it.
WIDE_WINDOW = {"sliding_window": 1024}
GEMMA3_LAYERS |= WIDE_WINDOW
LINEAR_ROPE = {
    "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e6},
    "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
}
LLAMA3_ROPE = FAMILIES["llama3_2"].text["rope_parameters"] | {"original_max_position_embeddings": 64}
# The family, the model_type if it is not the family's own, and changes to the language model's config.
MODELS = {
    "qwen3": ("qwen3_2507", None, {"head_dim": 32}),
    "qwen2": ("qwen2_5", None, {}),
    "llama": ("llama3_1", None, {"rope_parameters": LLAMA3_ROPE}),
    "llama tied": ("smollm2", None, {"rope_parameters": {"rope_type": "default", "rope_theta": 1e5}}),
    "mistral": ("mistral", None, {}),
    "gemma2": ("gemma2", None, {}),
    "gemma3_text": ("gemma3", None, GEMMA3_LAYERS),
    "gemma3": ("gemma3_vision", None, GEMMA3_LAYERS | {"rope_parameters": LINEAR_ROPE}),
    "phi3": ("phi3_5", None, {"rope_parameters": longrope(8)}),
    "phi3 partial rope": ("phi4_mini", None, {"rope_parameters": longrope(6)}),
    "olmo2": ("unknown", "olmo2", {}),
    "smollm3": ("smollm2", "smollm3", {"num_hidden_layers": 4}),
    "granite": ("unknown", "granite", GRANITE),
    "granitemoehybrid": (
        "unknown",
        "granitemoehybrid",
        GRANITE
        | {"layer_types": ["attention"] * 2, "num_local_experts": 0, "num_experts_per_tok": 0}
        | {"shared_intermediate_size": 96, "position_embedding_type": "rope", "mamba_n_heads": 8},
    ),
    "qwen3_5": ("qwen3_5", None, {}),
    "gemma4": ("gemma4", None, WIDE_WINDOW),
    "gemma3 untied": ("gemma3_vision", None, GEMMA3_LAYERS | {"tie_word_embeddings": False}),
    "qwen3_5 untied": ("qwen3_5", None, {"tie_word_embeddings": False}),
    "lfm2": ("lfm2", None, {}),
}


def make_sensitive_model(folder, family, model_type, changes):
    """Weights large enough that a wrong rope setting, norm or token changes the output plainly."""
    make_tiny_model(folder, family)
    settings = json.loads((folder / "config.json").read_text())
    architecture = getattr(transformers, settings.pop("architectures")[0])
    settings.get("text_config", settings).update(changes)
    settings["tie_word_embeddings"] &= changes.get("tie_word_embeddings", True)
    if family == "qwen3_5":  # Ollama sizes its graph by the number of tensors, and a tiny model has too few.
        settings["vision_config"]["depth"] = 80
    own_type = settings.pop("model_type")
    config = transformers.AutoConfig.for_model(model_type or own_type, **settings)
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config) if model_type else architecture(config)
    model.generation_config = transformers.GenerationConfig.from_pretrained(folder)
    model.to(torch.bfloat16).save_pretrained(folder)
    if family in ("gemma2", "gemma3", "gemma3_vision", "gemma4", "mistral", "phi3_5"):
        use_sentencepiece(folder, family, prepend=family == "phi3_5")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    weights = load_file(folder / "model.safetensors")
    weights = {key: (t + 0.12 * torch.randn(t.shape)).bfloat16() for key, t in weights.items()}
    for key, tensor in weights.items():
        if key.endswith(("embed_tokens.weight", "lm_head.weight")):
            # Ollama reports nothing when the likeliest token is half a character or a stop token.
            texts = [tokenizer.decode([token]) for token in range(len(tensor))]
            tensor[torch.tensor([not (text and text.isascii()) for text in texts])] *= 0.3
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def compare_next_tokens(ollama, name, folder, tokenizer):
    """The largest difference in the likeliest tokens' log-probabilities, over a few prompts."""
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    # Ollama reports tokens as text, so only those with a plain text of their own can be compared.
    texts = tokenizer.batch_decode([[token] for token in range(len(tokenizer))])
    counts = Counter(texts)
    plain = {text: n for n, text in enumerate(texts) if text.isascii() and counts[text] == 1}
    options = {"num_predict": 1, "num_ctx": 2048, "num_batch": 64, "num_thread": 1}
    differences = []
    for cut in range(1, 400, 40):
        messages = [*conversation(2), {"role": "user", "content": QUESTION[:-cut].strip()}]
        reply = ollama.ask(
            "chat",
            model=name,
            messages=messages,
            logprobs=True,
            top_logprobs=20,
            think=False,
            options=options,
        )
        ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        assert reply["prompt_eval_count"] == len(ids)
        with torch.no_grad():
            expected = model(torch.tensor([ids])).logits[0, -1].log_softmax(-1)
        for entry in reply["logprobs"][0]["top_logprobs"] if "logprobs" in reply else []:
            if entry["token"] in plain:
                differences.append(abs(entry["logprob"] - expected[plain[entry["token"]]].item()))
    ollama.ask("chat", model=name, keep_alive=0)
    assert len(differences) >= 8
    return max(differences)


@pytest.mark.parametrize("case", MODELS)
def test_ollama_predicts_what_transformers_does(ollama, tmp_path, monkeypatch, case):
    # Unquantized, so that rounding hides no mistake.
    monkeypatch.setattr(gguf_export, "gguf_storage", lambda tensor: gguf.GGMLQuantizationType.F32)
    make_sensitive_model(tmp_path / "merged", *MODELS[case])
    name, tokenizer = export(ollama, tmp_path / "merged", tmp_path, quantize=False)
    difference = compare_next_tokens(ollama, name, tmp_path / "merged", tokenizer)
    # Ollama's own converter keeps the weights in bfloat16, and so rounds more.
    assert difference < (0.03 if OLLAMA_ROUTES[case.split()[0]] == "gguf" else 0.1)


@pytest.mark.parametrize("case", ["qwen3", "qwen3_5", "gemma4", "lfm2"])
def test_the_quantized_import_keeps_the_system_prompt(ollama, tmp_path, case):
    make_sensitive_model(tmp_path / "merged", *MODELS[case])
    system = 'Be "brief".\n{{ .Prompt }} "Really"'
    name, tokenizer = export(ollama, tmp_path / "merged", tmp_path, system)
    assert ollama.ask("show", model=name)["details"]["quantization_level"] == "Q8_0"
    options = {"num_predict": 1, "num_batch": 64, "num_thread": 1}
    reply = ollama.ask("chat", model=name, messages=conversation(1), think=False, options=options)
    trained = [{"role": "system", "content": system}, *conversation(1)]
    ids = tokenizer.apply_chat_template(trained, add_generation_prompt=True)["input_ids"]
    assert reply["prompt_eval_count"] == len(ids)


@pytest.mark.parametrize("thinking", [False, True])
@pytest.mark.parametrize("case", ["qwen3_5", "gemma4"])
def test_ollama_thinks_unasked_only_if_training_did(ollama, tmp_path, case, thinking):
    make_sensitive_model(tmp_path / "merged", *MODELS[case])
    options = {"enable_thinking": thinking}
    name, tokenizer = export(ollama, tmp_path / "merged", tmp_path, "Be brief.", False, options)
    reply = ollama.ask("chat", model=name, messages=conversation(1), _debug_render_only=True)
    messages = [{"role": "system", "content": "Be brief."}, *conversation(1)]
    assert reply["_debug_info"]["rendered_template"] == tokenizer.apply_chat_template(
        messages, tokenize=False, add_generation_prompt=True, **options
    )


@pytest.mark.parametrize("thinking", [False, True])
@pytest.mark.parametrize("family", [name for name in FAMILIES if chat_template(name)])
def test_llama_cpp_writes_the_prompts_of_training(tmp_path, family, thinking):
    """Each family's tokenizer and template, on weights that any llama.cpp loads."""
    tokenizer = AutoTokenizer.from_pretrained(make_tiny_tokenizer(tmp_path / "tokenizer", family))
    model = AutoModelForCausalLM.from_pretrained(make_tiny_model(tmp_path / "weights", "smollm2"))
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.save_pretrained(tmp_path / "merged")
    (tmp_path / "merged/generation_config.json").unlink()
    options = {"enable_thinking": thinking}
    template = template_as_trained(tokenizer, HOSTILE, options)
    with serve_llama_cpp(write_gguf(tmp_path / "merged", tmp_path, tokenizer, template)) as ask:
        for messages, prompt in chats_and_prompts(tokenizer, family, HOSTILE, options):
            asked = {"messages": messages, "chat_template_kwargs": {"enable_thinking": not thinking}}
            assert ask("apply-template", **asked)["prompt"] == prompt


def test_every_route_is_tried():
    assert {case.split()[0] for case in MODELS} == set(OLLAMA_ROUTES)


@pytest.mark.parametrize("family", [name for name in FAMILIES if chat_template(name)])
def test_ollama_writes_the_prompts_of_training(ollama, tmp_path, family):
    folder = make_tiny_model(tmp_path / "merged", "smollm2")
    gguf_file = write_gguf(folder, tmp_path / "ollama", AutoTokenizer.from_pretrained(folder))
    tokenizer = AutoTokenizer.from_pretrained(make_tiny_tokenizer(tmp_path / "tokenizer", family))
    options = {"enable_thinking": False}
    has_system = family != "gemma2"
    for trained in (None, HOSTILE) if has_system else (None,):
        command = write_ollama_folder(folder, tmp_path / "ollama", tokenizer, trained, options, gguf_file)
        ollama.run(command, tmp_path / "ollama")
        for given in (None, "Be brief.") if has_system else (None,):
            for turns in (1, 3, 9):
                system = [{"role": "system", "content": given or trained}] if given or trained else []
                messages = (system if given else []) + conversation(turns)
                reply = ollama.ask(
                    "chat", model=command.split()[2], messages=messages, _debug_render_only=True
                )
                assert reply["_debug_info"]["rendered_template"] == tokenizer.apply_chat_template(
                    system + conversation(turns), tokenize=False, add_generation_prompt=True, **options
                )


def test_a_real_model_answers_alike_and_stops(ollama, tmp_path):
    folder = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"]
    )
    name, tokenizer = export(ollama, folder, tmp_path)
    facts = ollama.ask("show", model=name)["model_info"]
    assert (facts["tokenizer.ggml.pre"], facts["llama.rope.freq_base"]) == ("gpt-2", 100_000)
    difference = compare_next_tokens(ollama, name, folder, tokenizer)
    assert difference < 1

    messages = [{"role": "user", "content": "What is the capital of France? Answer in one sentence."}]
    reply = ollama.ask("chat", model=name, messages=messages, options={"num_predict": 40, "num_thread": 1})
    inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    output = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).generate(
        **inputs, max_new_tokens=40
    )
    expected = tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    assert (reply["message"]["content"], reply["done_reason"]) == (expected, "stop")
