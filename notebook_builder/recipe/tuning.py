"""The options that say how to train: quantization, LoRA, optimizer and the training loop."""

from typing import Literal

from .option import Auto, Names, Section, option

WHILE_4BIT = ("quantization.mode", ("4bit", "auto"))
ADAMS = ("auto", "adamw_torch_fused", "adamw_torch", "adamw_8bit", "paged_adamw_8bit", "paged_adamw_32bit")
WHILE_ADAM = ("optimizer.optim", ADAMS)
MODULE_NAME = r"[A-Za-z0-9_.]{1,200}"


class QuantizationOptions(Section):
    group = "quantization"

    mode: Literal["4bit", "8bit", "none", "auto"] = option(
        "4bit",
        "Quantization",
        "4bit (QLoRA) needs the least memory. none is faster when the model fits in 16 bits; auto takes it "
        "then. 8bit is the slowest.",
    )
    bnb_4bit_quant_type: Literal["nf4", "fp4"] = option(
        "nf4",
        "4-bit type",
        "nf4 loses less on trained weights. Choose fp4 only to match an earlier run.",
        expert=True,
        applies=WHILE_4BIT,
        passes_to="BitsAndBytesConfig",
    )
    bnb_4bit_compute_dtype: Literal["auto", "float16", "bfloat16", "float32"] = option(
        "auto",
        "Compute type",
        "The precision of the whole run. auto takes bfloat16 where the GPU has it, and otherwise float16. "
        "Choose float32 if the loss stops being a number.",
        expert=True,
        applies=WHILE_4BIT,
    )
    bnb_4bit_use_double_quant: bool = option(
        True,
        "Double quantization",
        "Saves about 0.4 bits a weight by quantizing the scales too. Off is slightly faster.",
        expert=True,
        applies=WHILE_4BIT,
        passes_to="BitsAndBytesConfig",
    )


class LoraOptions(Section):
    group = "lora"

    r: int = option(
        16,
        "Rank",
        "How much the adapter can learn. 8 to 16 suits a style or a format; try 64 for a lot of data.",
        low=1,
        high=2048,
        passes_to="LoraConfig",
    )
    lora_alpha: int = option(
        32,
        "Alpha",
        "The adapter's output is scaled by alpha / rank. Keep it at once or twice the rank.",
        low=1,
        high=4096,
        passes_to="LoraConfig",
    )
    lora_dropout: float = option(
        0.0,
        "Dropout",
        "Try 0.05 when the held-out loss rises while the training loss falls. It costs time and memory.",
        expert=True,
        low=0,
        high=0.9,
        passes_to="LoraConfig",
    )
    target_modules: Literal["all-linear"] | Names = option(
        "all-linear",
        "Target modules",
        "The layers that get an adapter. all-linear learns best; q_proj, v_proj makes a smaller adapter.",
        expert=True,
        pattern=(MODULE_NAME, "a list of layer names such as q_proj, v_proj"),
        passes_to="LoraConfig",
    )
    bias: Literal["none", "all", "lora_only"] = option(
        "none",
        "Train biases",
        "Also train the model's bias terms: all of them, or those of the adapted layers. "
        "Most recent models have few or none.",
        expert=True,
        passes_to="LoraConfig",
        quiet=True,
    )
    use_rslora: bool = option(
        False,
        "rsLoRA",
        "Scale by alpha / √rank, which keeps high ranks learning. Worth trying from rank 64.",
        expert=True,
        passes_to="LoraConfig",
        quiet=True,
    )
    use_dora: bool = option(
        False,
        "DoRA",
        "Also learn each weight's magnitude. It can help at low ranks, and is slower and needs more memory.",
        expert=True,
        passes_to="LoraConfig",
        quiet=True,
    )
    modules_to_save: Names = option(
        (),
        "Modules to train in full",
        "Layers trained whole and saved with the adapter, such as lm_head. Large ones cost gigabytes.",
        expert=True,
        pattern=(MODULE_NAME, "a list of layer names such as lm_head, norm"),
        passes_to="LoraConfig",
        quiet=True,
    )


