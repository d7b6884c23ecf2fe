"""Reads an Architecture from config.json, the way transformers would build the model."""

from collections.abc import Mapping
from typing import Any

from .architecture import Architecture, Layer, Module, checked_depth
from .encoder_decoders import SEQ2SEQ_FAMILIES, read_encoder_decoder
from .encoders import read_encoder
from .image_encoders import IMAGE_ENCODERS, read_image_encoder
from .towers import towers_of
from .whisper import read_whisper

Config = Mapping[str, Any]

_GEMMA = {
    "hidden_size": 2304,
    "intermediate_size": 9216,
    "num_hidden_layers": 26,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "tie_word_embeddings": True,
    "sliding_window": 4096,
    "max_position_embeddings": 131072,
}
# The modelled families, each with the defaults of its config class that published configs rely on.
FAMILIES: dict[str, Config] = {
    "gemma": {"head_dim": 256, "tie_word_embeddings": True},
    "gemma2": _GEMMA | {"vocab_size": 256000, "sliding_window_pattern": 2, "max_position_embeddings": 8192},
    "gemma3": _GEMMA | {"vocab_size": 262208, "sliding_window_pattern": 6},
    "gemma4": _GEMMA
    | {
        "vocab_size": 262144,
        "num_hidden_layers": 30,
        "sliding_window": 512,
        "sliding_window_pattern": 6,
        "hidden_size_per_layer_input": 256,
        "vocab_size_per_layer_input": 262144,
    },
    "gpt_oss": {"attention_bias": True, "head_dim": 64, "sliding_window": 128, "sliding_window_pattern": 2},
    "granite": {},
    "granitemoehybrid": {"num_local_experts": 8, "shared_intermediate_size": 1024},
    "lfm2": {"tie_word_embeddings": True, "block_auto_adjust_ff_dim": True, "block_ffn_dim_multiplier": 1.0},
    "llama": {},
    "mistral": {"sliding_window": 4096},
    "mixtral": {},
    "olmo2": {},
    "olmo3": {"sliding_window": 4096, "sliding_window_pattern": 4},
    "olmoe": {},
    "phi3": {},
    "qwen2": {},
    "qwen3": {"head_dim": 128},
    "qwen3_5": {"head_dim": 256, "full_attention_interval": 4},
    "qwen3_moe": {},
    "smollm3": {"tie_word_embeddings": True},
}
# What older and other architectures call the same things.
_OTHER_NAMES = {
    "hidden_size": ("n_embd", "d_model", "n_embed", "dim"),
    "intermediate_size": ("n_inner", "ffn_dim", "ffn_hidden_size", "hidden_dim"),
    "num_hidden_layers": ("n_layer", "n_layers", "num_layers"),
    "num_attention_heads": ("n_head", "n_heads", "num_heads", "attention_heads"),
    "max_position_embeddings": ("n_positions", "max_seq_len"),
    "num_local_experts": ("num_experts", "n_routed_experts", "moe_num_experts"),
    "num_experts_per_tok": ("top_k_experts", "moe_k"),
}
_SANDWICH = ("post_attention_layernorm", "post_feedforward_layernorm")
_GEMMA_NORMS = ("input_layernorm", "pre_feedforward_layernorm", *_SANDWICH)
_LAYER_NORMS = {
    "gemma2": _GEMMA_NORMS,
    "gemma3": _GEMMA_NORMS,
    "gemma4": _GEMMA_NORMS,
    "olmo2": _SANDWICH,
    "olmo3": _SANDWICH,
    "lfm2": ("operator_norm", "ffn_norm"),
}
# The vision models whose language layers are those of another family.
_LANGUAGE_MODELS = {"idefics3": "llama", "smolvlm": "llama", "qwen2_5_vl": "qwen2", "qwen3_vl": "qwen3"}
ATTENTION_LAYERS = ("attention", "full_attention", "sliding_attention")


def family_of(model_type: str) -> str:
    return _LANGUAGE_MODELS.get(model_type) or model_type.removesuffix("_text")


