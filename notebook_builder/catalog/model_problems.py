"""Why a repository or folder cannot be trained, and what to take instead."""

from collections.abc import Mapping

from lora_kit.runtime.weight_files import loaded_weight_files

from ..problems import error, use_model
from ..recipe import Problem
from ..recipe.problems import quote
from .encoder_decoders import SEQ2SEQ_FAMILIES
from .hub_models import Repository
from .image_encoders import IMAGE_ENCODERS
from .model_facts import model_types, prequantized_by
from .vision import ONLY_WITH_TOWER

KEY = "model.id"
_FORMAT_NAMES = {"gptq": "GPTQ", "awq": "AWQ", "fp8": "FP8", "exl2": "EXL2", "exl3": "EXL3"}


def other_format(model_id: str, format_name: str, base_model: str | None) -> Problem:
    message = (
        f"{quote(model_id)} holds {format_name} weights, which are made for running a model and which the "
        f"notebook cannot train. Use {base_model or 'the 16-bit model that they were made from'}; "
        "the notebook quantizes it as it loads."
    )
    return error("inference_format", KEY, message, *use_model(base_model))


def adapter_only(model_id: str, base_model: str | None) -> Problem:
    message = (
        f"{quote(model_id)} holds only an adapter, not a whole model. "
        f"Use {base_model or 'the model that it was trained on'}, or a copy with this adapter merged in."
    )
    return error("model_is_an_adapter", KEY, message, *use_model(base_model))


def is_gguf(repository: Repository) -> bool:
    names = [name.lower() for name in repository.sizes]
    return any(name.endswith(".gguf") for name in names) and not loaded_weight_files(names, lambda _: None)


def config_refusal(model_id: str, config: Mapping[str, object], base_model: str | None) -> Problem | None:
    shown, model_type = quote(model_id), config.get("model_type")
    decoder = "Choose a model that writes text, such as one from the list."
    if not isinstance(model_type, str):
        message = f"The config.json of {shown} has no model_type, so transformers cannot load it. {decoder}"
        return error("no_model_type", KEY, message)
    quantization = config.get("quantization_config")
    if isinstance(mlx := config.get("quantization"), Mapping) and "group_size" in mlx:
        return other_format(model_id, "MLX", base_model)
    if isinstance(quantization, Mapping) and quantization and not prequantized_by(quantization):
        method = str(quantization.get("quant_method", "quantized"))[:40]
        if method not in ("mxfp4", "bitsandbytes"):
            return other_format(model_id, _FORMAT_NAMES.get(method, method), base_model)
    if model_type in SEQ2SEQ_FAMILIES:
        if "EncoderModel" not in str(config.get("architectures")):
            return None
        message = f"{shown} is only the encoder of a T5: it does not write text. {decoder}"
        return error("t5_encoder_only", KEY, message)
    if model_type in ("whisper", *ONLY_WITH_TOWER, *IMAGE_ENCODERS):
        return None
    if config.get("is_encoder_decoder"):
        message = (
            f"{shown} is an encoder-decoder model of the type {quote(model_type)}. Of those, the notebook "
            "trains only Whisper, T5, mT5 and UMT5, such as google/flan-t5-base."
        )
        return error("unsupported_encoder_decoder", KEY, message, *use_model("google/flan-t5-base"))
    if model_type in model_types("decoders") | model_types("encoders"):
        return None
    if config.get("auto_map"):
        message = (
            f"{shown} needs its author's own Python code (trust_remote_code), which the notebook does not "
            "run. Choose a model that transformers itself supports."
        )
        return error("remote_code", KEY, message)
    message = (
        f"{shown} is of the type {quote(model_type)}, which the notebook's version of transformers does not "
        f"load as a text model (AutoModelForCausalLM). {decoder} To classify images, take DINOv2 or ViT."
    )
    return error("unsupported_model_type", KEY, message)
