"""What an encoder such as BERT holds while it trains and classifies."""

from ...catalog.architecture import Architecture, Layer
from .activations import FP32
from .encoder_decoder import DROPOUT_MASK
from .layer_stack import first_trained_layer
from .parameters import select_trainable
from .run_shape import Peaks, RunShape

WITHOUT_SDPA = ("deberta-v2", "mpnet")
MEASURED_TOKENS = 4096  # lora_kit.evaluate.classifiers passes so many at once


def encoder_peaks(shape: Architecture, run: RunShape) -> Peaks:
    tokens, depth, item = run.batch_size * run.length, len(shape.layers), run.item_bytes
    ranks = select_trainable(shape, run.lora).layer_ranks[first_trained_layer(shape, run, 0, depth) :]
    layer, attention = shape.layers[0], tokens * run.length * _kept_per_pair(shape, run)
    each = [tokens * _kept_per_token(layer, own, shape.hidden_size, run) + attention for own in ranks]
    moment = 2 * tokens * layer.mlp_width * item + attention
    if run.activation_checkpointing:
        kept = depth * tokens * shape.hidden_size * FP32
        return Peaks(kept, kept + max(each) + moment, attention, 0)
    return Peaks(sum(each), sum(each) + moment, len(each) * attention, 0)


def _kept_per_pair(shape: Architecture, run: RunShape) -> int:
    """The softmax, its dropout and the mask of that; or with a fused kernel only the padding mask."""
    if run.attention == "eager" or shape.model_type in WITHOUT_SDPA or not shape.modelled:
        return shape.layers[0].heads * (FP32 + run.item_bytes + DROPOUT_MASK)
    return run.item_bytes


def _kept_per_token(layer: Layer, ranks: tuple[int, ...], hidden: int, run: RunShape) -> int:
    """Queries, keys, values and their result; two norms with dropout; the activation's input; each adapter's."""
    item = run.item_bytes
    widest = max(module.outputs for module in layer.modules if module.reads == "mlp input")
    gated = layer.mlp_width if widest > layer.mlp_width else 0
    size = (4 * hidden + widest + gated) * item + 2 * hidden * (FP32 + DROPOUT_MASK)
    adapted = [(module, rank) for module, rank in zip(layer.modules, ranks, strict=True) if rank]
    # In 16 bits, autocast gives each adapter its own copy of its input.
    inputs = {module.path if item < FP32 else module.reads: module.inputs for module, _ in adapted}
    return size + (sum(inputs.values()) + sum(rank for _, rank in adapted)) * item


def classifying_bytes(shape: Architecture, run: RunShape) -> float:
    """One layer at work on the held-out rows. It serves for a decoder too."""
    layer = max(shape.layers, key=lambda layer: layer.mlp_width)
    return MEASURED_TOKENS * (3 * layer.mlp_width * run.item_bytes + 4 * shape.hidden_size * FP32)
