import json
import subprocess
import sys
from functools import cache

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from peft.utils.integrations import dequantize_module_weight
from safetensors.torch import load_file, save_file
from transformers import (
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    BitsAndBytesConfig,
    GenerationConfig,
    GPT2Config,
    GPT2Model,
)

from lora_kit.export import merging
from lora_kit.export.merging import merge_adapter
from lora_kit.train.base_settings import save_base_settings
from lora_kit.train.models import prepare_quantized_layers
from tests.support.tiny_models import make_tiny_model, make_tiny_tokenizer

pytestmark = [pytest.mark.model, pytest.mark.filterwarnings("ignore::UserWarning")]

TOKENS = torch.tensor([[5, 9, 17, 33, 6, 21, 40, 7]])
TIED, UNTIED = "llama3_2", "llama3_1"
ATTENTION = ["q_proj", "v_proj"]


@pytest.fixture(scope="module")
def base_of(tmp_path_factory):
    @cache
    def make(family):
        folder = tmp_path_factory.mktemp(family)
        if family != "gpt2":
            return make_tiny_model(folder, family)
        # As the real one: Conv1D layers, stored in float32 and without the "transformer." prefix.
        config = GPT2Config(n_embd=32, n_layer=2, n_head=2, vocab_size=64, bos_token_id=0, eos_token_id=0)
        GPT2Model(config).save_pretrained(folder)
        return make_tiny_tokenizer(folder, "base")

    return make


def load(folder, loader=AutoModelForCausalLM, **options):
    model, info = loader.from_pretrained(folder, dtype=torch.float32, output_loading_info=True, **options)
    assert not info["missing_keys"]
    return model


def save_adapter(base, folder, quantization_config=None, model=None, **lora):
    """Stand in for training: move every trainable weight, then save what the notebook saves."""
    torch.manual_seed(0)
    config = LoraConfig(**{"r": 4, "lora_alpha": 12, "target_modules": "all-linear", **lora})
    model = get_peft_model(model or load(base, quantization_config=quantization_config), config).eval()
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.05 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(base)
    tokenizer.chat_template = "{{ messages[0].content }} as trained"
    tokenizer.save_pretrained(folder)
    GenerationConfig(eos_token_id=[2, 3]).save_pretrained(folder)
    return model


@torch.no_grad()
def logits(model):
    return model.eval()(input_ids=TOKENS).logits


def peft_merge(base, adapter):
    model = PeftModel.from_pretrained(load(base), adapter).merge_and_unload()
    for parameter in model.parameters():
        parameter.data = parameter.data.bfloat16().float()
    return model


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


CASES = {
    "plain": (TIED, {}),
    "dora": (TIED, {"use_dora": True}),
    "rslora": (TIED, {"use_rslora": True}),
    "patterns": (TIED, {"rank_pattern": {"q_proj": 2}, "alpha_pattern": {"v_proj": 50}}),
    "all biases": ("qwen2_5", {"bias": "all", "target_modules": ["q_proj"]}),
    "lora biases": ("qwen2_5", {"bias": "lora_only", "target_modules": ["q_proj"]}),
    "saved norms": (TIED, {"modules_to_save": ["input_layernorm", "norm"]}),
    "saved head, untied": (UNTIED, {"modules_to_save": ["lm_head", "embed_tokens"]}),
    "saved head, tied": (TIED, {"modules_to_save": ["lm_head"]}),
    "saved embeddings, tied": (TIED, {"modules_to_save": ["embed_tokens"]}),
    "saved both, tied": (TIED, {"modules_to_save": ["lm_head", "embed_tokens"]}),
    "kept tied": (TIED, {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}),
    "embedding lora": (UNTIED, {"target_modules": ["embed_tokens", "lm_head", "q_proj"]}),
    "embedding dora": (UNTIED, {"target_modules": ["embed_tokens"], "use_dora": True}),
    "token rows, tied": (TIED, {"trainable_token_indices": [5, 9]}),
    "token rows, untied": (UNTIED, {"trainable_token_indices": {"embed_tokens": [5], "lm_head": [9]}}),
    "conv1d": ("gpt2", {"bias": "all"}),
    "conv1d dora": ("gpt2", {"use_dora": True}),
    "renamed multimodal": ("gemma3_vision", {"target_modules": ATTENTION, "modules_to_save": ["lm_head"]}),
    "text half of a multimodal": ("qwen3_5", {}),
    "per-layer embeddings": ("gemma4", {"target_modules": r".*language_model.*(q|v|up)_proj"}),
    "hybrid": ("lfm2", {}),
    "fused projections": ("phi3_5", {"use_dora": True}),
    "fused experts": ("gpt_oss", {"target_parameters": ["experts.gate_up_proj", "experts.down_proj"]}),
    "stacked experts": ("qwen3_moe", {}),
}


