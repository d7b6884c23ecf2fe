"""Reads the Architecture of a Whisper model, and knows the names of its languages."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from .architecture import Architecture, Layer, Module, checked_depth

ENGLISH_VOCABULARY = 51_864  # That of the models whose names end in .en.
FRAMES = 1500  # What the encoder makes of any clip, which is padded to 30 seconds.
# What a Whisper model is taken to be where its config cannot be read.
LARGE = {"d_model": 1280, "vocab_size": 51866, "num_mel_bins": 128} | {
    f"{stack}_{name}": size
    for stack in ("encoder", "decoder")
    for name, size in (("layers", 32), ("attention_heads", 20), ("ffn_dim", 5120))
}


@cache
def language_codes() -> dict[str, str]:
    """By name, and by the code itself. A test compares them with transformers' own."""
    codes = json.loads(Path(__file__).with_name("languages.json").read_text(encoding="utf-8"))
    return codes | {code: code for code in codes.values()}


def read_whisper(config: Mapping[str, int]) -> Architecture:
    hidden, vocab = config["d_model"], config["vocab_size"]
    depths = checked_depth(config["encoder_layers"]), checked_depth(config["decoder_layers"])
    return Architecture(
        model_type="whisper",
        modelled=True,
        hidden_size=hidden,
        vocab_size=vocab,
        tied=True,
        prefix="model",
        layers=(*[_layer(config, "encoder")] * depths[0], *[_layer(config, "decoder")] * depths[1]),
        outer=(
            Module("model.encoder.conv1", "other", 3 * config.get("num_mel_bins", 80), hidden, True),
            Module("model.encoder.conv2", "other", 3 * hidden, hidden, True),
            Module(
                "model.encoder.embed_positions", "other", config.get("max_source_positions", FRAMES), hidden
            ),
            Module("model.decoder.embed_tokens", "embedding", vocab, hidden),
            Module("model.decoder.embed_positions", "other", config.get("max_target_positions", 448), hidden),
            *(
                Module(f"model.{stack}.layer_norm", "norm", 1, hidden, True)
                for stack in ("encoder", "decoder")
            ),
            Module("proj_out", "head", hidden, vocab),
        ),
        encoder_depth=depths[0],
        stack="model.{}.layers",
    )


def _layer(config: Mapping[str, int], stack: str) -> Layer:
    hidden, width, heads = config["d_model"], config[f"{stack}_ffn_dim"], config[f"{stack}_attention_heads"]
    modules = []
    for attention in ("self_attn", "encoder_attn")[: 1 + (stack == "decoder")]:
        for name in "qkv":
            reads = "encoder output" if attention == "encoder_attn" and name != "q" else f"{attention} input"
            modules.append(Module(f"{attention}.{name}_proj", "linear", hidden, hidden, name != "k", reads))
        modules.append(Module(f"{attention}.out_proj", "linear", hidden, hidden, True, "mixer output"))
        modules.append(Module(f"{attention}_layer_norm", "norm", 1, hidden, True))
    modules.append(Module("fc1", "linear", hidden, width, True, "mlp input"))
    modules.append(Module("fc2", "linear", width, hidden, True, "mlp output"))
    modules.append(Module("final_layer_norm", "norm", 1, hidden, True))
    return Layer(tuple(modules), "attention", heads, heads, hidden // heads, None, width)
