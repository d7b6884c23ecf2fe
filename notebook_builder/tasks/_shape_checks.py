"""Whether the data has a shape that the task takes, and which method or model would take it."""

from collections.abc import Iterator

from lora_kit.kinds.dataset import HOLDS
from lora_kit.tokens.labelled_images import IMAGE_CLASSIFIER

from ..data.records import Shape, Source
from ..plan.draft import Draft
from ..problems import error, notice
from ..recipe import OPTIONS, Fix, Problem
from ..recipe.media import SPEECH_MODEL, VISION_MODEL

METHOD_FOR = {
    "messages": "sft",
    "text": "sft",
    "preference": "dpo",
    "labels": "kto",
    "prompts": "grpo",
    "classes": "classify",
}
MODEL_FOR = {"image": VISION_MODEL, "audio": SPEECH_MODEL}  # Only some models take these.
ONLY_FOR = {
    "documents.learn": "passages",
    "media.resolution": "image",
    "media.train": "image",
    "media.language": "audio",
}


def check_shape(plan: Draft) -> Iterator[Problem]:
    shapes, train, evaluation = plan.needs.shapes, plan.data.selection.train, plan.data.selection.evaluation
    if train.shape and train.shape not in shapes:
        needs_model = train.shape in MODEL_FOR or shapes[0] in MODEL_FOR
        yield (_needs_another_model if needs_model else _needs_another_method)(plan, train, train.shape)
    elif train.shape and evaluation and (other := evaluation.shape) and not _alike(plan, train.shape, other):
        message = f"{evaluation.name} holds {HOLDS[other]}, and {train.name} does not. Give both one shape."
        yield error("evaluation_shape_differs", "data.eval_source", message)
    for key, shape in ONLY_FOR.items():
        if shape not in shapes and plan.uses(key) and plan.recipe.get(key) != OPTIONS[key].default:
            yield notice("no_effect", key, f"This has an effect only on {HOLDS[shape]}.")


def _alike(plan: Draft, shape: Shape, other: Shape) -> bool:
    """A task turns its shapes into one another, but plain text has no answers."""
    return other == shape or (other in plan.needs.shapes and "text" not in (shape, other))


def _needs_another_method(plan: Draft, train: Source, shape: Shape) -> Problem:
    method, suited = plan.recipe.method, METHOD_FOR.get(shape)
    needs = " or ".join(HOLDS[each] for each in plan.needs.shapes)
    if suited == method:
        message = f"With {plan.model.id}, this run needs {needs}, not {HOLDS[shape]}."
        return error("wrong_shape", "data.format", message)
    fixes = [Fix(f"Use {suited}", _changes_for(plan, suited, shape))] if suited else []
    columns = train.mapping[1] if train.mapping else {}
    if "messages" in plan.needs.shapes and columns.get("prompt") and "chosen" in columns:
        chosen = {"data.format": "columns", "data.response_column": columns["chosen"]}
        fixes.append(Fix("Train on the chosen answers", chosen))
    message = f"{train.name} holds {HOLDS[shape]}, and {method} needs {needs}."
    return error("wrong_shape", "data.format", message, *fixes)


def _changes_for(plan: Draft, method: str, shape: Shape) -> dict[str, object]:
    """Only a language model suits every method. Keeping another would lead back to its own."""
    model, name = plan.model, plan.recipe.model.id
    changes: dict[str, object] = {"method": method, "model.id": name}
    is_special = model.encoder or model.image_encoder or model.seq2seq or model.model_type == "whisper"
    if is_special or not model.text_alone or name == "auto":
        changes |= {"model.id": OPTIONS["model.id"].default_for(method), "model.revision": "main"}
    return changes | ({"data.format": "text"} if shape == "text" and plan.recipe.data.needs_answers else {})


def _needs_another_model(plan: Draft, train: Source, shape: Shape) -> Problem:
    method, model, wanted = plan.recipe.method, plan.model, plan.needs.shapes[0]
    holds, changes = f"{train.name} holds {HOLDS[shape]}", {"model.revision": "main"}
    if not (example := MODEL_FOR.get(shape)):
        suited = METHOD_FOR.get(shape, method)
        example = OPTIONS["model.id"].default_for(suited)
        fix = Fix(f"Use {example}", {**_changes_for(plan, suited, shape), "model.id": example, **changes})
        message = f"{holds}, and {model.id} needs {HOLDS[wanted]}. Give such data, or use {example}."
        return error("wrong_model_for_data", "model.id", message, fix)
    message = f"{holds}, which {model.id} cannot take. {example} can."
    if (method, shape) == ("classify", "image"):
        message = f"{holds}, which {model.id} cannot classify. {IMAGE_CLASSIFIER} can."
        example, changes = IMAGE_CLASSIFIER, changes | {"method": method}
    elif method != "sft":
        if model.vision if shape == "image" else model.model_type == "whisper":
            example, changes = model.id, {}
        message = f"{holds}, which {method} cannot train on. sft can, with a model such as {example}."
    fixes = [Fix(f"Use {example}", {"method": "sft", "model.id": example, **changes})]
    if train.reads_as_text:
        fixes.append(Fix("Train on the text alone", {"data.media_column": "none"}))
    return error("wrong_model_for_data", "model.id", message, *fixes)
