"""From a saved adapter to a Predictor. All that is read is data: no file, name or setting of it is run as code."""

from importlib import import_module
from pathlib import Path

import torch
import transformers
from peft import PeftModel
from transformers import AutoConfig, BitsAndBytesConfig, GenerationConfig, Mxfp4Config, PreTrainedModel

from .. import MODULES
from ..media.store import MediaStore
from ..runtime.hardware import adapt_attention, choose_precision
from ..runtime.hub import pin_revision
from ..train.models import prepare_quantized_layers
from .config import PredictorConfig
from .predictor import Predictor
from .sources import open_adapter, reading


def load(
    source: str | Path,
    model: PeftModel | None = None,
    media: MediaStore | None = None,
    device: str = "auto",
    **changes: object,
) -> Predictor:
    """The Predictor of a results.zip, an adapter.zip, an output folder or a Hub repository.

    Call it with a text, a path or a list of them. `changes` replace fields of its predictor_config.json, such as
    base_model, system_prompt, labels or tools. `device` is "auto", "cpu" or a GPU such as "cuda:1".
    A notebook has room for one copy of the base model, so it passes its `model` with the adapter on it, and the
    `media` of its rows.
    """
    adapter, config = open_adapter(source, **changes)
    kind = predictor_class(config)
    base = load_base(kind, adapter, config, device) if model is None else None
    with reading(source):
        if model is None:
            model = PeftModel.from_pretrained(base, adapter, strict_adapter_check="error")
        if (adapter / "generation_config.json").exists():
            model.get_base_model().generation_config = GenerationConfig.from_pretrained(adapter)
        predictor = kind.open(model, config, adapter, media)
    predictor.adapter, predictor.own_model = adapter, None if base is None else model
    predictor.open_extras(source)
    return predictor


def predictor_class(config: PredictorConfig) -> type[Predictor]:
    """Each is imported only when it is named, since some need packages that others do not."""
    return getattr(import_module(MODULES[config.predictor], "lora_kit"), config.predictor)


def load_base(kind: type[Predictor], adapter: Path, config: PredictorConfig, device: str) -> PreTrainedModel:
    """As it was for training, but for the precision, which follows this machine."""
    name, safely = config.base_model, {"trust_remote_code": False}
    revision = pin_revision(name, config.revision)
    dtype = torch.float32 if device == "cpu" else choose_precision("auto", config.overflows_in_float16)
    if device == "auto" and not torch.cuda.is_available():
        device = "cpu"
    adapt_attention()
    with reading(adapter):
        arguments = kind.base_arguments(adapter)
    try:
        stored = AutoConfig.from_pretrained(name, revision=revision, **safely).to_dict()
        base = getattr(transformers, kind.loader).from_pretrained(
            name,
            revision=revision,
            dtype=dtype,
            device_map=device,
            quantization_config=quantization_for(config, stored.get("quantization_config"), dtype),
            attn_implementation="eager" if config.eager_attention else None,
            **config_changes(config.model_kwargs, stored) | arguments | safely,
        )
    except (OSError, ValueError) as error:
        raise RuntimeError(f"The base model {name} cannot be loaded. {error}") from error
    prepare_quantized_layers(base)
    with reading(adapter):
        kind.prepare_base(base, adapter)
    return base


def config_changes(changes: dict[str, object], stored: dict[str, object]) -> dict[str, object]:
    """Only values that the base model's config has. Other arguments of from_pretrained can fetch code and run it."""
    kept = {}
    for name, value in changes.items():
        if name in stored and not name.startswith(("_", "auto_map", "dtype", "quantization")):
            is_part = name.endswith("_config")  # Such as text_config.
            kept[name] = config_changes(value, stored[name]) if is_part else value  # type: ignore[arg-type]
    return kept


def quantization_for(
    config: PredictorConfig, stored: dict[str, object] | None, dtype: torch.dtype
) -> BitsAndBytesConfig | Mxfp4Config | None:
    """The adapter fits the weights as they were rounded in training."""
    if stored:
        return Mxfp4Config(dequantize=True) if stored.get("quant_method") == "mxfp4" else None
    types = {"bnb_4bit_compute_dtype": dtype, "bnb_4bit_quant_storage": None}
    settings = {name: value for name, value in config.quantization.items() if not name.startswith("_")}
    return BitsAndBytesConfig(**settings | types) if settings else None
