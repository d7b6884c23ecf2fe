"""What cannot work, or would not do what was meant, for this model on this GPU."""

from collections.abc import Iterator

from ...catalog.gpus import Gpu
from ...catalog.model_facts import ModelFacts
from ...catalog.model_problems import use_model
from ...recipe import Fix, Problem, Recipe
from ...task import Task
from .fixes import set_to_default
from .lora import check_lora_options

ATTENTION = "model.attn_implementation"
COMPUTE_TYPE = "quantization.bnb_4bit_compute_dtype"
MIXED_PRECISION = "training.mixed_precision"
MODE = "quantization.mode"
FLASH_MAX_HEAD_DIM = 256


def check_model_options(task: Task, recipe: Recipe, model: ModelFacts, gpu: Gpu) -> list[Problem]:
    """Includes `model.problems`. A model that cannot be trained at all gets no further checks."""
    if any(problem.level == "error" for problem in model.problems):
        return list(model.problems)
    return [
        *model.problems,
        *_access(model),
        *(problem for check in task.model_checks for problem in check(model)),
        *_quantization(recipe, model),
        *_precision(recipe, model, gpu),
        *_attention(task, recipe, model, gpu),
        *_sequences(recipe, model),
        *(() if recipe.model.adapter else check_lora_options(task, recipe, model)),
    ]


def _access(model: ModelFacts) -> Iterator[Problem]:
    if model.gated:
        yield Problem(
            "notice",
            "model.id",
            f"{model.id} is gated. Before you run the notebook, accept its terms at "
            f"https://huggingface.co/{model.id} and add a token to Colab's secrets as HF_TOKEN.",
        )
    if model.known and not model.modelled:
        yield Problem(
            "notice",
            "model.id",
            f"The estimate does not model the layers of this {model.model_type} model, so the memory is a "
            "cautious figure and the count of trainable parameters is rough. The notebook checks the fit.",
        )


def _quantization(recipe: Recipe, model: ModelFacts) -> Iterator[Problem]:
    mode = recipe.quantization.mode
    if model.mxfp4:
        cause = (
            f"{model.id} is stored as MXFP4, which cannot be trained or quantized again. It is unpacked "
            f"to 16 bits, which takes {model.total_parameters / 2**29:.0f} GiB."
        )
        if mode in ("4bit", "8bit"):
            yield Problem("error", MODE, f"{cause} Use none.", (Fix("Do not quantize", {MODE: "none"}),))
        else:
            yield Problem("notice", MODE, cause)
    elif model.prequantized:
        yield from _prequantized(recipe, model)
    elif model.moe and mode in ("4bit", "8bit"):
        yield Problem(
            "notice",
            MODE,
            "bitsandbytes does not quantize a mixture's experts, which hold most of its weights, "
            f"so {mode} saves little memory here.",
        )


def _prequantized(recipe: Recipe, model: ModelFacts) -> Iterator[Problem]:
    mode, stored = recipe.quantization.mode, model.prequantized
    if mode not in ("auto", stored):
        yield Problem(
            "error",
            MODE,
            f"{model.id} is already quantized to {stored} and would load that way, not as {mode}. "
            f"Use {stored}, or {model.base_model or 'its 16-bit original'}.",
            (Fix(f"Use {stored}", {MODE: stored}), *use_model(model.base_model)),
        )
    elif changed := sorted(
        recipe.changes().keys()
        & {f"quantization.bnb_4bit_{name}" for name in ("quant_type", "use_double_quant")}
    ):
        yield Problem(
            "warning",
            changed[0],
            f"This has no effect: {model.id} is already quantized, and keeps its own settings.",
            use_model(model.base_model),
        )


def _precision(recipe: Recipe, model: ModelFacts, gpu: Gpu) -> Iterator[Problem]:
    dtype = recipe.precision
    key = COMPUTE_TYPE if recipe.training.mixed_precision == "auto" else MIXED_PRECISION
    # The other option would take over, and may ask for the same.
    both = recipe.applies(COMPUTE_TYPE) and recipe.get(COMPUTE_TYPE) != "auto"
    fixes = (Fix("Set it to auto", dict.fromkeys((key, COMPUTE_TYPE) if both else (key,), "auto")),)
    if dtype == "bfloat16" and not (gpu.bf16 or gpu.is_cpu):
        message = f"The {gpu.name} has no bfloat16: it would be emulated, slowly. That needs an L4 or newer."
        yield Problem("error", key, message, fixes)
    elif dtype == "float16" and model.fp16_overflow:
        message = (
            f"{model.id} is known to overflow in float16, and its loss then stops being a number. "
            "auto takes bfloat16 where the GPU has it, and float32 elsewhere."
        )
        yield Problem("error", key, message, fixes)
    elif dtype == "auto" and model.fp16_overflow and not (gpu.bf16 or gpu.is_cpu):
        message = (
            f"{model.id} overflows in float16 and the {gpu.name} has no bfloat16, so it trains in float32: "
            "slower, and with about twice the memory for all but the quantized weights. An L4 avoids that."
        )
        yield Problem("notice", "hardware.gpu", message)


def _attention(task: Task, recipe: Recipe, model: ModelFacts, gpu: Gpu) -> Iterator[Problem]:
    chosen, cause = recipe.model.attn_implementation, None
    if chosen == "sdpa" and model.needs_eager:
        cause = f"transformers has no sdpa attention for {model.model_type} models; auto takes eager."
    elif chosen == "flash_attention_2" and chosen in task.unsupported:
        cause = task.unsupported[chosen]
    elif chosen == "flash_attention_2":
        widest = (
            max(layer.head_dim for layer in model.architecture.layers if layer.mixer == "attention")
            if not model.hybrid
            else 0
        )
        if not gpu.bf16:
            cause = f"FlashAttention does not run on the {gpu.name}: it needs an L4 or newer."
        elif recipe.precision == "float32":
            cause = "FlashAttention does not run in float32."
        elif model.modelled and widest > FLASH_MAX_HEAD_DIM:
            cause = (
                f"FlashAttention takes heads up to {FLASH_MAX_HEAD_DIM} wide, and this model's are {widest}."
            )
    if cause:
        yield Problem("error", ATTENTION, cause, (set_to_default(ATTENTION),))


def _sequences(recipe: Recipe, model: ModelFacts) -> Iterator[Problem]:
    if model.hybrid and recipe.training.packing is True and recipe.applies("training.packing"):
        yield Problem(
            "error",
            "training.packing",
            f"{model.id} has recurrent layers, which cannot keep packed rows apart. Turn packing off; "
            "rows of like length are then batched together.",
            (Fix("Turn packing off", {"training.packing": False}),),
        )
    length, context = recipe.training.max_length, model.max_position_embeddings
    if isinstance(length, int) and context and length > context:
        yield Problem(
            "error",
            "training.max_length",
            f"{length:,} tokens is more than the {context:,} that {model.id} can read. Use fewer.",
            (
                Fix(f"Use {context:,}", {"training.max_length": context}),
                set_to_default("training.max_length"),
            ),
        )
