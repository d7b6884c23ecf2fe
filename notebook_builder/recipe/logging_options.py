"""The options that say what is logged and measured while training runs."""

from typing import Literal

from .option import Section, option


class LoggingOptions(Section):
    group = "logging"

    logging_first_step: bool = option(
        False,
        "Log the first step",
        "With a long interval, this still shows the loss that training starts from.",
        expert=True,
        passes_to="trainer",
        quiet=True,
    )
    logging_nan_inf_filter: bool = option(
        False,
        "Hide broken losses",
        "Logs the mean in place of a loss that is not a number. The run then carries on where it would have stopped.",
        expert=True,
    )
    log_level: Literal["passive", "debug", "info", "warning", "error", "critical"] = option(
        "passive",
        "Library messages",
        "How much transformers and datasets say while training. Choose info to see what they do.",
        expert=True,
        passes_to="trainer",
        quiet=True,
    )
    include_num_input_tokens_seen: Literal["no", "all", "non_padding"] = option(
        "no",
        "Tokens a second",
        "Also log the tokens seen and the speed at each step, for a tracker. The report has the mean speed anyway.",
        expert=True,
        passes_to="trainer",
        quiet=True,
    )
    skip_memory_metrics: bool = option(
        True,
        "Skip memory metrics",
        "Turn it off to have the trainer measure RAM and GPU memory, which slows it.",
        expert=True,
        passes_to="trainer",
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
