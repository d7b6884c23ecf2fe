"""What Whisper holds while it trains and transcribes. Nearly all is the encoder's, and alike for every clip."""

import math
from functools import lru_cache

from lora_kit.tokens.transcripts import TRANSCRIPT_TOKENS

from ...catalog.architecture import Architecture, Layer
from ...catalog.whisper import FRAMES
from .activations import FP32
from .layer_stack import first_trained_layer
from .parameters import select_trainable
from .run_shape import Peaks, RunShape

CLIPS_AT_ONCE = 8  # As lora_kit.train.speech measures.


def _clips(run: RunShape) -> int:
    """The planner counts TRANSCRIPT_TOKENS for each."""
    return run.batch_size * math.ceil(run.length / TRANSCRIPT_TOKENS)


def whisper_peaks(shape: Architecture, run: RunShape) -> Peaks:
    item, hidden, split, clips = run.item_bytes, shape.hidden_size, shape.encoder_depth, _clips(run)
    trainable, tokens = select_trainable(shape, run.lora), run.answer_length or TRANSCRIPT_TOKENS
    per_pair = shape.layers[0].heads * (FP32 + item * (item < FP32)) if run.attention == "eager" else 0
    # CUDA's autocast runs the norms in fp32, and a quantized layer answers in the type that it is given.
    stream = item if run.quantization == "none" else FP32
    clamped = run.dtype == "float16" and stream < FP32  # The encoder then keeps each layer's output too.
    kept, worst, attention = 0.0, 0.0, 0.0
    for start, end, own, read in ((0, split, FRAMES, 0), (split, len(shape.layers), tokens, FRAMES)):
        for index in range(first_trained_layer(shape, run, start, end), end):
            ranks = trainable.layer_ranks[index]
            each, each_read = _kept_per_place(shape.layers[index], ranks, hidden, item, stream)
            each += hidden * item * (clamped and index < split)
            scores = clips * own * (own + read) * per_pair
            layer = clips * (own * each + read * each_read) + scores
            moment = clips * own * 2 * shape.layers[index].mlp_width * stream
            if run.activation_checkpointing:
                kept += clips * own * hidden * stream
                worst, attention = max(worst, layer + moment + scores), max(attention, scores)
            else:
                kept, worst, attention = kept + layer, max(worst, moment - layer / 2), attention + scores
    # The spectrogram, and the encoder's output. With checkpointing, gradients reach the convolutions too.
    kept += (
        clips
        * FRAMES
        * (2 * shape.outer[0].inputs // 3 * FP32 + (2 + 3 * run.activation_checkpointing) * hidden * item)
    )
    kept += trainable.adapter * item * (run.adapter_bytes > item)
    loss = clips * tokens * shape.vocab_size * 3 * FP32
    return Peaks(kept, kept + worst, attention, loss)


@lru_cache(maxsize=64)
def _kept_per_place(
    layer: Layer, ranks: tuple[int, ...], hidden: int, item: int, stream: int
) -> tuple[int, int]:
    """For each frame or token of the layer's own stack, and for each frame that it reads from the encoder."""
    attentions = sum(module.name == "q_proj" for module in layer.modules)
    own = (attentions + 1) * hidden * FP32  # The inputs of the norms.
    own += (2 * attentions + 2) * hidden * item + layer.mlp_width * stream
    read, inputs = 2 * (attentions - 1) * hidden * item, {}
    copies = item < FP32  # Autocast gives each adapter its own copy of its input.
    for module, rank in zip(layer.modules, ranks, strict=True):
        if rank and module.reads == "encoder output":
            read += (rank + module.inputs * copies) * item
        elif rank:
            own += rank * item
            inputs[module.path if copies or module.reads == "mixer output" else module.reads] = module.inputs
    return own + sum(inputs.values()) * item, read


def whisper_sample_bytes(shape: Architecture, run: RunShape) -> float:
    """One encoder layer at work, or each decoder layer's keys and values for the clip."""
    hidden, layer = shape.hidden_size, shape.layers[0]
    encoding = 4 * hidden + 2 * layer.mlp_width + 2 * layer.heads * FRAMES * (run.attention == "eager")
    decoding = hidden * (2 + 2 * (len(shape.layers) - shape.encoder_depth))
    return CLIPS_AT_ONCE * FRAMES * max(encoding, decoding) * run.item_bytes


def encoder_operations(shape: Architecture, run: RunShape, epochs: float) -> float:
    """For each of the tokens that the planner counts for a clip."""
    hidden, width = shape.hidden_size, shape.layers[0].mlp_width
    frame = shape.encoder_depth * (2 * hidden * (4 * hidden + 2 * width) + 4 * hidden * FRAMES)
    return frame * FRAMES / TRANSCRIPT_TOKENS * (2 + run.activation_checkpointing)
