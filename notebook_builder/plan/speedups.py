"""Which of the chosen speed-ups a run gets, and why it goes without the others."""

from statistics import fmean

from ..catalog.model_facts import ModelFacts
from ..recipe import Recipe
from .memory.run_shape import Dtype
from .task import Task
from .workload import Workload

SHARING_PAYS = 0.85  # The share of the tokens that may be left to compute.
SHORTEST_ROWS = 96  # A call of attention for each shorter row costs more than it saves.
MIN_KEPT_TOKENS = 256  # With room for fewer tokens than this, keeping layers gains next to nothing.

GAINS = {
    "shared_prefixes": "the rows' shared prefix is computed once for a batch",
    "selective_recompute": "a batch recomputes only the layers that it has no room to keep",
    "row_attention": "each packed row attends only to itself",
    "fused_norm": "each norm is one kernel",
    "lean_adapter": "the adapter passes over each result once",
    "float16_matmuls": "products run in float16, and the values between them in float32",
}


def reasons_against(
    task: Task, recipe: Recipe, model: ModelFacts, workload: Workload, dtype: Dtype, attention: str
) -> dict[str, str]:
    """For each chosen speed-up, what rules it out before the batch is known. Empty where nothing does."""
    if not recipe.applies("training.speedups"):
        return {}
    everywhere = [
        (not model.modelled, "this model's layers are not known"),
        (recipe.sharded, "FSDP holds only a part of each layer"),
        (recipe.training.torch_compile, "compiling fuses the layers in its own way"),
    ]
    own = _against_layouts(recipe, model, workload, attention) | {
        "selective_recompute": [
            (recipe.training.activation_checkpointing != "auto", "you set activation checkpointing"),
            (recipe.lora.top_layers != "all", "checkpointing takes the gradient below the adapted layers"),
        ],
        "fused_norm": [],
        "lean_adapter": [(recipe.lora.use_dora, "DoRA computes the adapter in its own way")],
        "float16_matmuls": [
            (dtype != "float32", "the model runs in 16 bits already"),
            (recipe.quantization.mode == "8bit", "8-bit layers compute in their own way"),
        ],
    }
    against: dict[str, str] = {}
    for name in (name for name in GAINS if name in recipe.training.speedups):
        rules = [(name not in task.speedups, "this kind of training cannot use it"), *everywhere, *own[name]]
        against[name] = next((reason for holds, reason in rules if holds), "")
    if against.get("shared_prefixes") == "" and "row_attention" in against:
        against["row_attention"] = "shared prefixes keep the rows apart already"
    return against


def _against_layouts(
    recipe: Recipe, model: ModelFacts, workload: Workload, attention: str
) -> dict[str, list[tuple[bool, str]]]:
    mean, sharing = fmean(workload.lengths), workload.sharing
    packing = recipe.applies("training.packing") and recipe.training.packing
    noise = recipe.applies("training.neftune_noise_alpha") and recipe.training.neftune_noise_alpha > 0
    recurrent = (model.hybrid, "this model's recurrent layers read each row in turn")
    flash = (attention == "flash_attention_2", "FlashAttention keeps the rows apart in its own way")
    return {
        "shared_prefixes": [
            recurrent,
            flash,
            (model.moe, "the experts' balance is counted over every row's tokens"),
            (recipe.lora.lora_dropout > 0 or noise, "each row needs dropout or noise of its own"),
            (
                max(workload.lengths) > model.architecture.smallest_window,
                "rows outgrow this model's sliding window",
            ),
            (packing is True, "you turned packing on"),
            (not sharing and not workload.may_share, "the rows are not known to share a prefix"),
            (bool(sharing) and sharing["usual"] > SHARING_PAYS * mean, "the rows have too little in common"),
        ],
        "row_attention": [
            recurrent,
            flash,
            (attention == "eager", "it needs sdpa attention"),
            (mean < SHORTEST_ROWS, "rows this short are faster in one call"),
        ],
    }
