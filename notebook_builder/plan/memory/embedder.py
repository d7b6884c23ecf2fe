"""What an embedding model holds. With cached gradients, that is one batch of queries or of passages at a time."""

from dataclasses import replace
from functools import lru_cache

from ...catalog.architecture import Architecture, Module
from .activations import FP32
from .decoder import SCORER_COST
from .encoder import encoder_peaks
from .run_shape import Peaks, RunShape, TaskCost

WITH_POOLER = ("bert", "camembert", "mpnet", "roberta", "xlm-roberta")
EMBEDDED_AT_ONCE = 32  # SentenceTransformer.encode's batch.


@lru_cache(maxsize=32)  # The planner's caches know an Architecture by its identity.
def _without_head(shape: Architecture) -> Architecture:
    """As AutoModel loads it."""
    body = [module for module in shape.outer if module.kind != "head"]
    if shape.model_type in WITH_POOLER:
        body.append(
            Module(f"{shape.prefix}.pooler.dense", "linear", shape.hidden_size, shape.hidden_size, True)
        )
    return replace(shape, tied=False, outer=tuple(body))


def _peaks(shape: Architecture, run: RunShape) -> Peaks:
    one_side = replace(run, cost=SCORER_COST)
    return encoder_peaks(shape, one_side) if shape.stack else SCORER_COST.peaks(shape, one_side)


def _embedding_bytes(shape: Architecture, run: RunShape) -> float:
    """One layer at work on a batch of passages. The budget's one long sequence stands for several."""
    width, tokens = max(layer.mlp_width for layer in shape.layers), EMBEDDED_AT_ONCE * min(run.length, 512)
    return tokens * (3 * width * run.item_bytes + 4 * shape.hidden_size * FP32)


# A row is a passage and a negative, beside which its query is short. Each is computed once more for the cache.
EMBEDDER_COST = TaskCost(
    _peaks,
    _embedding_bytes,
    as_loaded=_without_head,
    predicts_tokens=False,
    sequences_per_row=2,
    passes_without_gradients=1,
)
