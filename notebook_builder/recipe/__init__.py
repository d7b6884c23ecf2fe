"""The options, and how recipes are loaded, saved and overridden."""

from .inputs import DataOptions, HardwareOptions, ModelOptions
from .logging_options import LoggingOptions
from .methods import REINFORCEMENT, WITH_REFERENCE, GenerationOptions, PreferenceOptions, RewardOptions
from .option import Option
from .outputs import OutputOptions
from .predicting import PredictOptions
from .problems import Fix, Problem, RecipeError
from .recipe import OPTIONS, SECTIONS, Recipe, parse_recipe
from .training import TrainingOptions
from .tuning import LoraOptions, OptimizerOptions, QuantizationOptions

__all__ = [
    "OPTIONS",
    "REINFORCEMENT",
    "SECTIONS",
    "WITH_REFERENCE",
    "DataOptions",
    "Fix",
    "GenerationOptions",
    "HardwareOptions",
    "LoggingOptions",
    "LoraOptions",
    "ModelOptions",
    "OptimizerOptions",
    "Option",
    "OutputOptions",
    "PredictOptions",
    "PreferenceOptions",
    "Problem",
    "QuantizationOptions",
    "Recipe",
    "RecipeError",
    "RewardOptions",
    "TrainingOptions",
    "parse_recipe",
]