class OptimizerOptions(Section):
    group = "optimizer"

    learning_rate: float = option(
        2e-4,
        "Learning rate",
        "2e-4 suits most models; those under 1B often want 1e-3. Lower it if the loss jumps about.",
        low=1e-9,
        high=1,
        passes_to="SFTConfig",
    )
    optim: Literal[
        "auto",
        "adamw_torch_fused",
        "adamw_torch",
        "adamw_8bit",
        "paged_adamw_8bit",
        "paged_adamw_32bit",
        "adafactor",
        "sgd",
    ] = option(
        "auto",
        "Optimizer",
        "auto takes fused AdamW, or the 8-bit one when only that fits. sgd needs a far higher learning rate.",
        expert=True,
        passes_to="SFTConfig",
    )
    weight_decay: float = option(
        0.0,
        "Weight decay",
        "Pulls the adapter towards zero. Try 0.01 against overfitting.",
        expert=True,
        low=0,
        high=1,
        passes_to="SFTConfig",
        quiet=True,
    )
    adam_beta1: float = option(
        0.9,
        "Adam beta 1",
        "How long Adam remembers the gradient's direction. Rarely worth changing.",
        expert=True,
        low=0,
        high=0.99999,
        applies=WHILE_ADAM,
        passes_to="SFTConfig",
        quiet=True,
    )
    adam_beta2: float = option(
        0.999,
        "Adam beta 2",
        "How long Adam remembers the gradient's size. 0.95 can calm a loss that spikes.",
        expert=True,
        low=0,
        high=0.99999,
        applies=WHILE_ADAM,
        passes_to="SFTConfig",
        quiet=True,
    )
    adam_epsilon: float = option(
        1e-8,
        "Adam epsilon",
        "Keeps Adam from dividing by zero. Raise it to 1e-6 if updates are unstable.",
        expert=True,
        low=1e-12,
        high=1,
        applies=WHILE_ADAM,
        passes_to="SFTConfig",
        quiet=True,
    )


class TrainingOptions(Section):
    group = "training"

    num_train_epochs: float | Auto = option(
        "auto",
        "Epochs",
        "Passes over the data. auto makes one, or up to three when the data is small.",
        low=0.001,
        high=1000,
        passes_to="SFTConfig",
    )
    max_steps: int = option(
        -1,
        "Step limit",
        "Train for exactly this many steps, whatever the epochs say. -1 goes by epochs.",
        expert=True,
        low=-1,
        high=10_000_000,
        passes_to="SFTConfig",
        quiet=True,
    )
    max_length: int | Auto = option(
        "auto",
        "Max length",
        "Longer rows are cut to this many tokens, and packed rows fill it. auto follows your rows' lengths.",
        low=8,
        high=1_048_576,
        passes_to="SFTConfig",
    )
    packing: bool | Auto = option(
        "auto",
        "Packing",
        "Puts several rows in one sequence, kept apart, so that no time goes on padding.",
        expert=True,
        passes_to="SFTConfig",
    )
    per_device_train_batch_size: int | Auto = option(
        "auto",
        "Batch size",
        "Sequences computed at once. Lower it to save memory.",
        expert=True,
        low=1,
        high=1024,
        passes_to="SFTConfig",
    )
    gradient_accumulation_steps: int | Auto = option(
        "auto",
        "Accumulation",
        "Batches added up for each step, at no cost in memory. auto aims at up to 16 rows a step.",
        expert=True,
        low=1,
        high=1024,
        passes_to="SFTConfig",
    )
    activation_checkpointing: bool | Auto = option(
        "auto",
        "Activation checkpointing",
        "Saves much memory by computing each layer twice. auto turns it on only when needed.",
        expert=True,
        passes_to="SFTConfig",
    )
    lr_scheduler_type: Literal["linear", "cosine", "constant", "constant_with_warmup"] = option(
        "linear",
        "Schedule",
        "How the learning rate falls. Choose a constant one if you may stop early.",
        expert=True,
        passes_to="SFTConfig",
    )
    warmup_steps: float = option(
        0.05,
        "Warm-up",
        "Steps over which the learning rate rises from zero. Below 1 it is a share of the run.",
        expert=True,
        low=0,
        high=1_000_000,
        applies=("training.lr_scheduler_type", ("linear", "cosine", "constant_with_warmup")),
        passes_to="SFTConfig",
    )
    max_grad_norm: float = option(
        1.0,
        "Gradient clipping",
        "Larger gradients are scaled down to this norm. Try 0.3 if the loss spikes; 0 turns it off.",
        expert=True,
        low=0,
        high=1000,
        passes_to="SFTConfig",
        quiet=True,
    )
    logging_steps: int = option(
        1,
        "Log every",
        "Steps between points of the loss curve. Raise it for a smoother curve on long runs.",
        expert=True,
        low=1,
        high=1_000_000,
        passes_to="SFTConfig",
    )
    save_strategy: Literal["steps", "epoch", "no"] = option(
        "steps",
        "Checkpoints",
        "When to save the state that a broken run continues from. With no, it starts over.",
        expert=True,
        passes_to="SFTConfig",
    )
    save_steps: int | Auto = option(
        "auto",
        "Save every",
        "Steps between checkpoints. auto goes by the clock, so that ten minutes are lost at most.",
        expert=True,
        low=1,
        high=1_000_000,
        applies=("training.save_strategy", ("steps",)),
        passes_to="SFTConfig",
    )
    keep_best: bool = option(
        False,
        "Keep the best",
        "End with the adapter that had the lowest held-out loss, not the last. Useful with many epochs.",
        expert=True,
    )
    early_stopping_patience: int = option(
        0,
        "Early stopping",
        "Stop once the held-out loss has failed to improve this many times running. 0 never stops early.",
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
