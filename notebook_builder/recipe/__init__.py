"""The options, and how recipes are loaded, saved and overridden."""

from .inputs import DataOptions, HardwareOptions, ModelOptions
from .option import Option
from .outputs import OutputOptions
from .problems import Fix, Problem, RecipeError
from .recipe import OPTIONS, SECTIONS, Recipe, parse_recipe
from .tuning import LoraOptions, OptimizerOptions, QuantizationOptions, TrainingOptions

__all__ = [
    "OPTIONS",
    "SECTIONS",
    "DataOptions",
    "Fix",
    "HardwareOptions",
    "LoraOptions",
    "ModelOptions",
    "OptimizerOptions",
    "Option",
    "OutputOptions",
    "Problem",
    "QuantizationOptions",
    "Recipe",
    "RecipeError",
    "TrainingOptions",
    "parse_recipe",
]
