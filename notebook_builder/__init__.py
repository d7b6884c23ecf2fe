"""LoRA Notebook: from a recipe to a notebook that fine-tunes a language model."""

from .api import build, build_bundle, build_script, check
from .plan.plan import Plan
from .recipe import Problem, Recipe, RecipeError
from .render.bundle import Bundle
from .render.notebook import Notebook
from .render.script import Script

__all__ = [
    "Bundle",
    "Notebook",
    "Plan",
    "Problem",
    "Recipe",
    "RecipeError",
    "Script",
    "build",
    "build_bundle",
    "build_script",
    "check",
]
