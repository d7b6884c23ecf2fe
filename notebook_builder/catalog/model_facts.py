"""What is known about a model, read from its config or, failing that, guessed with caution."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal

from ..recipe import Problem
from .architecture import Architecture
from .encoder_decoders import SEQ2SEQ_FAMILIES
from .encoders import COUNT_FROM_PADDING
from .families import ATTENTION_LAYERS, family_of, read_architecture, text_config
from .image_encoders import IMAGE_ENCODERS
from .vision import ONLY_WITH_TOWER, USUAL_TOWERS, Vision, read_vision
from .whisper import LARGE

GIB = 2**30
_OVERFLOW_IN_FP16 = ("gemma3", "gemma4", "qwen3_5", "qwen3_moe", "gpt_oss", "deberta", *SEQ2SEQ_FAMILIES)
_RECURRENT_TYPE = re.compile(
    r"mamba|rwkv|lstm|recurrent|lfm|qwen3_5|qwen3_next|hybrid|linear|nemotron_h|[jbz]amba|falcon_h1"
)
_RECURRENT_KEY = re.compile(r"mamba_|ssm_|linear_num_|linear_attn|conv_L_cache|hybrid_override")
# Up to so many parameters, the hidden size and MLP width of common dense models.
_USUAL_SHAPES = (
    (0.7e9, 1024, 4096),
    (2e9, 2048, 8192),
    (5e9, 3072, 8192),
    (10e9, 4096, 14336),
    (40e9, 5120, 20480),
)
_UNKNOWN_SIZE = 8_000_000_000
_UNKNOWN_ENCODER_SIZE = 560_000_000  # XLM-R large


@dataclass(frozen=True)
class ModelFacts:
    id: str  # as the notebook should load it; a folder as an absolute path
    model_type: str
    architecture: Architecture
    total_parameters: int  # once loaded: a tied head counts once
    download_gib: float
    max_position_embeddings: int | None = None
    stored_bytes: int | None = None  # of the weight files, where they were listed
    is_folder: bool = False
    known: bool = True  # False: the config could not be read, and the architecture is a guess
    licence: str | None = None
    gated: bool = False
    hybrid: bool = False  # has recurrent layers, which cannot keep packed rows apart
    moe: bool = False
    seq2seq: bool = False  # an encoder-decoder model of the T5 family
    multimodal: bool = False
    prequantized: Literal["4bit", "8bit"] | None = None  # by bitsandbytes
    mxfp4: bool = False  # trains only when loaded with Mxfp4Config(dequantize=True)
    base_model: str | None = None  # the 16-bit original of a pre-quantized model
    problems: tuple[Problem, ...] = ()
    vision: Vision | None = None  # of a model that can be trained on images

    @property
    def usable(self) -> bool:
        """Whether it can be trained at all, as far as could be seen."""
        return not any(problem.level == "error" for problem in self.problems)

    @property
    def modelled(self) -> bool:
        """Whether the names and sizes of its modules are exact."""
        return self.architecture.modelled

    @property
    def encoder(self) -> bool:
        """Whether it is only an encoder, such as BERT, and so writes no text."""
        return self.model_type in model_types("encoders")

    @property
    def image_encoder(self) -> bool:
        """Whether it reads only images, as DINOv2 does, and writes no text."""
        return bool(self.architecture.patches)

    @property
    def has_dropout(self) -> bool:
        """Of its own, besides the adapter's."""
        return self.encoder or self.seq2seq

    @property
    def text_alone(self) -> bool:
        """Whether transformers can load it for text, without a tower."""
        return self.model_type not in ONLY_WITH_TOWER

    @property
    def fp16_overflow(self) -> bool:
        return self.model_type.startswith(_OVERFLOW_IN_FP16)

    @property
    def needs_eager(self) -> bool:
        """Whether transformers refuses sdpa for it, as for soft-capped attention and attention sinks."""
        return self.model_type in model_types("eager")

    @property
    def can_score(self) -> bool:
        """Whether transformers can load it as a reward model. A model of unknown type may try."""
        return self.model_type == "unknown" or self.model_type in model_types("scorers")