def text_config(config: Config) -> dict[str, Any]:
    """The language model's settings under their usual names, with defaults filled in."""
    given = config.get("text_config") or config
    text = {**FAMILIES.get(family_of(config["model_type"]), {}), **given}
    for name, others in _OTHER_NAMES.items():
        if text.get(name) is None:
            text[name] = next((text[other] for other in others if text.get(other)), None)
    return text


def read_architecture(config: Config, encoder: bool = False) -> Architecture:
    """Raises ValueError when the config does not give the model's dimensions."""
    try:
        if encoder:
            return _checked(read_encoder(text_config(config)))
        if config["model_type"] in IMAGE_ENCODERS:
            return _checked(read_image_encoder(config))
        if config["model_type"] == "whisper":
            return _checked(read_whisper(config))
        seq2seq = config["model_type"] in SEQ2SEQ_FAMILIES
        return _checked(read_encoder_decoder(config) if seq2seq else _decoder(config))
    except (ArithmeticError, AttributeError, LookupError, TypeError) as error:
        raise ValueError("the config does not give the model's dimensions") from error


def _decoder(config: Config) -> Architecture:
    text, family = text_config(config), family_of(config["model_type"])
    hidden, vocab, depth = text["hidden_size"], text["vocab_size"], checked_depth(text["num_hidden_layers"])
    unusual_layers = family == "granitemoehybrid" and set(text["layer_types"]) - set(ATTENTION_LAYERS)
    unusual_experts = family in ("granitemoehybrid", "gemma4") and text["num_local_experts"]
    modelled = family in FAMILIES and not (unusual_layers or unusual_experts)
    has_towers = config["model_type"] in ("gemma3", "gemma4")
    prefix = "model.language_model" if has_towers else "model"
    if config["model_type"] in _LANGUAGE_MODELS:
        prefix = "model.text_model" if family == "llama" else "model.language_model"
        text["tie_word_embeddings"] = config.get("tie_word_embeddings", text.get("tie_word_embeddings"))
    outer = [
        Module(f"{prefix}.embed_tokens", "embedding", vocab, hidden),
        Module(f"{prefix}.{'embedding_norm' if family == 'lfm2' else 'norm'}", "norm", 1, hidden),
        Module("lm_head", "head", hidden, vocab),
    ]
    per_layer = text["hidden_size_per_layer_input"] or 0 if family == "gemma4" else 0
    if per_layer:
        rows = text["vocab_size_per_layer_input"]
        outer += [
            Module(f"{prefix}.embed_tokens_per_layer", "embedding", rows, depth * per_layer),
            Module(f"{prefix}.per_layer_model_projection", "linear", hidden, depth * per_layer),
            Module(f"{prefix}.per_layer_projection_norm", "norm", depth, per_layer),
        ]
    return Architecture(
        model_type=config["model_type"],
        modelled=modelled,
        hidden_size=hidden,
        vocab_size=vocab,
        tied=bool(text.get("tie_word_embeddings", text.get("tie_embedding", False))),
        prefix=prefix,
        layers=tuple(_layer(family if modelled else "llama", text, index) for index in range(depth)),
        outer=tuple(outer),
        towers=towers_of(config, hidden) if has_towers else (),
        per_layer_input=per_layer,
    )


def _checked(architecture: Architecture) -> Architecture:
    sizes = [size for m in architecture.stored_modules for size in (m.inputs, m.outputs, m.copies)]
    sizes += [size for layer in architecture.layers for size in (layer.heads, layer.window or 1)]
    sizes += [layer.active_experts or 1 for layer in architecture.layers]
    if not all(type(size) is int and 0 < size < 2**31 for size in sizes):
        raise ValueError("the config's dimensions are not positive whole numbers")
    return architecture


