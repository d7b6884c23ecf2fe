"""Write a merged model as an 8-bit GGUF file, for Ollama and llama.cpp. Nothing is compiled."""

import json
import math
import warnings
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
import torch
from safetensors import safe_open
from tokenizers import Regex, pre_tokenizers
from transformers import AutoConfig, GenerationConfig, PreTrainedConfig, TokenizersBackend

# transformers' model_type, and llama.cpp's name for the architecture.
GGUF_ARCHITECTURES = {
    "llama": "llama",
    "mistral": "llama",
    "qwen2": "qwen2",
    "qwen3": "qwen3",
    "gemma2": "gemma2",
    "gemma3": "gemma3",
    "gemma3_text": "gemma3",
    "phi3": "phi3",
    "olmo2": "olmo2",
    "smollm3": "smollm3",
    "granite": "granite",
    "granitemoehybrid": "granite",
}


def name_gguf_pre_tokenizer(tokenizer: TokenizersBackend) -> str:
    """A GGUF file holds only the name of a rule for splitting text into words. Find the one that agrees."""
    suffix = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
    lead, rest = r"[^\r\n\p{L}\p{N}]?", r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    upper, lower = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
    cased = f"{lead}(?:{upper}*{lower}+|{upper}+{lower}*)"
    rest_with_slash = rest.replace(r"+[\r\n]*", r"+[\r\n/]*")
    whole_words = getattr(tokenizer.backend_tokenizer.model, "ignore_merges", False)
    patterns = {
        "qwen2": suffix + "|" + lead + r"\p{L}+|\p{N}" + rest,
        "llama-bpe" if whole_words else "dbrx": suffix + "|" + lead + r"\p{L}+|\p{N}{1,3}" + rest,
        "gpt-4o": cased + suffix + r"?|\p{N}{1,3}" + rest_with_slash,
        "tekken": cased + r"|\p{N}" + rest_with_slash,
    }
    rules: dict[str, pre_tokenizers.PreTokenizer] = {
        name: pre_tokenizers.Split(Regex(pattern), "isolated") for name, pattern in patterns.items()
    }
    rules["gpt-2"] = pre_tokenizers.ByteLevel(add_prefix_space=False)
    rules["smollm"] = pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), rules["gpt-2"]])

    def words(rule: pre_tokenizers.PreTokenizer) -> set[tuple[int, int]]:
        probe = "I'LL pay 1234567.89 (it's camelCase)...\n\n  a_b:\n/c\t=  42,\r\nCafé 日本語 हिन्दी 🙂!  "
        return {span for _, span in rule.pre_tokenize_str(probe)}

    expected = words(tokenizer.backend_tokenizer.pre_tokenizer)
    closest = min(rules, key=lambda name: len(words(rules[name]) ^ expected))
    if words(rules[closest]) != expected:
        warnings.warn(
            f"This tokenizer splits words in a way of its own. The GGUF file names the closest, {closest}, "
            "so answers may differ a little from the notebook's.",
            stacklevel=2,
        )
    return closest


