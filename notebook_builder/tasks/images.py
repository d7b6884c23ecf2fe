"""Supervised fine-tuning of a vision model, on pictures with their answers."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from lora_kit.evaluate.metric import EXACT_MATCH, LOSS, STOP_RATE
from lora_kit.media.store import media_of
from lora_kit.tokens.image_encoder import ImageEncoder
from lora_kit.tokens.image_layouts import ImageLayout, SmolVlmLayout, image_layout

from ..catalog.hub_models import hub_file
from ..catalog.model_facts import ModelFacts
from ..catalog.vision import Part
from ..data.answers import inspect_answers
from ..data.encoding import Encoded, Encoding, MediaEncoding, TaskEncoder
from ..data.records import Shape
from ..data.report import DataFacts, Selection
from ..data.template_checks import check_chat_template
from ..data.tokenizer import LightTokenizer
from ..plan.checks.fixes import set_to_default
from ..plan.memory.run_shape import ImageLoad, TaskCost
from ..plan.memory.vision import tower_operations, vision_peaks, vision_sample_bytes
from ..plan.plan import Plan
from ..plan.workload import Workload
from ..recipe import Fix, Problem, Recipe
from ..recipe.media import VISION_MODEL
from ..task import Task
from ._answer_checks import check_label_set, check_rate, check_rate_trials
from ._media import UNSUPPORTED, check_media_options, refuse_changes
from ._text import NO_ADAPTER_ON_HEAD, rows_with_answers, supervised_step

RESOLUTION, TRAIN = "media.resolution", "media.train"
FOR_LABELS, FOR_READING, FOR_UNSEEN, LEAST = 512, 1024, 768, 256
ROW_TOKENS = 2048  # The most that auto spends on the pictures of one row.
UNSEEN_TEXT_TOKENS = 150


def _claims(model: ModelFacts) -> bool:
    return not model.text_alone


def _sees(model: ModelFacts) -> bool:
    return model.vision is not None


def _choose_part(recipe: Recipe) -> tuple[Part, str]:
    if recipe.media.train != "auto":
        return recipe.media.train, ""
    if recipe.lora.target_modules != "all-linear" or recipe.lora.top_layers != "all":
        return "language", "you chose the layers"
    return "projector", "the projector costs little, and lets the tower stay frozen"


def with_tower(model: ModelFacts, recipe: Recipe) -> ModelFacts:
    return _as_loaded(model, _choose_part(recipe)[0]) if model.vision else model


@lru_cache(maxsize=16)  # The planner's caches know an Architecture by its identity.
def _as_loaded(model: ModelFacts, part: Part) -> ModelFacts:
    """With its tower, which is never quantized, and with the parts of that which are trained."""
    assert model.vision
    shape, vision = model.architecture, model.vision
    audio = [module for module in shape.towers if "audio" in module.path]
    layers = {"language": (), "projector": vision.projector, "tower": vision.projector + vision.tower}[part]
    adapted = [module for module in layers if module.kind == "linear"]
    if (
        part != "language" and model.model_type == "gemma3"
    ):  # Its projector is a bare matrix, and is trained whole.
        adapted += vision.projector
    loaded = replace(
        shape,
        towers=(*vision.tower, *vision.projector, *audio),
        tower=vision.shape,
        adapted_part=part,
        adapted_towers=frozenset(module.path for module in adapted),
    )
    added = loaded.parameters - shape.parameters if model.modelled else 0
    return replace(model, architecture=loaded, total_parameters=model.total_parameters + added)


def _settle(recipe: Recipe, model: ModelFacts, selection: Selection) -> MediaEncoding | None:
    if not model.vision:
        return None
    resolution, choices = recipe.media.resolution, list[tuple[str, int | str, str]]()
    if resolution == "auto":
        kind = inspect_answers(
            selection, None if recipe.data.answer_kind == "auto" else recipe.data.answer_kind
        ).kind
        resolution, reason = _choose_resolution(
            model, selection, FOR_LABELS if kind == "labels" else FOR_READING
        )
        choices.append(
            (RESOLUTION, resolution, reason + _describe(image_layout(model.vision.config, resolution)))
        )
    if recipe.media.train == "auto" and not recipe.model.adapter:
        choices.append((TRAIN, *_choose_part(recipe)))
    template = _processor_template(model.id, recipe.model.revision) if selection.rows else ""
    return MediaEncoding(image_layout(model.vision.config, resolution), template, choices=tuple(choices))


def _sizes_of_pictures(selection: Selection) -> list[list[tuple[int, int]]]:
    """For each of a sample of the rows."""
    rows = (media_of(row.get("messages", ())) for row in selection.rows[:: len(selection.rows) // 500 + 1])
    return [[(each["width"], each["height"]) for each in row if "width" in each] for row in rows]


def _choose_resolution(model: ModelFacts, selection: Selection, most: int) -> tuple[int, str]:
    assert model.vision
    rows = _sizes_of_pictures(selection)
    squares = image_layout(model.vision.config, most).tile
    if not (
        sides := sorted(max(size) if squares else math.isqrt(math.prod(size)) for row in rows for size in row)
    ):
        return FOR_UNSEEN, "the pictures cannot be seen from here"
    resolution, reason = (
        max(LEAST, math.ceil(sides[len(sides) * 9 // 10] / 64) * 64),
        "holds nine pictures in ten",
    )
    if resolution > most:
        resolution, reason = (
            most,
            "enough to tell labels apart" if most == FOR_LABELS else "enough to read print",
        )
    while resolution > LEAST:
        layout = image_layout(model.vision.config, resolution)
        if max(sum(layout.count_tokens(*size) for size in row) for row in rows) <= ROW_TOKENS:
            break
        resolution, reason = resolution - 64, "a row's pictures would take too many tokens at more"
    return resolution, reason


def _describe(layout: ImageLayout) -> str:
    if isinstance(layout, SmolVlmLayout):
        return f"; split into up to {layout.across**2} squares" if layout.across > 1 else "; not split"
    return f"; this model takes every picture at {layout.tile}" if layout.tile else ""


def _processor_template(model_id: str, revision: str) -> str:
    """As use_processor_template finds it."""
    try:
        file = hub_file(model_id, revision, "chat_template.json")
        return str(json.loads(file.read_bytes())["chat_template"]) if file else ""
    except (KeyError, OSError, RecursionError, TypeError, ValueError):
        return ""


def _make_encoder(tokenizer: LightTokenizer, encoding: Encoding, shape: Shape | None) -> ImageEncoder | None:
    if shape != "image" or not (encoding.media and encoding.media.layout):
        return None
    tokenizer = replace(tokenizer, chat_template=encoding.media.template or tokenizer.chat_template)
    if not tokenizer.chat_template:
        raise ValueError("the model has no chat template, so take its instruction-tuned version")
    return ImageEncoder(
        tokenizer, encoding.media.layout, encoding.train_on, enable_thinking=encoding.thinking
    )


def _check_rows(encoded: Encoded) -> Iterator[Problem]:
    """Those of any chat template. ChatML mends none of them, since it has no place for a picture."""
    for problem in check_chat_template(encoded._replace(own_template=True)):
        fixes = tuple(fix for fix in problem.fixes if "model.chat_template" not in fix.changes)
        yield replace(problem, message=problem.message.replace(", or ChatML", ""), fixes=fixes)


def _workload(data: DataFacts, recipe: Recipe) -> Workload:
    workload, measured = rows_with_answers(data, recipe), data.lengths
    if not (data.media and (layout := data.media.layout)):
        return workload
    rows = _sizes_of_pictures(data.selection)
    counts = [[layout.count_tokens(*size) for size in row] for row in rows]
    if not any(counts):
        counts = [[layout.count_tokens(layout.resolution, layout.resolution)]]
    answer_length = 0
    if measured and measured.sequences:
        answer_length = max(each.length - each.first_trained for each in measured.sequences)
    else:
        text = workload.lengths if rows else [UNSEEN_TEXT_TOKENS]
        workload = replace(workload, lengths=[length + max(map(sum, counts)) for length in text])
    share = min(1, max(map(sum, counts)) / max(workload.lengths))
    load = ImageLoad(share, max(count for row in counts for count in row), (layout.tile // layout.side) ** 2)
    return replace(
        workload, images=load, answer_length=answer_length, sharing={}, may_share=False, has_turns=False
    )


def _check_options(plan: Plan) -> Iterator[Problem]:
    recipe, part = plan.recipe, plan.model.architecture.adapted_part
    yield from refuse_changes(plan, {"training.torch_compile": "Pictures of many sizes cannot be compiled."})
    if part != "language" and (recipe.lora.target_modules != "all-linear" or recipe.lora.top_layers != "all"):
        message = f"The {part} can be adapted only with target_modules all-linear, in all layers."
        yield Problem("error", TRAIN, message, (set_to_default(TRAIN),))
    if recipe.lora.bias == "all" and part != "tower":
        message = "All biases include those of the tower, which is frozen."
        yield Problem("error", "lora.bias", message, (Fix("Use lora_only", {"lora.bias": "lora_only"}),))
    key = "hardware.ddp_find_unused_parameters"
    only_text = any(not media_of(row.get("messages", ())) for row in plan.data.selection.rows)
    if only_text and part != "language" and recipe.processes > 1 and not plan.value(key):
        message = f"Some rows have no picture, so a batch may leave the {part} unused."
        yield Problem("error", key, message, (Fix("Turn it on", {key: True}),))
    if (
        not plan.memory.fits
        and plan.data.media
        and (layout := plan.data.media.layout)
        and layout.resolution > LEAST
    ):
        lower = max(LEAST, layout.resolution * 2 // 3 // 64 * 64)
        fixes = [Fix(f"Lower it to {lower}", {RESOLUTION: lower})]
        fixes += [Fix("Leave the tower frozen", {TRAIN: "projector"})] if part == "tower" else []
        yield Problem("notice", RESOLUTION, "Smaller pictures take less memory.", tuple(fixes))


TASK = Task(
    name="images",
    method="sft",
    claims=_claims,
    also_takes=_sees,
    model_kind="a vision model",
    example_model=VISION_MODEL,
    as_trained=with_tower,
    loader="AutoModelForImageTextToText",
    trainer="PictureTrainer",
    config="TrainingArguments",
    template="tasks/images.jinja",
    metrics=(LOSS, EXACT_MATCH, STOP_RATE),
    extras=("images",),
    own_options=(RESOLUTION, TRAIN),
    shapes=("image",),
    encoder=TaskEncoder(_make_encoder, _check_rows, _settle),
    cost=TaskCost(vision_peaks, vision_sample_bytes, loads_towers=True, media_operations=tower_operations),
    workload=_workload,
    step=supervised_step,
    checks=(check_media_options, _check_options),
    last_checks=(check_label_set, check_rate, check_rate_trials),
    unsupported={**UNSUPPORTED, "adapter_on_head": NO_ADAPTER_ON_HEAD},
    preview_note="The picture's tokens are read, and never trained or cut.",
)