@pytest.mark.parametrize(("family", "lora"), CASES.values(), ids=CASES)
def test_logits_equal_those_of_pefts_own_merge(base_of, tmp_path, family, lora):
    base = base_of(family)
    trained = save_adapter(base, tmp_path / "adapter", **lora)

    merged = logits(load(merge_adapter(base, None, tmp_path / "adapter", tmp_path / "merged")))

    torch.testing.assert_close(merged, logits(peft_merge(base, tmp_path / "adapter")), atol=1e-5, rtol=0)
    moved = (logits(trained) - logits(load(base))).abs().max()
    assert (merged - logits(trained)).abs().max() < moved / 20


@pytest.mark.parametrize("ensure_weight_tying", [False, True])
def test_lora_on_tied_embeddings_answers_as_the_adapter_does(base_of, tmp_path, ensure_weight_tying):
    # PEFT's own merge is no reference here: it writes each update into the one shared matrix.
    base = base_of(TIED)
    trained = save_adapter(
        base, tmp_path / "adapter", target_modules=["embed_tokens"], ensure_weight_tying=ensure_weight_tying
    )
    merged = load(merge_adapter(base, None, tmp_path / "adapter", tmp_path / "merged"))
    assert merged.config.tie_word_embeddings == ensure_weight_tying
    moved = (logits(trained) - logits(load(base))).abs().max()
    assert (logits(merged) - logits(trained)).abs().max() < moved / 20


@pytest.mark.parametrize("tied", [False, True], ids=["flan", "original"])
@pytest.mark.parametrize(
    "lora",
    [
        {},
        {"use_dora": True, "modules_to_save": ["lm_head"]},
        {"modules_to_save": ["embed_tokens"]},
        {"target_modules": ["q", "embed_tokens"]},
    ],
    ids=["plain", "saved head", "saved embeddings", "embedding lora"],
)
def test_t5_answers_as_its_adapter_does(tmp_path, tied, lora):
    base = make_tiny_model(tmp_path / "base", "t5")
    if tied:  # The first T5 has no head of its own, and scales its outputs instead.
        edit_json(base / "config.json", tie_word_embeddings=True, scale_decoder_outputs=True)
        edit_tensors(base / "model.safetensors", lambda tensors: tensors.pop("lm_head.weight"))

    def answer(model):
        return model.eval()(input_ids=TOKENS, decoder_input_ids=TOKENS.flip(1)).logits.detach()

    model = load(base, AutoModelForSeq2SeqLM)
    untrained = answer(model)
    trained = answer(save_adapter(base, tmp_path / "adapter", model=model, task_type="SEQ_2_SEQ_LM", **lora))
    merged = merge_adapter(base, None, tmp_path / "adapter", tmp_path / "merged")
    error = (answer(load(merged, AutoModelForSeq2SeqLM)) - trained).abs().max()
    assert error < (trained - untrained).abs().max() / 20


@pytest.mark.parametrize("family", [TIED, UNTIED, "gpt2", "gemma3_vision", "qwen3_5", "qwen3_moe"])
def test_a_reward_model_scores_padded_batches_as_its_adapter_does(base_of, tmp_path, family):
    base, loader = base_of(family), AutoModelForSequenceClassification
    model = loader.from_pretrained(base, num_labels=1, dtype=torch.float32)
    targets = r".*language_model.*(q|up)_proj" if family in ("gemma3_vision", "qwen3_5") else "all-linear"
    trained = save_adapter(
        base, tmp_path / "adapter", model=model, task_type="SEQ_CLS", target_modules=targets
    )
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "adapter")
    tokenizer.pad_token = "!"
    tokenizer.save_pretrained(tmp_path / "adapter")
    (tmp_path / "adapter/generation_config.json").unlink()
    model.config.get_text_config().pad_token_id = tokenizer.pad_token_id
    ids = torch.cat([TOKENS, TOKENS.flip(1)])
    ids[1, 5:] = tokenizer.pad_token_id
    batch = {"input_ids": ids, "attention_mask": ids != tokenizer.pad_token_id}

    merged = merge_adapter(base, None, tmp_path / "adapter", tmp_path / "merged")

    judge, loading = loader.from_pretrained(merged, dtype=torch.float32, output_loading_info=True)
    assert not any(loading.values())
    assert judge.config.architectures == [type(model).__name__]
    assert not (merged / "generation_config.json").exists()
    scores = trained(**batch).logits
    assert scores.shape == (2, 1)
    torch.testing.assert_close(judge(**batch).logits, scores, atol=scores.abs().max().item() / 30, rtol=0)