def add_gguf_tokenizer(
    writer: gguf.GGUFWriter,
    tokenizer: TokenizersBackend,
    size: int,
    stop_ids: list[int],
    chat_template: str = "",
) -> None:
    saved = json.loads(tokenizer.backend_tokenizer.to_str())
    if saved["model"]["type"] != "BPE":
        raise ValueError(f"A {saved['model']['type']} tokenizer needs llama.cpp's convert_hf_to_gguf.py.")
    sentencepiece = saved["model"]["byte_fallback"]
    names = {index: token for token, index in tokenizer.get_vocab().items()}
    # The embeddings often have more rows than there are tokens.
    tokens = [names.get(index, f"[PAD{index}]") for index in range(size)]
    kinds = dict.fromkeys(names.values(), gguf.TokenType.NORMAL)
    for added in saved["added_tokens"]:
        if added["special"] or not (sentencepiece and "▁" in added["content"]):
            kinds[added["content"]] = (
                gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
            )

    if sentencepiece:
        kinds |= {f"<0x{byte:02X}>": gguf.TokenType.BYTE for byte in range(256)}
        # llama.cpp joins the pair with the best score first, as transformers joins the earliest merge.
        merges = saved["model"]["merges"]
        ranks = {"".join(pair): rank for rank, pair in reversed(list(enumerate(merges)))}
        writer.add_tokenizer_model("llama")
        writer.add_token_scores([-float(ranks.get(token, len(merges))) for token in tokens])
        writer.add_add_space_prefix("▁" in "".join(tokenizer.tokenize(tokenizer.eos_token + "a")))
    else:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(name_gguf_pre_tokenizer(tokenizer))
        writer.add_token_merges([" ".join(pair) for pair in saved["model"]["merges"]])
    writer.add_token_list(tokens)
    writer.add_token_types([int(kinds.get(token, gguf.TokenType.UNUSED)) for token in tokens])

    writer.add_add_bos_token(False)  # The template writes it, as it did in training.
    if tokenizer.bos_token_id is not None:
        writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_array("tokenizer.ggml.eos_token_ids", stop_ids)
    if tokenizer.chat_template:
        writer.add_chat_template(chat_template or tokenizer.get_chat_template())
        chat = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "ANSWER"}]
        ending = tokenizer.apply_chat_template(chat, tokenize=False).rpartition("ANSWER")[2]
        ending_ids = tokenizer.encode(ending, add_special_tokens=False)
        writer.add_eot_token_id(next((token for token in ending_ids if token in stop_ids), stop_ids[0]))


def add_gguf_settings(writer: gguf.GGUFWriter, config: PreTrainedConfig) -> dict[str, torch.Tensor]:
    """Describe the architecture. Returns the rope settings that GGUF stores as tensors."""
    head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(getattr(config, "shared_intermediate_size", config.intermediate_size))
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    if writer.arch in ("gemma2", "gemma3"):
        writer.add_sliding_window(config.sliding_window)
    if writer.arch == "gemma2":
        writer.add_attn_logit_softcapping(config.attn_logit_softcapping)
        writer.add_final_logit_softcapping(config.final_logit_softcapping)
    if writer.arch == "granite":
        writer.add_attention_scale(config.attention_multiplier)
        writer.add_embedding_scale(config.embedding_multiplier)
        writer.add_residual_scale(config.residual_multiplier)
        writer.add_logit_scale(config.logits_scaling)

    rope = config.rope_parameters.get("full_attention", config.rope_parameters)
    rotated = int(head_size * rope.get("partial_rotary_factor", 1))
    trained_length = rope.get("original_max_position_embeddings")
    writer.add_rope_freq_base(rope["rope_theta"])
    writer.add_rope_dimension_count(rotated)
    if rope["rope_type"] == "llama3":
        wavelengths = 2 * math.pi * rope["rope_theta"] ** (torch.arange(0, rotated, 2) / rotated)
        low, high = rope["low_freq_factor"], rope["high_freq_factor"]
        kept = ((trained_length / wavelengths - low) / (high - low)).clamp(0, 1)
        return {"rope_freqs.weight": 1 / (kept + (1 - kept) / rope["factor"])}
    if rope["rope_type"] == "longrope":
        writer.add_rope_scaling_orig_ctx_len(trained_length)
        stretch = math.log(config.max_position_embeddings / trained_length) / math.log(trained_length)
        writer.add_rope_scaling_attn_factors(rope.get("attention_factor") or math.sqrt(1 + stretch))
        return {f"rope_factors_{n}.weight": torch.tensor(rope[f"{n}_factor"]) for n in ("long", "short")}
    if rope["rope_type"] == "linear":
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(rope["factor"])
    elif rope["rope_type"] != "default":
        raise ValueError(f"Rope scaling of type {rope['rope_type']} needs llama.cpp's convert_hf_to_gguf.py.")
    return {}


def to_gguf_layout(
    key: str, tensor: torch.Tensor, architecture: str, config: PreTrainedConfig
) -> dict[str, torch.Tensor]:
    """One stored tensor, arranged as llama.cpp expects and still under transformers' names."""
    if "vision_tower" in key or "multi_modal_projector" in key or key.endswith("inv_freq"):
        return {}
    key = key.replace("language_model.", "").replace("shared_mlp.output_linear", "mlp.down_proj")
    if "shared_mlp.input_linear" in key:
        names = [key.replace("shared_mlp.input_linear", f"mlp.{half}_proj") for half in ("gate", "up")]
        return dict(zip(names, tensor.chunk(2), strict=True))
    if architecture in ("llama", "smollm3", "granite") and (".q_proj" in key or ".k_proj" in key):
        # llama.cpp rotates neighbouring rows together; transformers pairs the two halves of a head.
        heads = config.num_attention_heads if ".q_proj" in key else config.num_key_value_heads
        tensor = tensor.unflatten(0, (heads, 2, -1)).transpose(1, 2).flatten(0, 2)
    if architecture.startswith("gemma") and key.endswith("norm.weight"):
        tensor = tensor.float() + 1
    return {key: tensor}


