"""The options that say how to train: quantization, LoRA and the optimizer."""

from typing import Literal

from .option import Auto, Names, Section, option, trainer_option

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
        by_method={"classify": "auto", "embed": "auto"},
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
        "Choose float32 if the loss becomes NaN.",
        expert=True,
        applies=WHILE_4BIT,
    )
    bnb_4bit_use_double_quant: bool = option(
        True,
        "Double quantization",
        "Saves about 0.4 bits per weight by quantizing the scales too. Off is slightly faster.",
        expert=True,
        applies=WHILE_4BIT,
        passes_to="BitsAndBytesConfig",
    )


class LoraOptions(Section):
    group = "lora"
    applies = ("model.adapter", ("",))  # An earlier adapter brings its own settings.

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
    top_layers: int | Literal["all"] = option(
        "all",
        "Top layers only",
        "Adapt only this many of the last layers. It is faster and smaller, and learns less.",
        expert=True,
        low=1,
        high=1024,
    )
    init_lora_weights: Literal["default", "gaussian", "orthogonal", "pissa", "olora"] = option(
        "default",
        "Initialisation",
        "pissa and olora start from the weights' principal directions, and can learn faster. They need "
        "unquantized weights, and the saved adapter has twice the rank.",
        expert=True,
        passes_to="LoraConfig",
        quiet=True,
    )

    @property
    def rewrites_base(self) -> bool:
        """Whether the adapter's initial value is subtracted from the base weights."""
        return self.init_lora_weights in ("pissa", "olora")


class OptimizerOptions(Section):
    group = "optimizer"

    learning_rate: float | Auto = option(
        2e-4,
        "Learning rate",
        "auto goes by the model's width, the adapter's alpha, the kind of answer and the length of the run. "
        "Preferences and rewards need far less than sft. Lower it if the loss is unstable.",
        low=1e-9,
        high=1,
        by_method={
            "dpo": 3e-5,
            "kto": 5e-5,
            "grpo": 3e-5,
            "rloo": 3e-5,
            "reward": 1e-4,
            "classify": "auto",
            "embed": "auto",
        },
        passes_to="trainer",
    )
    try_learning_rates: bool = option(
        False,
        "Try several learning rates",
        "Trains briefly at 1/3, 1 and 3 times the learning rate, and continues with the best.",
        expert=True,
        methods=("sft",),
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
    ] = trainer_option(
        "auto",
        "Optimizer",
        "auto takes fused AdamW, or the 8-bit one when only that fits. sgd needs a far higher learning rate.",
    )
    weight_decay: float = trainer_option(
        0.0,
        "Weight decay",
        "Pulls the adapter towards zero. Try 0.01 against overfitting.",
        low=0,
        high=1,
        quiet=True,
    )
    adam_beta1: float = trainer_option(
        0.9,
        "Adam beta 1",
        "The decay of Adam's running mean of the gradient. Rarely worth changing.",
        low=0,
        high=0.99999,
        applies=WHILE_ADAM,
        quiet=True,
    )
    adam_beta2: float = trainer_option(
        0.999,
        "Adam beta 2",
        "The decay of Adam's running mean of the squared gradient. 0.95 can calm a loss that spikes.",
        low=0,
        high=0.99999,
        applies=WHILE_ADAM,
        quiet=True,
    )
    adam_epsilon: float = trainer_option(
        1e-8,
        "Adam epsilon",
        "Keeps Adam from dividing by zero. Raise it to 1e-6 if updates are unstable.",
        low=1e-12,
        high=1,
        applies=WHILE_ADAM,
        quiet=True,
    )
    sgd_momentum: float = option(
        0.0,
        "Momentum",
        "0.9 makes sgd much steadier, for four more bytes per trained weight.",
        expert=True,
        low=0,
        high=0.9999,
        applies=("optimizer.optim", ("sgd",)),
    )