def test_the_config_keeps_the_arguments_that_training_had(run):
    assert load(merge_adapter(*run, {"rms_norm_eps": 0.01})).model.norm.variance_epsilon == 0.01


def test_arguments_for_one_part_of_a_config_leave_its_other_values(base_of, tmp_path):
    base, arguments = base_of("gemma3_vision"), {"text_config": {"rms_norm_eps": 0.01}}
    save_adapter(base, tmp_path / "adapter")
    merged = merge_adapter(base, None, tmp_path / "adapter", tmp_path / "merged", arguments)
    assert load(merged).config.text_config.to_dict() == load(base, **arguments).config.text_config.to_dict()


@pytest.mark.parametrize("family", [TIED, "gemma3_vision", "qwen3_5", "qwen3_moe"])
def test_keeps_the_bases_tensor_names_and_config_for_other_tools(base_of, tmp_path, monkeypatch, family):
    monkeypatch.setattr(merging, "MERGED_SHARD_BYTES", 20_000)
    base = base_of(family)
    save_adapter(base, tmp_path / "adapter")
    merged = merge_adapter(base, None, tmp_path / "adapter", tmp_path / "merged")

    shards = list(merged.glob("*.safetensors"))
    stored = {key: (t.shape, t.dtype) for shard in shards for key, t in load_file(shard).items()}
    assert len(shards) > 1
    assert stored == {key: (t.shape, t.dtype) for key, t in load_file(base / "model.safetensors").items()}
    assert json.loads((merged / "config.json").read_text()) == json.loads((base / "config.json").read_text())


def test_a_qlora_adapter_merges_and_loads_in_a_process_without_peft(base_of, tmp_path):
    base = base_of(TIED)
    save_adapter(base, tmp_path / "adapter", BitsAndBytesConfig(load_in_4bit=True))
    merged = merge_adapter(str(base), None, str(tmp_path / "adapter"), str(tmp_path / "merged"))
    script = """
import json, sys
sys.modules["peft"] = None
import torch, transformers
model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1])
template = transformers.AutoTokenizer.from_pretrained(sys.argv[1]).chat_template
dtype, stops = str(model.dtype), model.generation_config.eos_token_id
logits = model.float()(torch.tensor(json.loads(sys.argv[2]))).logits
print(json.dumps([dtype, stops, template, logits.tolist()]))
"""
    output = subprocess.check_output([sys.executable, "-c", script, merged, json.dumps(TOKENS.tolist())])
    dtype, stops, template, found = json.loads(output.splitlines()[-1])
    assert (dtype, stops, template) == ("torch.bfloat16", [2, 3], "{{ messages[0].content }} as trained")
    expected = logits(peft_merge(base, tmp_path / "adapter"))
    torch.testing.assert_close(torch.tensor(found), expected, atol=1e-4, rtol=0)


@pytest.fixture
def run(tmp_path):
    """A base model of this test's own, its adapter, and where to merge them."""
    make_tiny_model(tmp_path / "base", TIED)
    save_adapter(tmp_path / "base", tmp_path / "adapter")
    return tmp_path / "base", None, tmp_path / "adapter", tmp_path / "merged"


def edit_tensors(file, edit):
    tensors = {key: tensor.clone() for key, tensor in load_file(file).items()}
    edit(tensors)
    save_file(tensors, file)


def edit_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_a_float32_base_comes_out_in_16_bits(base_of, tmp_path):
    save_adapter(base_of("gpt2"), tmp_path / "adapter")
    merged = merge_adapter(base_of("gpt2"), None, tmp_path / "adapter", tmp_path / "merged")
    assert AutoModelForCausalLM.from_pretrained(merged).dtype == torch.bfloat16
    assert {t.dtype for t in load_file(next(merged.glob("*.safetensors"))).values()} == {torch.bfloat16}


