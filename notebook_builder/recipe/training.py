"""The options of the training loop."""

from typing import Literal, get_args

from .mappings import Literals
from .option import Auto, Section, option, trainer_option

WITH_ARGUMENTS = (
    "cosine",
    "cosine_with_restarts",
    "cosine_with_min_lr",
    "polynomial",
    "inverse_sqrt",
    "warmup_stable_decay",
)
Speedup = Literal[
    "shared_prefixes", "selective_recompute", "row_attention", "fused_norm", "lean_adapter", "float16_matmuls"
]
EXACT_SPEEDUPS = get_args(Speedup)[:-1]


class TrainingOptions(Section):
    group = "training"

    num_train_epochs: float | Auto = option(
        "auto",
        "Epochs",
        "Passes over the data. auto plans as many as such rows usually need, and adds more while they still improve.",
        low=0.001,
        high=1000,
        passes_to="trainer",
    )
    extra_minutes: float = option(
        10.0,
        "Extra time",
        "The most minutes by which training outlasts its plan while validation rows improve. 0 keeps to the plan.",
        low=0,
        high=100_000,
        applies=("training.num_train_epochs", ("auto",)),
        methods=("sft", "classify"),
    )
    max_steps: int = trainer_option(
        -1,
        "Step limit",
        "Train for exactly this many steps, whatever the epochs say. -1 goes by epochs.",
        low=-1,
        high=10_000_000,
        quiet=True,
    )
    max_length: int | Auto = option(
        "auto",
        "Max length",
        "Longer rows are left out, or cut if they are long text. Packed rows fill it. With rewards it "
        "holds the prompt and the longest completion. auto follows your rows' lengths.",
        low=8,
        high=1_048_576,
        passes_to="trainer",
    )
    packing: bool | Auto = trainer_option(
        "auto",
        "Packing",
        "Puts several rows in one sequence, kept apart, so that no time goes on padding.",
        methods=("sft",),
    )
    per_device_train_batch_size: int | Auto = trainer_option(
        "auto",
        "Batch size",
        "Rows, pairs or answers that each GPU computes at once. Lower it to save memory.",
        low=1,
        high=1024,
    )
    gradient_accumulation_steps: int | Auto = trainer_option(
        "auto",
        "Gradient accumulation",
        "Batches added up for each step, at no cost in memory. auto aims at up to 16 rows a step.",
        low=1,
        high=1024,
    )
    activation_checkpointing: bool | Auto = trainer_option(
        "auto",
        "Activation checkpointing",
        "Saves much memory by computing each layer twice. auto turns it on only when needed.",
    )
    activation_checkpointing_kwargs: dict = trainer_option(
        Literals(),
        "Checkpointing arguments",
        "For torch's checkpoint function, as in {use_reentrant: true} for a model that needs the older kind.",
        applies=("training.activation_checkpointing", ("auto", True)),
        quiet=True,
    )
    speedups: tuple[Speedup, ...] = option(
        EXACT_SPEEDUPS,
        "Speed-ups",
        "Each is used where it pays, and is checked against the plain path before training. float16_matmuls is "
        "for models that a T4 runs in float32, and has not run on their real weights.",
        expert=True,
        methods=("sft", "dpo", "kto", "grpo", "rloo"),
    )
    mixed_precision: Literal["auto", "fp16", "bf16", "none"] = option(
        "auto",
        "Mixed precision",
        "auto takes bf16 where the GPU has it, and otherwise fp16. Choose none, which is float32, if the loss "
        "becomes NaN.",
        expert=True,
    )
    torch_compile: bool = trainer_option(
        False,
        "Compile",
        "Can speed up a long, packed run on a recent GPU. Compiling takes minutes first.",
        quiet=True,
    )
    neftune_noise_alpha: float = trainer_option(
        0.0,
        "NEFTune noise",
        "Noise on the embeddings while training. Try 5 for open-ended chat on little data; 0 is off.",
        low=0,
        high=100,
        methods=("sft",),
        quiet=True,
    )
    lr_scheduler_type: Literal[
        "linear",
        "cosine",
        "constant",
        "constant_with_warmup",
        "cosine_with_restarts",
        "cosine_with_min_lr",
        "polynomial",
        "inverse_sqrt",
        "warmup_stable_decay",
    ] = trainer_option(
        "linear",
        "Learning rate schedule",
        "How the learning rate decays. Choose a constant one if you may stop early.",
    )
    lr_scheduler_kwargs: dict = trainer_option(
        Literals(),
        "Schedule arguments",
        "Such as {min_lr_rate: 0.1} for cosine_with_min_lr, {num_cycles: 3} for restarts, or "
        "{num_decay_steps: 20} for warmup_stable_decay.",
        applies=("training.lr_scheduler_type", WITH_ARGUMENTS),
        quiet=True,
    )
    warmup_steps: float = trainer_option(
        0.05,
        "Warm-up",
        "Steps over which the learning rate rises from zero. Below 1 it is a fraction of the run.",
        low=0,
        high=1_000_000,
        applies=("training.lr_scheduler_type", ("linear", "constant_with_warmup", *WITH_ARGUMENTS)),
    )
    max_grad_norm: float = trainer_option(
        1.0,
        "Gradient clipping",
        "Larger gradients are scaled down to this norm. Try 0.3 if the loss spikes; 0 turns it off.",
        low=0,
        high=1000,
        quiet=True,
    )
    logging_strategy: Literal["steps", "epoch", "no"] = trainer_option(
        "steps",
        "Log",
        "When the training loss is logged. With no there is no curve, and a NaN loss shows only at the end.",
        quiet=True,
    )
    logging_steps: int = trainer_option(
        1,
        "Log every",
        "Steps between points of the loss curve. Raise it for a smoother curve on long runs.",
        low=1,
        high=1_000_000,
        applies=("training.logging_strategy", ("steps",)),
    )
    eval_strategy: Literal["auto", "steps", "epoch", "no"] = option(
        "auto",
        "Evaluate during training",
        "auto does a few times, but not with rewards, where it is slow. Before and after are always measured.",
        expert=True,
    )
    eval_steps: int | Auto = trainer_option(
        "auto",
        "Evaluate every",
        "Steps between evaluations. auto keeps them to about a tenth of the training time.",
        low=1,
        high=1_000_000,
        applies=("training.eval_strategy", ("auto", "steps")),
    )
    per_device_eval_batch_size: int | Auto = trainer_option(
        "auto",
        "Evaluation batch size",
        "auto is the training batch size, which is known to fit. A larger one evaluates faster.",
        low=1,
        high=1024,
        applies=("training.eval_strategy", ("auto", "steps", "epoch")),
        quiet=True,
    )
    save_strategy: Literal["steps", "epoch", "no"] = trainer_option(
        "steps",
        "Checkpoints",
        "When to save the state that an interrupted run resumes from. With no, it starts over.",
    )
    save_steps: int | Auto = trainer_option(
        "auto",
        "Save every",
        "Steps between checkpoints. auto goes by the clock: it saves after the step that passes 8 minutes.",
        low=1,
        high=1_000_000,
        applies=("training.save_strategy", ("steps",)),
    )
    save_only_model: bool = trainer_option(
        False,
        "Small checkpoints",
        "Leaves out the optimizer, for a third of the size. A resumed run then starts its optimizer afresh.",
        applies=("training.save_strategy", ("steps", "epoch")),
        quiet=True,
    )
    keep_best: bool = option(
        False,
        "Keep the best",
        "End with the adapter that did best on the held-out rows, not the last. Useful with many epochs.",
        expert=True,
    )
    early_stopping_patience: int = option(
        0,
        "Early stopping",
        "Stop once the held-out loss or reward has failed to improve this many times running. 0 never stops early.",
        expert=True,
        low=0,
        high=100,
    )
    time_limit_minutes: float = option(
        0.0,
        "Time budget",
        "Stop training and save within this many minutes; Run all again goes on from there. 0 sets no limit.",
        expert=True,
        low=0,
        high=100_000,
    )
    dataloader_num_workers: int = trainer_option(
        0,
        "Loader workers",
        "Processes that prepare batches. The rows are tokens already, so more seldom help.",
        low=0,
        high=64,
        quiet=True,
    )
    dataloader_prefetch_factor: int | Auto = trainer_option(
        "auto",
        "Prefetch factor",
        "Batches that each loader worker fetches ahead. Raise it if the GPU waits between steps.",
        low=1,
        high=1024,
        quiet=True,
    )
    dataloader_pin_memory: bool = trainer_option(
        True,
        "Pinned memory",
        "Copies batches to the GPU faster. Turn it off when RAM is very short.",
        quiet=True,
    )
    torch_empty_cache_steps: int | Literal["never"] = trainer_option(
        "never",
        "Empty the cache every",
        "Steps between releases of unused GPU memory. It is slower; try it if memory creeps up.",
        low=1,
        high=1_000_000,
        quiet=True,
    )
