"""The options, and how recipes are loaded, saved and overridden."""

from .data import DataOptions
from .hardware import HardwareOptions
from .methods import RewardOptions
from .model import ModelOptions
from .option import Option
from .predicting import PredictOptions
from .problems import Fix, Problem, RecipeError
from .recipe import Recipe, parse_recipe
from .schema import OPTIONS, SECTIONS
from .tuning import LoraOptions

__all__ = [
    "OPTIONS",
    "SECTIONS",
    "DataOptions",
    "Fix",
    "HardwareOptions",
    "LoraOptions",
    "ModelOptions",
    "Option",
    "PredictOptions",
    "Problem",
    "Recipe",
    "RecipeError",
    "RewardOptions",
    "parse_recipe",
]