def _layer_type(family: str, text: Config, index: int) -> str:
    if text.get("layer_types"):
        return str(text["layer_types"][index])
    if family == "lfm2" and text.get("full_attn_idxs") is not None:
        return "full_attention" if index in text["full_attn_idxs"] else "conv"
    if family == "qwen3_5":
        return "linear_attention" if (index + 1) % text["full_attention_interval"] else "full_attention"
    if text.get("sliding_window_pattern") and family != "llama":
        return "sliding_attention" if (index + 1) % text["sliding_window_pattern"] else "full_attention"
    sliding = text.get("sliding_window") and text.get("use_sliding_window", True)
    return "sliding_attention" if sliding else "full_attention"


def _layer(family: str, text: Config, index: int) -> Layer:
    hidden, layer_type = text["hidden_size"], _layer_type(family, text, index)
    if family == "lfm2" and layer_type == "conv":
        layer = _short_convolution(text)
    elif family == "qwen3_5" and layer_type == "linear_attention":
        layer = _delta_rule(text)
    else:
        layer = _attention(family, text, index, layer_type == "sliding_attention")
    dense_anyway = index in (text.get("mlp_only_layers") or ()) or (index + 1) % text.get(
        "decoder_sparse_step", 1
    )
    layer = (_experts if text["num_local_experts"] and not dense_anyway else _mlp)(family, text, layer)
    norms = _LAYER_NORMS.get(family, ("input_layernorm", "post_attention_layernorm"))
    modules = [Module(name, "norm", 1, hidden) for name in norms]
    if family == "gemma4" and (width := text["hidden_size_per_layer_input"]):
        modules += [
            Module("per_layer_input_gate", "linear", hidden, width, reads="stream"),
            Module("per_layer_projection", "linear", width, hidden, reads="per layer"),
            Module("post_per_layer_input_norm", "norm", 1, hidden),
        ]
    return layer._replace(modules=(*layer.modules, *modules))


