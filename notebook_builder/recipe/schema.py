"""All options by dotted key, and the one rule for when an option applies."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, SkipValidation, ValidationError

from .classifying import ClassifyOptions
from .data import DataOptions
from .hardware import HardwareOptions
from .logging_options import LoggingOptions
from .mappings import Literals
from .media import MediaOptions
from .methods import GenerationOptions, Method, PreferenceOptions, RewardOptions, TopOptions
from .model import ModelOptions
from .option import Section
from .outputs import OutputOptions
from .passages import DocumentOptions
from .predicting import PredictOptions
from .problems import RecipeError
from .training import TrainingOptions
from .tuning import LoraOptions, OptimizerOptions, QuantizationOptions


class Schema(BaseModel):
    """The fields of a Recipe."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1] = 1
    method: Method = "sft"
    model: ModelOptions = ModelOptions()
    data: DataOptions = DataOptions()
    hardware: HardwareOptions = HardwareOptions()
    quantization: QuantizationOptions = QuantizationOptions()
    lora: LoraOptions = LoraOptions()
    optimizer: OptimizerOptions = OptimizerOptions()
    training: TrainingOptions = TrainingOptions()
    classify: ClassifyOptions = ClassifyOptions()
    documents: DocumentOptions = DocumentOptions()
    media: MediaOptions = MediaOptions()
    preference: PreferenceOptions = PreferenceOptions()
    rewards: RewardOptions = RewardOptions()
    generation: GenerationOptions = GenerationOptions()
    logging: LoggingOptions = LoggingOptions()
    output: OutputOptions = OutputOptions()
    predict: PredictOptions = PredictOptions()
    extra: SkipValidation[dict[str, Any]] = Literals()


SECTIONS: dict[str, type[Section]] = {
    name: type(field.default)
    for name, field in Schema.model_fields.items()
    if isinstance(field.default, Section)
}
OPTIONS = {
    "method": TopOptions.options()["method"],
    **{option.key: option for section in SECTIONS.values() for option in section.options().values()},
    "extra": TopOptions.options()["extra"],
}


def read_value(key: str, typed: object) -> object:
    """One option's value, as a recipe holds it. Raises RecipeError."""
    group, _, name = key.rpartition(".")
    try:
        return getattr(SECTIONS.get(group, TopOptions)(**{name: typed}), name)
    except ValidationError:
        raise RecipeError([OPTIONS[key].refusal(typed)]) from None


def read_or_keep(key: str, typed: object) -> object:
    """As `read_value`, but an invalid value stays as it was typed."""
    try:
        return read_value(key, typed)
    except RecipeError:
        return typed


def defaults_for(method: str) -> dict[str, object]:
    return {key: option.default_for(method) for key, option in OPTIONS.items()}


def switched_off_by(key: str, value_of: Callable[[str], object]) -> str | None:
    """The option whose value leaves this one without effect. A value of None is unknown, and stops nothing."""
    for other, wanted in OPTIONS[key].conditions:
        if cause := switched_off_by(other, value_of):
            return cause
        value = value_of(other)
        held = value if isinstance(value, tuple) else [value]
        if value is not None and not any(item in wanted for item in held):
            return other
    return None


def suits(key: str, method: str) -> bool:
    """Whether the option can have an effect under this method."""
    return key not in OPTIONS or switched_off_by(key, {"method": method}.get) is None