def gguf_storage(tensor: torch.Tensor) -> gguf.GGMLQuantizationType:
    fits_blocks = tensor.dim() == 2 and tensor.shape[1] % 32 == 0
    return gguf.GGMLQuantizationType.Q8_0 if fits_blocks else gguf.GGMLQuantizationType.F32


def write_gguf(
    model_dir: str | Path, gguf_dir: str | Path, tokenizer: TokenizersBackend, chat_template: str = ""
) -> Path | None:
    """Write `gguf_dir`/model-q8_0.gguf a tensor at a time. Returns None for other architectures.

    `chat_template` goes into the file in place of the tokenizer's own.
    """
    whole_config = AutoConfig.from_pretrained(model_dir)
    config = whole_config.get_text_config()
    architecture = GGUF_ARCHITECTURES.get(whole_config.model_type)
    has_mamba = {"mamba", "linear_attention"} & set(getattr(config, "layer_types", None) or [])
    experts = getattr(config, "num_local_experts", 0)
    if architecture is None or has_mamba or experts:
        return None
    if architecture == "gemma2" and not config.tie_word_embeddings:
        raise ValueError(
            "GGUF has no place for Gemma 2's output layer. Train without lm_head and embed_tokens."
        )
    stop_ids = [tokenizer.eos_token_id]
    has_settings = (Path(model_dir) / "generation_config.json").exists()
    generation = GenerationConfig.from_pretrained(model_dir) if has_settings else GenerationConfig()
    stops = generation.eos_token_id
    stop_ids += [stops] if isinstance(stops, int) else stops or []

    target = Path(gguf_dir) / "model-q8_0.gguf"
    target.parent.mkdir(parents=True, exist_ok=True)
    unfinished = target.with_suffix(".unfinished")
    writer = gguf.GGUFWriter(unfinished, architecture)
    rope_tensors = add_gguf_settings(writer, config)
    # Unless the file says otherwise, llama.cpp samples.
    writer.add_sampling_temp((generation.temperature or 1.0) if generation.do_sample else 0.0)
    add_gguf_tokenizer(writer, tokenizer, config.vocab_size, list(dict.fromkeys(stop_ids)), chat_template)
    architecture_id = {name: known for known, name in gguf.MODEL_ARCH_NAMES.items()}[architecture]
    gguf_names = gguf.get_tensor_name_map(architecture_id, config.num_hidden_layers)

    def tensors(shapes_only: bool) -> Iterator[tuple[str, torch.Tensor]]:
        yield from rope_tensors.items()
        for file in sorted(Path(model_dir).glob("model*.safetensors")):
            with safe_open(file, "pt", backend="pread") as stored:
                for key in list(stored.keys()):
                    empty = torch.empty(stored.get_slice(key).get_shape(), device="meta")
                    whole = empty if shapes_only else stored.get_tensor(key)
                    for name, tensor in to_gguf_layout(key, whole, architecture, config).items():
                        if not (gguf_name := gguf_names.get_name(name, (".weight", ".bias"))):
                            raise ValueError(f"The tensor {key} needs llama.cpp's convert_hf_to_gguf.py.")
                        yield gguf_name, tensor

    for name, tensor in tensors(shapes_only=True):
        size = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, gguf_storage(tensor)))
        writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, gguf_storage(tensor))
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for _, tensor in tensors(shapes_only=False):
            pieces = [
                gguf.quantize(rows.float().numpy(), gguf_storage(tensor)) for rows in tensor.split(1024)
            ]
            writer.write_tensor_data(np.concatenate(pieces))
        writer.close()
        return unfinished.replace(target)
    finally:
        writer.close()
        unfinished.unlink(missing_ok=True)
