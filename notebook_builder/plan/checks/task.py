"""Whether the data suits the task, and the checks that the task itself brings."""

from collections.abc import Iterator, Sequence

from ...data.records import Source
from ...recipe import OPTIONS, Fix, Problem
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
    "image": "pictures with their answers",
    "audio": "clips with their transcripts",
    "passages": "documents",
}


def check_task(plan: Plan, tasks: Sequence[Task]) -> Iterator[Problem]:
    yield from _shape(plan, tasks)
    yield from _reference(plan)
    yield from _options_of_others(plan, tasks)
    for check in plan.task.checks:
        yield from check(plan)


def _shape(plan: Plan, tasks: Sequence[Task]) -> Iterator[Problem]:
    task, train, evaluation = plan.task, plan.data.selection.train, plan.data.selection.evaluation
    if not train.shape:
        return
    alike = task.shapes if task.mixes_shapes else (train.shape,)
    owner = next((each for each in tasks if train.shape in each.shapes and each.example_model), None)
    if train.shape not in task.shapes and (owner or task.example_model):
        yield _needs_another_model(plan, train, owner)
    elif reason := task.refused_shapes.get(train.shape):
        yield Problem("error", "data.format", f"{plan.model.id} is {task.model_kind}: {reason}.")
    elif train.shape not in task.shapes:
        needs = " or ".join(HOLDS[shape] for shape in task.shapes)
        message = f"{train.name} holds {HOLDS[train.shape]}, and {task.method} needs {needs}."
        yield Problem("error", "data.format", message, tuple(_shape_fixes(plan, train, tasks)))
    elif train.shape == "text" and plan.recipe.data.needs_answers and plan.recipe.data.format != "text":
        yield _lacks_answers(train)
    elif evaluation and (other := evaluation.shape) and other not in alike:
        message = f"{evaluation.name} holds {HOLDS[other]}, and {train.name} does not. Give both one shape."
        yield Problem("error", "data.eval_source", message)


def _lacks_answers(train: Source) -> Problem:
    message = (
        f"{train.name} holds plain text, and this goal needs prompts with their answers. Give such rows, have "
        "questions written about the text, or learn the text itself."
    )
    fixes = (
        Fix("Write questions about it", {"documents.learn": "questions"}),
        Fix("Train on the text itself", {"data.needs_answers": False}),
    )
    return Problem("error", "data.source", message, fixes)


def _needs_another_model(plan: Plan, train: Source, owner: Task | None) -> Problem:
    """`owner` is the task for the data's shape, where only some models take that."""
    assert train.shape
    method, model = plan.task.method, plan.model.id
    holds, changes = f"{train.name} holds {HOLDS[train.shape]}", {"model.revision": "main"}
    if not owner:
        example = OPTIONS["model.id"].default_for(method)
        message = (
            f"{holds}, and {model} needs {HOLDS[plan.task.shapes[0]]}. Give such data, or use {example}."
        )
        return Problem(
            "error", "model.id", message, (Fix(f"Use {example}", {"model.id": example, **changes}),)
        )
    example = owner.example_model
    if owner.method != method:
        sees = any(takes and takes(plan.model) for takes in (owner.claims, owner.also_takes))
        example, changes = (model, {}) if sees else (example, changes)
        message = (
            f"{holds}, which {method} cannot train on. {owner.method} can, with a model such as {example}."
        )
    else:
        message = f"{holds}, which {model} cannot take. {example} can."
    fixes = [Fix(f"Use {example}", {"method": owner.method, "model.id": example, **changes})]
    if len(train.columns) > 2 and not plan.task.example_model:
        fixes.append(Fix("Train on the text alone", {"data.media_column": "none"}))
    return Problem("error", "model.id", message, tuple(fixes))


def _options_of_others(plan: Plan, tasks: Sequence[Task]) -> Iterator[Problem]:
    changed = {key for key in plan.recipe.changes() if plan.recipe.applies(key)} - {*plan.task.own_options}
    for task in tasks:
        for key in filter(changed.__contains__, task.own_options):
            yield Problem("notice", key, f"This has an effect only on {HOLDS[task.shapes[0]]}.")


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