def _attention(family: str, text: Config, index: int, sliding: bool) -> Layer:
    hidden = text["hidden_size"]
    heads = text["num_attention_heads"] or max(hidden // 128, 1)
    kv_heads, head_dim = text.get("num_key_value_heads") or heads, text.get("head_dim") or hidden // heads
    shares_kv = keys_are_values = False
    if family == "gemma4":
        shares_kv = index >= text["num_hidden_layers"] - text.get("num_kv_shared_layers", 0)
        keys_are_values = not sliding and text.get("attention_k_eq_v", False)
        if "per_layer_config" in text:
            own = {int(key): value for key, value in text["per_layer_config"].items()}.get(index, {})
            head_dim, kv_heads = own.get("head_dim", head_dim), own.get("num_key_value_heads", kv_heads)
        elif not sliding:
            head_dim = text.get("global_head_dim", 512)
            kv_heads = (keys_are_values and text.get("num_global_key_value_heads")) or kv_heads
    query, key = heads * head_dim, kv_heads * head_dim
    bias = bool(text.get("attention_bias")) and family not in ("qwen2", "mistral", "mixtral", "phi3", "lfm2")
    if family == "phi3":
        widths = {"qkv_proj": query + 2 * key}
    else:
        widths = {"q_proj": query * (2 if family == "qwen3_5" else 1)}
        widths |= {} if shares_kv else {"k_proj": key} | ({} if keys_are_values else {"v_proj": key})
    modules = [
        Module(f"self_attn.{name}", "linear", hidden, width, bias or family == "qwen2", "mixer input")
        for name, width in widths.items()
    ]
    output = "out_proj" if family == "lfm2" else "o_proj"
    modules.append(Module(f"self_attn.{output}", "linear", query, hidden, bias, "mixer output"))
    for letter, count in (("q", heads), ("k", kv_heads))[: 1 if shares_kv else 2]:
        if family in ("olmo2", "olmo3", "olmoe"):
            modules.append(Module(f"self_attn.{letter}_norm", "norm", 1, count * head_dim))
        elif family in ("qwen3", "qwen3_moe", "qwen3_5", "gemma3", "gemma4", "lfm2"):
            name = "layernorm" if family == "lfm2" else "norm"
            modules.append(Module(f"self_attn.{letter}_{name}", "norm", count, head_dim))
    if family == "gpt_oss":
        modules.append(Module("self_attn.sinks", "other", 1, heads))
    window = text.get("sliding_window") if sliding else None
    return Layer(tuple(modules), "attention", heads, kv_heads, head_dim, window, 0, shares_kv=shares_kv)


def _short_convolution(text: Config) -> Layer:
    hidden, bias = text["hidden_size"], bool(text.get("conv_bias"))
    modules = (
        Module("conv.conv", "other", text.get("conv_L_cache", 3), hidden, bias),
        Module("conv.in_proj", "linear", hidden, 3 * hidden, bias, "mixer input"),
        Module("conv.out_proj", "linear", hidden, hidden, bias, "mixer output"),
    )
    return Layer(modules, "convolution", 1, 1, hidden, None, 0)


def _delta_rule(text: Config) -> Layer:
    hidden = text["hidden_size"]
    heads, kv_heads = text.get("linear_num_value_heads", 32), text.get("linear_num_key_heads", 16)
    head_dim = text.get("linear_value_head_dim", 128)
    value = heads * head_dim
    mixed = value + 2 * kv_heads * text.get("linear_key_head_dim", 128)
    widths = {"in_proj_qkv": mixed, "in_proj_z": value, "in_proj_b": heads, "in_proj_a": heads}
    modules = (
        *(Module(f"linear_attn.{n}", "linear", hidden, w, reads="mixer input") for n, w in widths.items()),
        Module("linear_attn.out_proj", "linear", value, hidden, reads="mixer output"),
        Module("linear_attn.conv1d", "other", text.get("linear_conv_kernel_dim", 4), mixed),
        Module("linear_attn.norm", "norm", heads, head_dim),
        Module("linear_attn.dt_bias", "other", 1, heads),
        Module("linear_attn.A_log", "other", 1, heads),
    )
    return Layer(modules, "delta_rule", heads, kv_heads, head_dim, None, 0)


def _mlp(family: str, text: Config, layer: Layer) -> Layer:
    hidden = text["hidden_size"]
    width = text["intermediate_size"] or 4 * hidden
    ups, down = ["mlp.gate_proj", "mlp.up_proj"], "mlp.down_proj"
    if family == "phi3":
        ups = ["mlp.gate_up_proj"]
    elif family == "granitemoehybrid":
        width = text["shared_intermediate_size"]
        ups, down = ["shared_mlp.input_linear"], "shared_mlp.output_linear"
    elif family == "lfm2":
        width = _lfm2_width(text)
        ups, down = ["feed_forward.w1", "feed_forward.w3"], "feed_forward.w2"
    elif layer.shares_kv and text.get("use_double_wide_mlp"):
        width *= 2
    bias = bool(text.get("mlp_bias")) and family in ("llama", "granite", "smollm3")
    modules = [Module(path, "linear", hidden, 2 * width // len(ups), bias, "mlp input") for path in ups]
    modules.append(Module(down, "linear", width, hidden, bias, "mlp output"))
    return layer._replace(modules=(*layer.modules, *modules), mlp_width=width)


def _lfm2_width(text: Config) -> int:
    width = text.get("block_ff_dim") or text["intermediate_size"]
    if text["block_auto_adjust_ff_dim"]:
        width = 2 * width // 3
        if (multiplier := text["block_ffn_dim_multiplier"]) is not None:
            multiple = text.get("block_multiple_of", 256)
            width = -(-int(multiplier * width) // multiple) * multiple
    return width


def _experts(family: str, text: Config, layer: Layer) -> Layer:
    hidden, count, bias = text["hidden_size"], text["num_local_experts"], family == "gpt_oss"
    width = text.get("moe_intermediate_size") or text["intermediate_size"]
    modules = (
        Module("mlp.router" if family == "gpt_oss" else "mlp.gate", "router", hidden, count, bias),
        Module("mlp.experts.gate_up_proj", "experts", hidden, 2 * width, bias, copies=count),
        Module("mlp.experts.down_proj", "experts", width, hidden, bias, copies=count),
    )
    active = text["num_experts_per_tok"] or min(count, 8)
    return layer._replace(modules=(*layer.modules, *modules), active_experts=active, expert_width=width)
