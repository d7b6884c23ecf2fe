"""Whether the data suits the task, and the checks that the task itself brings."""

from collections.abc import Iterator, Sequence

from ...data.records import Source
from ...recipe import Fix, Problem
from ...task import Task
from ..plan import Plan
from .fixes import set_to_default

HOLDS = {
    "messages": "prompts with one answer each",
    "text": "plain text",
    "preference": "pairs of a chosen and a rejected answer",
    "labels": "answers labelled good or bad",
    "prompts": "prompts to be rewarded",
    "classes": "texts with their labels",
}


def check_task(plan: Plan, tasks: Sequence[Task]) -> Iterator[Problem]:
    yield from _shape(plan, tasks)
    yield from _reference(plan)
    for check in plan.task.checks:
        yield from check(plan)


def _shape(plan: Plan, tasks: Sequence[Task]) -> Iterator[Problem]:
    task, train, evaluation = plan.task, plan.data.selection.train, plan.data.selection.evaluation
    if not train.shape:
        return
    alike = task.shapes if task.mixes_shapes else (train.shape,)
    if reason := task.refused_shapes.get(train.shape):
        yield Problem("error", "data.format", f"{plan.model.id} is {task.model_kind}: {reason}.")
    elif train.shape not in task.shapes:
        needs = " or ".join(HOLDS[shape] for shape in task.shapes)
        message = f"{train.name} holds {HOLDS[train.shape]}, and {task.method} needs {needs}."
        yield Problem("error", "data.format", message, tuple(_shape_fixes(plan, train, tasks)))
    elif evaluation and (other := evaluation.shape) and other not in alike:
        message = f"{evaluation.name} holds {HOLDS[other]}, and {train.name} does not. Give both one shape."
        yield Problem("error", "data.eval_source", message)


def _shape_fixes(plan: Plan, train: Source, tasks: Sequence[Task]) -> Iterator[Fix]:
    if suited := next((task for task in tasks if train.shape in task.shapes and not task.claims), None):
        yield Fix(f"Use {suited.method}", {"method": suited.method, "model.id": plan.recipe.model.id})
    columns = train.mapping[1] if train.mapping else {}
    if "messages" in plan.task.shapes and columns.get("prompt") and "chosen" in columns:
        chosen = {"data.format": "columns", "data.response_column": columns["chosen"]}
        yield Fix("Train on the chosen answers", chosen)


def _reference(plan: Plan) -> Iterator[Problem]:
    if not plan.decision.run.reference or plan.lora.bias == "none":
        return
    message = (
        f"{plan.task.method} compares the model with how it started, and trained biases would change "
        "both. PEFT refuses it too."
    )
    if plan.recipe.model.adapter:
        yield Problem("error", "model.adapter", message)
    else:
        yield Problem("error", "lora.bias", message, (set_to_default("lora.bias"),))