@cache
def model_types(
    group: Literal["decoders", "encoders", "eager", "adapted_experts", "scorers"],
) -> frozenset[str]:
    """Lists taken from the pinned transformers and PEFT; a test compares them."""
    groups = json.loads(Path(__file__).with_name("model_types.json").read_text(encoding="utf-8"))
    return frozenset(groups[group])


def facts_from_config(
    model_id: str,
    config: Mapping[str, Any],
    stored_parameters: int | None = None,
    stored_bytes: int | None = None,
) -> ModelFacts:
    """Raises ValueError when the config does not give the model's dimensions."""
    encoder = config.get("model_type") in model_types("encoders")
    architecture, text = read_architecture(config, encoder), text_config(config)
    quantization = config.get("quantization_config")
    quantization = quantization if isinstance(quantization, Mapping) else {}
    mxfp4 = quantization.get("quant_method") == "mxfp4"
    total, vision = architecture.parameters, _vision_of(config, architecture)
    whisper = architecture.model_type == "whisper"
    if not (architecture.modelled or quantization):
        stored_in_fp32 = "float32" in (config.get("dtype"), config.get("torch_dtype"))
        total = stored_parameters or (stored_bytes or 0) // (4 if stored_in_fp32 else 2) or total
    if not (download_bytes := stored_bytes):
        download_bytes = 2 * (stored_parameters or total)
        if mxfp4:  # 4 bits a weight, and a byte of scale for every 32
            experts = sum(m.weights for m in architecture.stored_modules if m.kind == "experts")
            download_bytes = 2 * (total - experts) + experts * 17 // 32
        elif bits := prequantized_by(quantization):
            download_bytes = 2 * total - int(architecture.linear_weights * (1.45 if bits == "4bit" else 1))
        elif (architecture.encoder_depth or architecture.stack) and config.get("dtype") != "float16":
            download_bytes *= 2  # published in fp32
    # T5's positions are relative, so it has no limit.
    context = None if architecture.encoder_depth else text["max_position_embeddings"]
    context = config.get("max_target_positions", 448) if whisper else context
    if isinstance(context, int) and architecture.model_type in COUNT_FROM_PADDING:
        context -= 2
    return ModelFacts(
        id=model_id,
        model_type=architecture.model_type,
        architecture=architecture,
        total_parameters=total,
        download_gib=download_bytes / GIB,
        stored_bytes=stored_bytes or None,
        max_position_embeddings=context if isinstance(context, int) and context > 0 else None,
        hybrid=_is_hybrid(architecture, text),
        moe=bool(text["num_local_experts"]),
        seq2seq=bool(architecture.encoder_depth) and not whisper,
        multimodal=any(config.get(key) is not None for key in ("vision_config", "audio_config")),
        prequantized=prequantized_by(quantization),
        mxfp4=mxfp4,
        vision=vision,
    )


def _vision_of(config: Mapping[str, object], architecture: Architecture) -> Vision | None:
    try:
        return read_vision(config, architecture.hidden_size)
    except (ArithmeticError, LookupError, TypeError, ValueError):  # Its text can still be trained.
        return None


def with_outputs(model: ModelFacts, outputs: int) -> ModelFacts:
    """With so many in the head that it gets as a classifier."""
    return replace(model, architecture=_with_outputs(model.architecture, outputs))


@lru_cache(maxsize=32)  # The planner's caches know an Architecture by its identity.
def _with_outputs(architecture: Architecture, outputs: int) -> Architecture:
    return replace(architecture, outputs=outputs)


def prequantized_by(quantization: Mapping[str, Any]) -> Literal["4bit", "8bit"] | None:
    if quantization.get("quant_method", "bitsandbytes") != "bitsandbytes":
        return None
    return (
        "4bit" if quantization.get("load_in_4bit") else "8bit" if quantization.get("load_in_8bit") else None
    )


def _is_hybrid(architecture: Architecture, text: Mapping[str, Any]) -> bool:
    if architecture.modelled:
        return any(layer.mixer != "attention" for layer in architecture.layers)
    if text.get("layer_types"):
        return any(kind not in (*ATTENTION_LAYERS, "chunked_attention") for kind in text["layer_types"])
    return bool(_RECURRENT_TYPE.search(architecture.model_type)) or any(map(_RECURRENT_KEY.match, text))


