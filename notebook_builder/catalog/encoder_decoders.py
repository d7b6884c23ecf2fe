"""Reads the Architecture of a model of the T5 family, the way transformers would build it."""

from collections.abc import Mapping
from typing import Any

from .architecture import Architecture, Layer, Module, checked_depth

_T5 = {"d_kv": 64, "relative_attention_num_buckets": 32, "feed_forward_proj": "relu"}
_MULTILINGUAL = _T5 | {"feed_forward_proj": "gated-gelu"}
# Each with the defaults of its config class that published configs rely on.
SEQ2SEQ_FAMILIES: dict[str, Mapping[str, Any]] = {"t5": _T5, "mt5": _MULTILINGUAL, "umt5": _MULTILINGUAL}


def read_encoder_decoder(given: Mapping[str, Any]) -> Architecture:
    config = {**SEQ2SEQ_FAMILIES[given["model_type"]], **given}
    hidden, vocab = config["d_model"], config["vocab_size"]
    depths = [
        checked_depth(config.get(name) or config["num_layers"])
        for name in ("num_layers", "num_decoder_layers")
    ]
    outer = [Module("shared", "embedding", vocab, hidden)]
    for stack in ("encoder", "decoder"):
        outer.append(Module(f"{stack}.embed_tokens", "embedding", vocab, hidden, borrowed=True))
        outer.append(Module(f"{stack}.final_layer_norm", "norm", 1, hidden))
    # transformers marks every T5 as tied, yet keeps a head that the checkpoint stores with other values.
    # Those are the checkpoints that said so before it saved them again, and every published mT5.
    own_head = config["model_type"] == "mt5" or any(
        config.get(key) is False for key in ("tie_word_embeddings", "scale_decoder_outputs")
    )
    return Architecture(
        model_type=config["model_type"],
        modelled=True,
        hidden_size=hidden,
        vocab_size=vocab,
        tied=not own_head,
        prefix="",
        layers=(
            *(_block(config, index, ("SelfAttention",)) for index in range(depths[0])),
            *(_block(config, index, ("SelfAttention", "EncDecAttention")) for index in range(depths[1])),
        ),
        outer=(*outer, Module("lm_head", "head", hidden, vocab)),
        encoder_depth=depths[0],
    )


def _block(config: Mapping[str, Any], index: int, attentions: tuple[str, ...]) -> Layer:
    hidden, heads, width = config["d_model"], config["num_heads"], config["d_ff"]
    inner, modules = heads * config["d_kv"], []
    for place, attention in enumerate(attentions):
        path = f"layer.{place}.{attention}"
        for name in "qkv":
            reads = "encoder output" if place and name != "q" else "mixer input"
            modules.append(Module(f"{path}.{name}", "linear", hidden, inner, reads=reads))
        modules.append(Module(f"{path}.o", "linear", inner, hidden, reads="mixer output"))
    if index == 0 or config["model_type"] == "umt5":
        buckets = config["relative_attention_num_buckets"]
        modules.append(Module("layer.0.SelfAttention.relative_attention_bias", "embedding", buckets, heads))
    path = f"layer.{len(attentions)}.DenseReluDense"
    ups = ("wi_0", "wi_1") if config["feed_forward_proj"].startswith("gated") else ("wi",)
    modules += [Module(f"{path}.{name}", "linear", hidden, width, reads="mlp input") for name in ups]
    modules.append(Module(f"{path}.wo", "linear", width, hidden, reads="mlp output", quantizable=False))
    modules += [Module(f"layer.{n}.layer_norm", "norm", 1, hidden) for n in range(len(attentions) + 1)]
    return Layer(tuple(modules), "attention", heads, heads, config["d_kv"], None, width)