def test_running_twice_or_after_an_interruption_does_no_harm(run, tmp_path, monkeypatch):
    first = contents(merge_adapter(*run))

    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(merging, "save_file", interrupt)
        merge_adapter(*run)
    assert contents(tmp_path / "merged") == first

    (tmp_path / "merged.unfinished").mkdir()  # What a killed kernel leaves.
    (tmp_path / "merged.unfinished" / "7.part").write_text("half")
    assert contents(merge_adapter(*run)) == first
    assert sorted(path.name for path in tmp_path.iterdir()) == ["adapter", "base", "merged"]


Q_PROJ = "base_model.model.model.layers.0.self_attn.q_proj.lora_A.weight"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda t: t.update({Q_PROJ.replace(".0.", ".99."): t[Q_PROJ].clone()}), "layers.99.*match nothing"),
        (lambda t: t.pop(Q_PROJ), "has no .*q_proj.lora_A"),
        (lambda t: t.update({Q_PROJ: torch.zeros(4, 3)}), "right shape"),
        (lambda t: t[Q_PROJ].fill_(float("nan")), "not finite"),
    ],
)
def test_never_merges_part_of_an_adapter(run, tmp_path, edit, message):
    edit_tensors(tmp_path / "adapter" / "adapter_model.safetensors", edit)
    with pytest.raises(ValueError, match=message):
        merge_adapter(*run)
    assert not list(tmp_path.glob("merged*"))


@pytest.mark.parametrize("method", ["bitsandbytes", "mxfp4"])
def test_a_quantized_base_is_explained(run, tmp_path, method):
    edit_json(tmp_path / "base" / "config.json", quantization_config={"quant_method": method})
    with pytest.raises(ValueError, match=f"stored quantized \\({method}\\).*16-bit release"):
        merge_adapter(*run)


def test_a_base_without_safetensors_is_explained(run, tmp_path):
    (tmp_path / "base" / "model.safetensors").rename(tmp_path / "base" / "pytorch_model.bin")
    with pytest.raises(ValueError, match="safetensors files only"):
        merge_adapter(*run)


def test_an_adapter_that_changed_its_base_is_explained(run, tmp_path):
    edit_json(tmp_path / "adapter" / "adapter_config.json", init_lora_weights="pissa")
    with pytest.raises(ValueError, match="changed the base weights"):
        merge_adapter(*run)


@pytest.mark.parametrize("target", ["base", "adapter", ".", "notes"])
def test_does_not_replace_other_files(run, tmp_path, target):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "mine.txt").write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(ValueError, match="Choose a new folder"):
        merge_adapter(*run[:3], tmp_path / target)
    assert sorted(tmp_path.rglob("*")) == before


NF4 = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True}


@pytest.mark.parametrize(
    ("family", "quantization"),
    [
        (TIED, NF4),
        (UNTIED, {"load_in_4bit": True, "llm_int8_skip_modules": ["lm_head", "up_proj"]}),
        (UNTIED, {"load_in_8bit": True, "llm_int8_threshold": 0.0}),
        ("gpt2", NF4),
        ("gemma3_vision", NF4),
    ],
    ids=str,
)
def test_the_merge_goes_into_the_weights_that_the_adapter_saw(base_of, tmp_path, family, quantization):
    base = base_of(family)
    quantized = load(base, quantization_config=BitsAndBytesConfig(**quantization))
    prepare_quantized_layers(quantized)
    trained = save_adapter(base, tmp_path / "adapter", model=quantized)
    save_base_settings(tmp_path / "adapter", trained)

    merged = load(merge_adapter(base, None, tmp_path / "adapter", tmp_path / "merged"))

    weights, compared = merged.state_dict(), 0
    for name, layer in trained.get_base_model().named_modules():
        if hasattr(layer, "lora_A") and type(layer).__name__ in ("Linear4bit", "Linear8bitLt"):
            seen = (
                dequantize_module_weight(layer.base_layer)
                + layer.lora_B.default.weight @ layer.lora_A.default.weight * 3
            )
            seen = seen.T if family == "gpt2" else seen
            torch.testing.assert_close(weights[f"{name}.weight"], seen, rtol=2**-8, atol=1e-5)
            compared += 1
    assert compared >= 8
    if "load_in_4bit" in quantization:  # 8-bit layers round their inputs too.
        unrounded = logits(peft_merge(base, tmp_path / "adapter"))
        assert (logits(merged) - logits(trained)).norm() < (unrounded - logits(trained)).norm() / 4