def guess_facts(model_id: str, model_type: str | None = None, parameters: int | None = None) -> ModelFacts:
    """A dense model with a large vocabulary, of the size that the Hub or the name gives."""
    name = re.split(r"[/\\]", model_id)[-1].lower()
    model_type = model_type or _type_from_name(name)
    if model_type == "whisper":
        return replace(facts_from_config(model_id, {"model_type": model_type, **LARGE}), known=False)
    if model_type in IMAGE_ENCODERS:
        return replace(facts_from_config(model_id, {"model_type": model_type}), known=False)
    sees = model_type in USUAL_TOWERS and not re.search(r"3n\b|\b(270m|1b)\b", name)
    usual_tower = {"model_type": model_type, "vision_config": USUAL_TOWERS[model_type] if sees else None}
    bits = re.search(r"bnb[-_]?([48]bit)|([48]bit)[-_]?bnb", name)
    # The Hub counts a pre-quantized model's bytes, not its weights.
    usual = _UNKNOWN_ENCODER_SIZE if model_type in model_types("encoders") else _UNKNOWN_SIZE
    parameters = (None if bits else parameters) or size_from_name(name) or usual
    hidden, width = next((shape[1:] for shape in _USUAL_SHAPES if parameters <= shape[0]), (8192, 28672))
    vocab = min(262144 if "gemma" in model_type else 151936, max(parameters // (4 * hidden), 1024))
    tied = parameters < 5e9
    per_layer = hidden * (3 * width + 5 * hidden // 2)
    depth = (parameters - vocab * hidden * (1 if tied else 2)) // per_layer + 1
    config = {
        "model_type": "unknown",
        "hidden_size": hidden,
        "intermediate_size": width,
        "num_hidden_layers": min(max(depth, 1), 1024),
        "num_attention_heads": hidden // 128,
        "num_key_value_heads": 8,
        "vocab_size": vocab,
        "tie_word_embeddings": tied,
        "max_position_embeddings": 512 if model_type in model_types("encoders") else None,
        "quantization_config": {f"load_in_{bits[1] or bits[2]}": True} if bits else None,
    }
    return replace(
        facts_from_config(model_id, config, parameters),
        model_type=model_type,
        known=False,
        vision=read_vision(usual_tower, hidden),
        hybrid=bool(_RECURRENT_TYPE.search(model_type)),
        moe=bool(re.search(r"moe|mixtral|gpt_oss|-a\d+(\.\d+)?b|\dx\d+b", f"{model_type} {name}")),
        seq2seq=model_type in SEQ2SEQ_FAMILIES,
        multimodal=family_of(model_type) == model_type and model_type.startswith(("gemma3", "gemma4")),
        mxfp4=model_type == "gpt_oss" and not bits and "bf16" not in name,
    )


def size_from_name(name: str) -> int | None:
    """Reads 7B, 0.5b, 135M or 8x7B."""
    size = re.search(r"(?<![a-z\d.])(?:(\d{1,3})x)?(\d{1,4}(?:\.\d+)?)([bm])(?![a-z])", name.lower())
    return int(int(size[1] or 1) * float(size[2]) * (1e9 if size[3] == "b" else 1e6)) if size else None


def _type_from_name(name: str) -> str:
    """Only the families that must be treated differently."""
    marks = {
        r"gemma-?2\b(?!\.)": "gemma2",
        r"gemma-?3n?\b": "gemma3",
        r"gemma-?4\b": "gemma4",
        r"whisper": "whisper",
        r"dinov2": "dinov2",
        r"smolvlm": "smolvlm",
        r"qwen3-vl": "qwen3_vl",
        r"qwen2\.5-vl": "qwen2_5_vl",
        r"qwen3\.[5-9]": "qwen3_5",
        r"qwen3.*-a\d": "qwen3_moe",
        r"gpt-oss": "gpt_oss",
        r"lfm\d": "lfm2",
        r"\b(u?m|by)?t5\b": "t5",
        r"deberta": "deberta-v2",
        r"(\b|modern|distil|ro|camem)berta?\b|minilm|mpnet": "bert",
    }
    return next((model_type for mark, model_type in marks.items() if re.search(mark, name)), "unknown")
