"""What a vision model holds beside its language layers. The tower takes one image at a time."""

from ...catalog.architecture import Architecture, TowerShape
from .activations import FP32
from .decoder import decoder_peaks, decoder_sample_bytes
from .parameters import select_trainable
from .run_shape import Peaks, RunShape
from .weights import tower_item_bytes

FP32_SLOWDOWN = 3  # Of a T4's arithmetic, against fp16, at the shares of its peaks that training reaches.


def vision_peaks(shape: Architecture, run: RunShape) -> Peaks:
    peaks, tower = decoder_peaks(shape, run), shape.tower
    if not (tower and run.images):
        return peaks
    tokens = run.sequences * run.length * run.images.share
    patches, one = tokens * tower.per_token, min(tokens, run.images.largest) * tower.per_token
    item = tower_item_bytes(tower, run)
    kept, moment = tokens * tower.taps * shape.hidden_size * item, _looking_bytes(tower, run, one)
    if shape.adapted_part != "language":
        kept += patches * tower.taps * tower.width * item * _PROJECTOR_COPIES[tower.kind]
    if shape.adapted_part == "tower":
        layer = _kept_per_patch(tower, run)
        if run.activation_checkpointing:
            kept += patches * (tower.depth * tower.width * item + tower.patch_pixels * FP32)
            moment += one * layer
        else:
            kept += patches * (tower.depth * layer + tower.patch_pixels * FP32)
            ranks = select_trainable(shape, run.lora).ranks
            weights = sum(ranks.get(each.path, 0) * (each.inputs + each.outputs) for each in shape.towers)
            kept += weights * item * (item < FP32)  # Autocast's copy of the adapter.
    return Peaks(peaks.kept + kept, max(peaks.layers, moment) + kept, peaks.attention, peaks.loss)


# What a trained projector keeps, in multiples of its input. Gemma pools its input first.
_PROJECTOR_COPIES = {"siglip": 1, "gemma4": 0, "qwen2_5": 4, "qwen3": 3}


def _kept_per_patch(tower: TowerShape, run: RunShape) -> float:
    """By one layer: the inputs of its norms and adapters, what attention keeps, and the activation's input."""
    item, width, inner = tower_item_bytes(tower, run), tower.width, tower.inner
    own_copies = item < FP32  # In 16 bits, autocast gives each adapter its own copy of its input.
    if tower.kind == "gemma4":  # Seven norms, and a clamp before and after each linear layer.
        return width * (7 * FP32 + 19 * item) + 7 * inner * item
    if tower.kind == "qwen2_5":
        return width * (2 * FP32 + (6 + 2 * own_copies) * item) + 4 * inner * item
    copies = own_copies * (3 if tower.kind == "siglip" else 1)
    norms = 2 * width * FP32  # CUDA's autocast runs layer_norm in fp32.
    return norms + (width * (6 + copies) + 2 * inner) * item + 4 * run.lora.r * item


def _looking_bytes(tower: TowerShape, run: RunShape, patches: float) -> float:
    """One layer at work on one image, without gradients."""
    item, wide = tower_item_bytes(tower, run), 3 if tower.kind in ("gemma4", "qwen2_5") else 2
    span = _span(tower, run, patches)
    scores = (
        tower.heads * span * (FP32 + item)
        if run.attention == "eager"
        else span * item * (tower.kind == "gemma4")
    )
    return patches * (
        ((3 + tower.taps) * tower.width + wide * tower.inner) * item + 2 * tower.patch_pixels * FP32 + scores
    )


def _span(tower: TowerShape, run: RunShape, patches: float) -> float:
    """The patches that each one attends to."""
    return (run.images and run.images.tile * tower.per_token) or patches


def vision_sample_bytes(shape: Architecture, run: RunShape) -> float:
    if not (shape.tower and run.images):
        return decoder_sample_bytes(shape, run)
    looking = _looking_bytes(shape.tower, run, run.images.largest * shape.tower.per_token)
    return max(decoder_sample_bytes(shape, run), looking)


def tower_operations(shape: Architecture, run: RunShape, epochs: float) -> float:
    """For each token of a row. A frozen tower's work is spread over the epochs."""
    if not ((tower := shape.tower) and run.images):
        return 0
    weights = (
        tower.depth
        * tower.width
        * (4 * tower.width + (3 if tower.kind in ("gemma4", "qwen2_5") else 2) * tower.inner)
    )
    span = _span(tower, run, run.images.largest * tower.per_token)
    forward = run.images.share * tower.per_token * (2 * weights + 4 * tower.depth * tower.width * span)
    if tower_item_bytes(tower, run) > run.item_bytes:
        forward *= FP32_SLOWDOWN
    return forward * (
        2 + run.activation_checkpointing if shape.adapted_part == "tower" else 1 / max(1, epochs)
    )
