"""Which models suit a goal."""

from ..catalog.model_facts import ModelFacts
from ..data.records import Shape
from ..plan.facts import data_needs
from ..recipe import Recipe
from ..recipe.goals import serves_goal
from ..recipe.presets import PRESETS
from ..recipe.state import State
from ..tasks import TASKS, choose_task, find_task

MEDIA_SHAPES: dict[str, Shape] = {"images": "image", "speech": "audio"}  # By goal.


def shape_wanted(state: State, recipe: Recipe, found: Shape | None = None) -> Shape:
    """`found` is the shape of the rows at hand. It counts if the goal can take it."""
    if state.goal in MEDIA_SHAPES and serves_goal(state.method, state.goal):
        return MEDIA_SHAPES[state.goal]
    shapes = data_needs(choose_task(recipe), recipe).shapes
    return found if found and found in (*shapes, *MEDIA_SHAPES.values()) else shapes[0]


def suits_goal(model: ModelFacts, state: State, recipe: Recipe, shape: Shape) -> bool:
    methods = PRESETS[state.goal].other_methods if state.method_is_open else [state.method]
    tasks = (find_task(method, model, shape) for method in methods)
    return any(task in TASKS and shape in data_needs(task, recipe, model).shapes for task in tasks)
