"""Reads the Architecture of an image encoder, the way transformers would build it as a classifier."""

from collections.abc import Mapping
from typing import cast

from .architecture import Architecture, Layer, Module, Patches, checked_depth

IMAGE_ENCODERS = ("dinov2", "dinov2_with_registers", "vit")
# transformers' defaults, for what a config leaves out.
BASE_SIZES = {
    "hidden_size": 768,
    "intermediate_size": 3072,
    "mlp_ratio": 4,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "image_size": 224,
    "num_channels": 3,
    "num_register_tokens": 4,
    "qkv_bias": True,
}


def read_image_encoder(config: Mapping[str, object]) -> Architecture:
    """The caller checks that the sizes are numbers."""
    prefix = str(config["model_type"])
    dino = prefix != "vit"
    sizes = cast(Mapping[str, int], {**BASE_SIZES, "patch_size": 14 if dino else 16, **config})
    hidden, patch, heads = sizes["hidden_size"], sizes["patch_size"], sizes["num_attention_heads"]
    width, ups, down = sizes["intermediate_size"], ["fc1"], "fc2"
    if dino:
        width = int(hidden * sizes["mlp_ratio"])
    if config.get("use_swiglu_ffn"):
        width, ups, down = (2 * width // 3 + 7) // 8 * 8, ["gate_proj", "up_proj"], "down_proj"
    norms = ("norm1", "norm2") if dino else ("layernorm_before", "layernorm_after")
    bias = bool(sizes["qkv_bias"])
    modules = (
        *(Module(f"attention.{name}_proj", "linear", hidden, hidden, bias, "mixer input") for name in "qkv"),
        Module("attention.o_proj", "linear", hidden, hidden, True, "mixer output"),
        *(Module(f"mlp.{name}", "linear", hidden, width, True, "mlp input") for name in ups),
        Module(f"mlp.{down}", "linear", width, hidden, True, "mlp output"),
        *(Module(name, "norm", 1, hidden, True) for name in norms),
        *(Module(f"layer_scale{at}", "other", 1, hidden) for at in (1, 2) if dino),
    )
    # A position for each patch and the class token, that token, and DINOv2's mask token and registers.
    vectors = (sizes["image_size"] // patch) ** 2 + 2 + dino
    vectors += sizes["num_register_tokens"] * prefix.endswith("registers")
    projection = f"{prefix}.embeddings.patch_embeddings.projection"
    return Architecture(
        model_type=prefix,
        modelled=True,
        hidden_size=hidden,
        vocab_size=0,
        tied=False,
        prefix=prefix,
        layers=(Layer(modules, "attention", heads, heads, hidden // heads, None, width),)
        * checked_depth(sizes["num_hidden_layers"]),
        outer=(
            Module(f"{prefix}.embeddings.position_embeddings", "other", vectors, hidden),
            Module(projection, "other", sizes["num_channels"] * patch**2, hidden, True),
            Module(f"{prefix}.layernorm", "norm", 1, hidden, True),
            # DINOv2's head reads the class token and the mean of the patches.
            Module("classifier", "head", hidden * (1 + dino), 1, bias=True),
        ),
        stack=f"{prefix}.encoder.layer" if dino else f"{prefix}.layers",
        patches=Patches(patch, None if dino else sizes["image_size"]),
    )
