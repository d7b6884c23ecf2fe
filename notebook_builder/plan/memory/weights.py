"""The memory that stays for the whole run: weights, adapter, gradients and optimizer state."""

from ...catalog.architecture import TowerShape
from ...catalog.model_facts import ModelFacts
from .parameters import Trainable
from .run_shape import RunShape

# 4-bit weights have an fp32 scale for each 64. Double quantization makes it a byte, scaled for each 256.
BYTES_4BIT = 1 / 2 + 4 / 64
BYTES_4BIT_DOUBLE = 1 / 2 + 1 / 64 + 4 / (64 * 256)
BYTES_8BIT = 1 + 4 / 2048  # and an fp32 scale for each row
# FSDP holds the layer at work, the buffer that it arrived in, and the buffer of the next one.
GATHERED_LAYERS = 3


def weight_bytes(model: ModelFacts, run: RunShape) -> float:
    """On one GPU."""
    shape, size = model.architecture, _whole_model_bytes(model, run)
    size -= (shape.parameters - run.cost.as_loaded(shape).parameters) * run.item_bytes
    if shape.tower:
        widened = tower_item_bytes(shape.tower, run) - run.item_bytes
        size += widened * sum(module.parameters for module in shape.towers)
    if not run.sharded:
        return size
    layers = sharded_bytes(model, run)
    return size - layers + layers / run.processes + GATHERED_LAYERS * layers / len(shape.layers)


def tower_item_bytes(tower: TowerShape, run: RunShape) -> int:
    """Qwen2.5-VL's tower overflows in fp16, so the notebook moves it to fp32."""
    return 4 if tower.kind == "qwen2_5" and run.dtype == "float16" else run.item_bytes


def sharded_bytes(model: ModelFacts, run: RunShape) -> float:
    """What FSDP divides: the frozen weights inside the layers, without the scales of quantized ones."""
    shape = model.architecture
    outside = shape.parameters - shape.layer_parameters
    scales = shape.linear_weights * ((BYTES_4BIT_DOUBLE if run.double_quant else BYTES_4BIT) - 1 / 2)
    whole = outside * run.item_bytes + scales * (run.quantization == "4bit")
    return max(_whole_model_bytes(model, run) - whole, 0)


def _whole_model_bytes(model: ModelFacts, run: RunShape) -> float:
    shape, item = model.architecture, run.item_bytes
    packed = {"4bit": BYTES_4BIT_DOUBLE if run.double_quant else BYTES_4BIT, "8bit": BYTES_8BIT, "none": item}
    quantized = shape.linear_weights
    if not model.modelled:
        embeddings = shape.vocab_size * shape.hidden_size * (1 if shape.tied else 2)
        quantized = max(min(quantized, model.total_parameters - embeddings), 0)
    if model.moe and not model.known and not model.prequantized:  # nearly all of it is experts
        quantized = 0
    size = quantized * packed[run.quantization] + (model.total_parameters - quantized) * item
    if model.prequantized and model.stored_bytes:
        # Some publishers leave layers unquantized. The files show by how much, in 16 bits.
        in_16_bits = size - (model.total_parameters - quantized) * (item - 2)
        size += max(model.stored_bytes - in_16_bits, 0) * item / 2
    return size


def trainable_bytes(trainable: Trainable, run: RunShape) -> tuple[int, int]:
    """The trainable weights that are added to the model, and the gradients of all trainable weights."""
    added = (trainable.adapter + trainable.magnitudes + trainable.copied) * run.adapter_bytes
    return added, added + trainable.biases * run.adapter_bytes


def optimizer_bytes(trainable: Trainable, run: RunShape) -> tuple[float, float]:
    """Its state, and what a step needs for a moment. A paged optimizer's state counts, as it is resident."""
    gradients = trainable_bytes(trainable, run)[1]
    if "8bit" in run.optim:  # transformers keeps an embedding's state in 32 bits
        return 2 * (1 + 4 / 256) * trainable.total + 6 * trainable.embeddings, 0
    if run.optim == "paged_adamw_32bit":
        return 8 * trainable.total, 0
    if run.optim == "adafactor":  # a row and a column for each matrix
        return 4 * trainable.adapter / run.lora.r, 3 * 4 * trainable.largest
    if run.optim == "sgd":
        return gradients * run.sgd_momentum, 0
    return 2 * gradients, gradients if run.optim == "adamw_torch" else 0
