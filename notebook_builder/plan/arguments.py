"""What each library object is given, with the reasons: the groups of the settings cell."""

from typing import NamedTuple

from ..recipe import OPTIONS
from .draft import Draft
from .memory.parameters import excluded_modules, trained_whole

# Where these are auto, the notebook decides: by the clock, the data or the max length.
LEFT_TO_THE_NOTEBOOK = ("training.save_steps", "training.eval_steps", "generation.vllm_max_model_length")
ADAPTED = {
    "language": "adapt only the language model",
    "projector": "adapt the language model and the projector",
    "tower": "adapt the language model, the projector and the tower",
}


class Setting(NamedTuple):
    name: str
    value: object
    reason: str = ""


def library_arguments(plan: Draft, packs: bool) -> dict[str, list[Setting]]:
    groups = {}
    if plan.value("quantization.mode") != "none" and not plan.model.prequantized:
        groups["QUANTIZATION"] = _quantization(plan)
    if not plan.adapter:
        groups["LORA"] = _lora(plan)
    return groups | {"TRAINING": [each for each in _training(plan) if packs or each.name != "packing"]}


def _passed_to(plan: Draft, target: str) -> list[Setting]:
    settings = []
    for key, option in OPTIONS.items():
        value = plan.value(key)
        if (
            option.passes_to != target
            or not plan.uses(key)
            or (option.quiet and value == option.default)
            or (key in LEFT_TO_THE_NOTEBOOK and value == "auto")
        ):
            continue
        if key in plan.choices and plan.choices[key].provisional:
            settings.append(Setting(option.name, "auto", "chosen below, from the rows' lengths"))
        else:
            whole = key in ("training.num_train_epochs", "training.warmup_steps") and value % 1 == 0
            settings.append(Setting(option.name, int(value) if whole else value, plan.reason(key)))
    return settings


def _quantization(plan: Draft) -> list[Setting]:
    mode = plan.value("quantization.mode")
    details = _passed_to(plan, "BitsAndBytesConfig") if mode == "4bit" else []
    return [Setting(f"load_in_{mode}", True, plan.reason("quantization.mode")), *details]


def _lora(plan: Draft) -> list[Setting]:
    settings = _passed_to(plan, "LoraConfig")
    if excluded := excluded_modules(plan.model, plan.decision.run.cost.loads_towers):
        settings.append(Setting("exclude_modules", excluded, ADAPTED[plan.model.architecture.adapted_part]))
    if whole := trained_whole(plan.model.architecture):
        settings = [setting for setting in settings if setting.name != "modules_to_save"]
        names = [*plan.lora.modules_to_save, *whole]
        settings.append(Setting("modules_to_save", names, "it has no linear layer to adapt"))
    return settings


def _training(plan: Draft) -> list[Setting]:
    recipe, times = plan.recipe, plan.evaluations
    settings = _passed_to(plan, "trainer")
    evaluates = plan.eval_strategy == "steps" and plan.data.selection.held_out != 0
    if evaluates and recipe.training.eval_steps == "auto":
        settings.append(Setting("eval_steps", round(1 / times.value, 4), times.reason))
    if recipe.applies("optimizer.sgd_momentum") and (momentum := recipe.optimizer.sgd_momentum):
        settings.append(Setting("optim_args", f"momentum={momentum}"))
    if sharing := _passed_to(plan, "accelerator_config"):
        settings.append(Setting("accelerator_config", {name: value for name, value, _ in sharing}))
    if trackers := recipe.output.report_to:
        settings.append(Setting("report_to", trackers))
    if recipe.applies("output.project") and recipe.output.project:
        settings.append(Setting("project", recipe.output.project))
    settings = [setting for setting in settings if setting.name not in recipe.extra]
    return settings + [Setting(name, value) for name, value in recipe.extra.items()]
