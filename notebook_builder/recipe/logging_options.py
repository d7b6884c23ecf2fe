"""The options that say what is logged and measured while training runs."""

from typing import Literal

from .option import Section, option, trainer_option


class LoggingOptions(Section):
    group = "logging"

    logging_first_step: bool = trainer_option(
        False,
        "Log the first step",
        "With a long interval, this still shows the loss that training starts from.",
        quiet=True,
    )
    logging_nan_inf_filter: bool = option(
        False,
        "Filter NaN losses",
        "Logs the mean in place of a NaN or infinite loss. The run then carries on where it would have stopped.",
        expert=True,
    )
    log_level: Literal["passive", "debug", "info", "warning", "error", "critical"] = trainer_option(
        "passive",
        "Log level",
        "How much transformers and datasets say while training. Choose info to see what they do.",
        quiet=True,
    )
    include_num_input_tokens_seen: Literal["no", "all", "non_padding"] = trainer_option(
        "no",
        "Tokens per second",
        "Also log the tokens seen and the speed at each step, for a tracker. The report has the mean speed anyway.",
        quiet=True,
    )
    skip_memory_metrics: bool = trainer_option(
        True,
        "Skip memory metrics",
        "Turn it off to have the trainer measure RAM and GPU memory, which slows it.",
        quiet=True,
    )
    log_model_summary: bool = option(
        False, "Print the model", "Lists its layers, to see where the adapters sit.", expert=True
    )
    profile_steps: int = option(
        0,
        "Profile",
        "Records this many steps with torch.profiler, after the first, to find what is slow. 0 is off.",
        expert=True,
        low=0,
        high=100,
    )
