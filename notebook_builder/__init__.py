"""LoRA Notebook: from a recipe to a notebook that fine-tunes a language model."""

from .api import build, check
from .plan.plan import Plan
from .recipe import Problem, Recipe, RecipeError
from .render.notebook import Notebook

__all__ = ["Notebook", "Plan", "Problem", "Recipe", "RecipeError", "build", "check"]
