"""What cannot work, or would not do what was meant, for this model on this GPU."""

from collections.abc import Iterator

from ...catalog.gpus import Gpu
from ...catalog.model_facts import ModelFacts
from ...problems import error, notice, reset, use_model, warning
from ...recipe import Fix, Problem, Recipe
from ..plan import Plan
from .lora import check_lora_options

ATTENTION = "model.attn_implementation"
COMPUTE_TYPE = "quantization.bnb_4bit_compute_dtype"
MIXED_PRECISION = "training.mixed_precision"
MODE = "quantization.mode"
STORED_SETTINGS = ("quantization.bnb_4bit_quant_type", "quantization.bnb_4bit_use_double_quant")
FLASH_MAX_HEAD_DIM = 256


def check_model_options(plan: Plan) -> Iterator[Problem]:
    """A model that cannot be trained at all gets no checks but its own."""
    yield from plan.model.problems
    if plan.model.usable:
        yield from _access(plan.model)
        yield from _quantization(plan.recipe, plan.model)
        yield from _precision(plan.recipe, plan.model, plan.gpu)
        yield from _attention(plan.recipe, plan.model, plan.gpu)
        yield from _sequences(plan.recipe, plan.model)
        yield from check_lora_options(plan)


def _access(model: ModelFacts) -> Iterator[Problem]:
    if model.gated:
        message = (
            f"{model.id} is gated. Before you run the notebook, accept its terms at "
            f"https://huggingface.co/{model.id} and add a token to Colab's secrets as HF_TOKEN."
        )
        yield notice("gated", "model.id", message)
    if model.known and not model.modelled:
        message = (
            f"The estimate does not model the layers of this {model.model_type} model, so the memory is a "
            "cautious figure and the count of trainable parameters is rough. The notebook checks the fit."
        )
        yield notice("architecture_not_modelled", "model.id", message)


def _quantization(recipe: Recipe, model: ModelFacts) -> Iterator[Problem]:
    mode = recipe.quantization.mode
    if model.mxfp4:
        cause = (
            f"{model.id} is stored as MXFP4, which cannot be trained or quantized again. It is unpacked "
            f"to 16 bits, which takes {model.total_parameters / 2**29:.0f} GiB."
        )
        if mode in ("4bit", "8bit"):
            yield error("mxfp4_quantized", MODE, f"{cause} Use none.", Fix("Do not quantize", {MODE: "none"}))
        else:
            yield notice("mxfp4_unpacked", MODE, cause)
    elif model.prequantized:
        yield from _prequantized(recipe, model)
    elif model.moe and mode in ("4bit", "8bit"):
        message = (
            "bitsandbytes does not quantize a mixture's experts, which hold most of its weights, "
            f"so {mode} saves little memory here."
        )
        yield notice("experts_not_quantized", MODE, message)


def _prequantized(recipe: Recipe, model: ModelFacts) -> Iterator[Problem]:
    mode, stored = recipe.quantization.mode, model.prequantized
    if mode not in ("auto", stored):
        message = (
            f"{model.id} is already quantized to {stored} and would load that way, not as {mode}. "
            f"Use {stored}, or {model.base_model or 'its 16-bit original'}."
        )
        fix = Fix(f"Use {stored}", {MODE: stored})
        yield error("prequantized_otherwise", MODE, message, fix, *use_model(model.base_model))
    elif changed := [key for key in STORED_SETTINGS if key in recipe.changes()]:
        message = f"This has no effect: {model.id} is already quantized, and keeps its own settings."
        yield warning("prequantized_settings", changed[0], message, *use_model(model.base_model))


def _precision(recipe: Recipe, model: ModelFacts, gpu: Gpu) -> Iterator[Problem]:
    dtype = recipe.precision
    key = COMPUTE_TYPE if recipe.training.mixed_precision == "auto" else MIXED_PRECISION
    # The other option would take over, and may ask for the same.
    both = recipe.applies(COMPUTE_TYPE) and recipe.get(COMPUTE_TYPE) != "auto"
    fix = Fix("Set it to auto", dict.fromkeys((key, COMPUTE_TYPE) if both else (key,), "auto"))
    if dtype == "bfloat16" and not (gpu.bf16 or gpu.is_cpu):
        message = f"The {gpu.name} has no bfloat16: it would be emulated, slowly. That needs an L4 or newer."
        yield error("no_bfloat16", key, message, fix)
    elif dtype == "float16" and model.fp16_overflow:
        message = (
            f"{model.id} is known to overflow in float16, and its loss then stops being a number. "
            "auto takes bfloat16 where the GPU has it, and float32 elsewhere."
        )
        yield error("float16_overflow", key, message, fix)
    elif dtype == "auto" and model.fp16_overflow and not (gpu.bf16 or gpu.is_cpu):
        message = (
            f"{model.id} overflows in float16 and the {gpu.name} has no bfloat16, so it trains in float32: "
            "slower, and with about twice the memory for all but the quantized weights. An L4 avoids that."
        )
        yield notice("trains_in_float32", "hardware.gpu", message)


def _attention(recipe: Recipe, model: ModelFacts, gpu: Gpu) -> Iterator[Problem]:
    chosen, cause = recipe.model.attn_implementation, None
    if chosen == "sdpa" and model.needs_eager:
        cause = f"transformers has no sdpa attention for {model.model_type} models; auto takes eager."
    elif chosen == "flash_attention_2":
        widest = 0 if model.hybrid else max(layer.head_dim for layer in model.architecture.layers)
        if not gpu.bf16:
            cause = f"FlashAttention does not run on the {gpu.name}: it needs an L4 or newer."
        elif recipe.precision == "float32":
            cause = "FlashAttention does not run in float32."
        elif model.modelled and widest > FLASH_MAX_HEAD_DIM:
            cause = (
                f"FlashAttention takes heads up to {FLASH_MAX_HEAD_DIM} wide, and this model's are {widest}."
            )
    if cause:
        yield error("attention_unavailable", ATTENTION, cause, reset(ATTENTION))


def _sequences(recipe: Recipe, model: ModelFacts) -> Iterator[Problem]:
    if model.hybrid and recipe.training.packing is True and recipe.applies("training.packing"):
        message = (
            f"{model.id} has recurrent layers, which cannot keep packed rows apart. Turn packing off; "
            "rows of like length are then batched together."
        )
        fix = Fix("Turn packing off", {"training.packing": False})
        yield error("packing_recurrent", "training.packing", message, fix)
    length, context = recipe.training.max_length, model.max_position_embeddings
    if isinstance(length, int) and context and length > context:
        message = f"{length:,} tokens is more than the {context:,} that {model.id} can read. Use fewer."
        fixes = Fix(f"Use {context:,}", {"training.max_length": context}), reset("training.max_length")
        yield error("longer_than_context", "training.max_length", message, *fixes)
