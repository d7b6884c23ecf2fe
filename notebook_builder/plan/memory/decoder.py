"""What a decoder holds while it trains and generates."""

from ...catalog.architecture import Architecture
from .activations import FP32
from .layer_stack import stack_cost
from .parameters import select_trainable
from .run_shape import Peaks, RunShape, TaskCost

LOSS_TILE_TOKENS, LOSS_TILE_WORDS = 4096, 32768


def decoder_peaks(shape: Architecture, run: RunShape) -> Peaks:
    stack, size = stack_cost(shape, run), run.computed
    kept, layers = stack.kept.at(*size), max(moment.at(*size) for moment in stack.training_moments)
    trains_head = "lm_head" in select_trainable(shape, run.lora).saved
    return Peaks(kept, layers, stack.attention.at(*size), _loss_bytes(shape, run, trains_head))


def peaks_with_reference(shape: Architecture, run: RunShape) -> Peaks:
    """The reference pass comes between the forward and the backward pass, on top of all that is kept."""
    peaks = decoder_peaks(shape, run)
    if not run.reference:
        return peaks
    reference = max(moment.at(*run.computed) for moment in stack_cost(shape, run).inference_moments)
    return peaks._replace(layers=max(peaks.layers, peaks.kept + reference))


def _loss_bytes(shape: Architecture, run: RunShape, trains_head: bool) -> int:
    """TRL's chunked head, in its backward pass: one tile of logits, and gradients gathered in fp32."""
    tokens, item = run.sequences * min(run.answer_length or run.length, run.length), run.item_bytes
    size = min(tokens, LOSS_TILE_TOKENS) * LOSS_TILE_WORDS * item
    size += tokens * shape.hidden_size * (FP32 + item)
    if run.tree_tokens:  # Each row gets its own copy of the tree's results, and of their gradients.
        size += run.sequences * run.length * shape.hidden_size * item
    if trains_head:
        head = shape.vocab_size * shape.hidden_size
        size += head * FP32 + (head * item if run.dtype == "bfloat16" else 0)
        size += 2 * LOSS_TILE_WORDS * shape.hidden_size * item * (run.dtype == "float16")
    return size


def decoder_sample_bytes(shape: Architecture, run: RunShape) -> float:
    """Generating answers to held-out rows, which a run under FSDP leaves out."""
    rows = 0 if run.sharded else run.generation_batch
    return generation_bytes(shape, run, rows, run.generation_length)


def generation_bytes(shape: Architecture, run: RunShape, rows: int, length: int, answer: int = 0) -> float:
    """Reading the prompts or writing the last token. With no `answer`, all is prompt, which costs more."""
    if not rows:
        return 0
    stack, prompt = stack_cost(shape, run), max(length - answer, 1)
    reading = max(moment.at(rows * prompt, prompt) for moment in stack.inference_moments)
    # One layer's keys and values, repeated for each head; or the logits on their way to a token.
    repeated = 2 * max(layer.heads * layer.head_dim for layer in shape.layers) * run.item_bytes
    writing = rows * max(length * repeated, 3 * shape.vocab_size * FP32)
    return rows * stack.cache_per_row + max(
        rows * prompt * stack.cache_per_token + reading, rows * length * stack.cache_per_token + writing
    )


DECODER_COST = TaskCost(decoder_peaks, decoder_sample_bytes)
SCORER_COST = TaskCost(
    lambda shape, run: decoder_peaks(shape, run)._replace(loss=0),
    decoder_sample_bytes,
    as_loaded=lambda shape: shape.scorer,
    predicts_tokens=False,
    loads_towers=True,  # Qwen3.5 loads its vision tower only with a head of scores.
)
