"""Names that the libraries have dropped, and what they are today."""

from collections.abc import Mapping
from typing import Any

from .problems import Problem, quote

OLD_KEYS = {
    "max_seq_length": "training.max_length",
    "warmup_ratio": "training.warmup_steps",
    "gradient_checkpointing": "training.activation_checkpointing",
    "enable_gradient_checkpointing": "training.activation_checkpointing",
    "load_in_4bit": "quantization.mode",
    "load_in_8bit": "quantization.mode",
    "load_best_model_at_end": "training.keep_best",
    "gradient_checkpointing_kwargs": "training.activation_checkpointing_kwargs",
    "trainer_kwargs": "extra",
}
_GONE = "transformers no longer has it"
# For each key: the old value, today's, and why (None where it is only another spelling).
OLD_VALUES: dict[str, dict[str, tuple[Any, str | None]]] = {
    "optimizer.optim": {
        "adamw_hf": ("adamw_torch_fused", _GONE),
        "adamw_apex_fused": ("adamw_torch_fused", _GONE),
        "adamw_anyprecision": ("adamw_torch_fused", "it needs torchdistx, which Colab cannot install"),
    },
    "model.pad_token": {"none": ("auto", None)},
    "quantization.bnb_4bit_compute_dtype": {
        f"torch.{name}": (name, None) for name in ("float16", "bfloat16", "float32")
    },
    "output.report_to": {
        "none": ([], None),
        "all": (
            ["tensorboard", "wandb", "trackio", "mlflow", "comet_ml"],
            "these are the trackers that work outside Azure",
        ),
    },
}


def translate_old_names(values: Mapping[str, Any]) -> tuple[dict[str, Any], list[Problem]]:
    """Take values by dotted key, and give them back under today's names with a notice for each change."""
    today = {key: value for key, value in values.items() if key.rpartition(".")[2] not in OLD_KEYS}
    problems = []
    switched_off = False
    for key, value in values.items():
        name = key.rpartition(".")[2]
        if name not in OLD_KEYS:
            continue
        new_key = OLD_KEYS[name]
        if name.startswith("load_in_"):
            switch = str(value).lower()
            if switch not in ("true", "false"):
                problems.append(Problem("error", key, f"{quote(value)} will not do: use true or false."))
                continue
            switched_off |= switch == "false"
            value = name.removeprefix("load_in_") if switch == "true" else None
        if name == "warmup_ratio" and not _is_share(value):
            problems.append(
                Problem("error", key, f"{quote(value)} will not do: use a share from 0 to below 1.")
            )
        elif value is not None and today.setdefault(new_key, value) != value:
            message = f"{quote(value)} disagrees with {new_key}, which is its name today: keep only that one."
            problems.append(Problem("error", key, message))
        else:
            problems.append(Problem("notice", key, f"This is now {new_key}, and was read as that."))
    if switched_off:
        today.setdefault("quantization.mode", "none")
    for key, replacements in OLD_VALUES.items():
        old = today.get(key)
        old = old[0] if isinstance(old, list) and len(old) == 1 else old
        if isinstance(old, str) and old in replacements:
            today[key], reason = replacements[old]
            if reason:
                problems.append(Problem("notice", key, f"{old} was read as {today[key]}: {reason}."))
    return today, problems


def _is_share(value: Any) -> bool:
    try:
        return 0 <= float(value) < 1
    except (TypeError, ValueError):
        return False
