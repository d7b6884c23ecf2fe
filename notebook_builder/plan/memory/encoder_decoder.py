"""What a model of the T5 family holds while it trains and generates. Each term is a tensor of its code."""

from functools import lru_cache

from ...catalog.architecture import Architecture, Layer
from .activations import FP32
from .layer_stack import first_trained_layer
from .parameters import select_trainable
from .run_shape import Peaks, RunShape

DROPOUT_MASK = 1


def encoder_decoder_peaks(shape: Architecture, run: RunShape) -> Peaks:
    """Where the answer's length is not known, the worse of all prompt and all answer."""
    answers = [min(run.answer_length, run.length)] if run.answer_length else [1, run.length]
    return max(
        (_peaks(shape, run, run.length - answer, answer) for answer in answers),
        key=lambda peaks: max(peaks.kept + peaks.loss, peaks.layers),
    )


def _peaks(shape: Architecture, run: RunShape, prompt: int, answer: int) -> Peaks:
    item, hidden, heads = run.item_bytes, shape.hidden_size, shape.layers[0].heads
    trainable, split = select_trainable(shape, run.lora), shape.encoder_depth
    # The position bias, joined with the mask in every layer; or the softmax, its dropout and the mask of that.
    per_pair = heads * (FP32 + item + DROPOUT_MASK if run.attention == "eager" else item)
    kept, attention, worst, worst_attention = 0.0, 0.0, 0.0, 0.0
    for start, end, own, read in ((0, split, prompt, 0), (split, len(shape.layers), answer, prompt)):
        squares = run.batch_size * own * (own + read)
        for index in range(first_trained_layer(shape, run, start, end), end):
            ranks = trainable.layer_ranks[index]
            each, each_read = _kept_per_token(shape.layers[index], ranks, hidden, item, run.quantization)
            layer = run.batch_size * (own * each + read * each_read) + squares * per_pair
            moment = max(
                run.batch_size * own * 2 * shape.layers[index].mlp_width * FP32,
                squares * heads * FP32 * (2 if run.attention == "eager" else 0),
            )
            if run.activation_checkpointing:
                kept += run.batch_size * own * hidden * item
                worst, worst_attention = max(worst, layer + moment), max(worst_attention, squares * per_pair)
            else:
                kept, attention, worst = kept + layer, attention + squares * per_pair, max(worst, moment)
        # What the layers of a stack share: the bias, the mask, and the embedding and last norm with dropout.
        kept += own * (own + read) * heads * item + squares
        kept += run.batch_size * own * hidden * (FP32 + item + 2 * DROPOUT_MASK)
    kept += trainable.adapter * item * (run.adapter_bytes > item)
    # There is no chunked head: the log-probabilities, their gradient and that of the logits are whole.
    loss = run.batch_size * answer * shape.vocab_size * 3 * FP32
    return Peaks(kept, kept + worst, attention + worst_attention, loss)


@lru_cache(maxsize=256)
def _kept_per_token(
    layer: Layer, ranks: tuple[int, ...], hidden: int, item: int, quantization: str
) -> tuple[int, int]:
    """For each token of the layer's own stack, and for each that it reads from the encoder."""
    inner, attentions = layer.heads * layer.head_dim, sum(module.name == "q" for module in layer.modules)
    own = (attentions + 1) * hidden * (FP32 + DROPOUT_MASK) + 2 * (attentions + 1) * inner * item
    read = 2 * (attentions - 1) * inner * item
    gated = any(module.name == "wi_0" for module in layer.modules)
    # Its GELU is plain arithmetic, which CUDA's autocast does in fp32.
    own += layer.mlp_width * (DROPOUT_MASK + (4 * FP32 + 2 * item if gated else item))
    adapted = [(module, rank) for module, rank in zip(layer.modules, ranks, strict=True) if rank]
    copies = quantization == "none" and item < FP32  # PEFT casts each adapter's input
    inputs = {}
    for module, rank in adapted:
        if module.reads == "encoder output":
            read += (rank + module.inputs * copies) * item
        elif module.kind == "linear":
            own += rank * item
            if copies or module.reads != "mixer output":  # the fused kernel keeps its output anyway
                inputs[module.path if copies else (module.path.rpartition(".")[0], module.reads)] = (
                    module.inputs
                )
    return own + sum(inputs.values()) * item, read


def encoder_decoder_generation_bytes(shape: Architecture, run: RunShape) -> float:
    """As if all of the length were prompt: one encoder layer at work, or the decoder's keys and values."""
    layer, item, length = shape.layers[0], run.item_bytes, run.generation_length
    attention = length * layer.heads * (3 * FP32 if run.attention == "eager" else item)
    encoding = 3 * shape.hidden_size * item + max(attention, 4 * layer.mlp_width * FP32)
    cache = 2 * (len(shape.layers) - shape.encoder_depth) * layer.heads * layer.head_dim * item
    return run.generation_batch * length * max(encoding, cache + 2 * shape.hidden_size * item)
