"""Supervised fine-tuning of a vision model, on images with their answers."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from lora_kit.media.store import media_of
from lora_kit.tokens.image_encoder import ImageEncoder
from lora_kit.tokens.image_layouts import ImageLayout, SmolVlmLayout, image_layout

from ..catalog.hub_models import hub_file, read_json
from ..catalog.model_facts import ModelFacts
from ..catalog.vision import Part, Vision
from ..data.encoding import Encoded, Encoding, MediaEncoding, TaskEncoder
from ..data.records import DataNeeds, Shape
from ..data.report import DataFacts, Selection
from ..data.template_checks import check_chat_template
from ..data.tokenizer import LightTokenizer
from ..plan.draft import Draft
from ..plan.memory.run_shape import ImageLoad, TaskCost
from ..plan.memory.vision import tower_operations, vision_peaks, vision_sample_bytes
from ..plan.task import Task
from ..plan.workload import Workload
from ..problems import error, notice, reset
from ..recipe import Fix, Problem, Recipe
from ._answer_checks import LEARNING_RATE_CHECKS, check_labels
from ._length_checks import check_cuts
from ._refusals import CAUSAL_ADAPTERS, MEDIA_REFUSALS, refuse
from ._shape_checks import check_shape
from ._workloads import answers_of, rows_with_answers

RESOLUTION, TRAIN = "media.resolution", "media.train"
FOR_LABELS, FOR_READING, FOR_UNSEEN, MIN_RESOLUTION = 512, 1024, 768, 256
MAX_ROW_TOKENS = 2048  # The most that auto spends on the images of one row.
UNSEEN_TEXT_TOKENS = 150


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
    # Gemma 3's projector is a bare matrix, and is trained whole.
    if part != "language" and model.model_type == "gemma3":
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


def _needs(recipe: Recipe, model: ModelFacts | None) -> DataNeeds:
    needs, resolution = DataNeeds(("image",)), recipe.media.resolution
    return needs if resolution == "auto" else needs._replace(resolution=resolution)


def _settle(recipe: Recipe, model: ModelFacts, selection: Selection) -> MediaEncoding | None:
    if not model.vision:
        return None
    resolution, choices = recipe.media.resolution, list[tuple[str, int | str, str]]()
    if resolution == "auto":
        limit = FOR_LABELS if answers_of(selection, recipe).kind == "labels" else FOR_READING
        resolution, reason = _choose_resolution(model.vision, selection, limit)
        reason += _describe(image_layout(model.vision.config, resolution))
        choices.append((RESOLUTION, resolution, reason))
    if recipe.media.train == "auto" and not recipe.model.adapter:
        choices.append((TRAIN, *_choose_part(recipe)))
    template = _processor_template(model.id, recipe.model.revision) if selection.rows else ""
    return MediaEncoding(image_layout(model.vision.config, resolution), template, choices=tuple(choices))


def _image_sizes(selection: Selection) -> list[list[tuple[int, int]]]:
    """For each of a sample of the rows."""
    rows = (media_of(row.get("messages", ())) for row in selection.rows[:: len(selection.rows) // 500 + 1])
    return [[(each["width"], each["height"]) for each in row if "width" in each] for row in rows]


def _choose_resolution(vision: Vision, selection: Selection, limit: int) -> tuple[int, str]:
    rows, squares = _image_sizes(selection), image_layout(vision.config, limit).tile
    sides = sorted(max(size) if squares else math.isqrt(math.prod(size)) for row in rows for size in row)
    if not sides:
        return FOR_UNSEEN, "the images cannot be seen from here"
    resolution = max(MIN_RESOLUTION, math.ceil(sides[len(sides) * 9 // 10] / 64) * 64)
    reason = "holds nine images in ten"
    if resolution >= limit:
        resolution = limit
        reason = "enough to tell labels apart" if limit == FOR_LABELS else "enough to read print"
    while resolution > MIN_RESOLUTION:
        layout = image_layout(vision.config, resolution)
        if max(sum(layout.count_tokens(*size) for size in row) for row in rows) <= MAX_ROW_TOKENS:
            break
        resolution, reason = resolution - 64, "a row's images would take too many tokens at more"
    return resolution, reason


def _describe(layout: ImageLayout) -> str:
    if isinstance(layout, SmolVlmLayout):
        return f"; split into up to {layout.across**2} squares" if layout.across > 1 else "; not split"
    return f"; this model takes every image at {layout.tile}" if layout.tile else ""


def _processor_template(model_id: str, revision: str) -> str:
    """As use_processor_template finds it."""
    stored = read_json(hub_file(model_id, revision, "chat_template.json")) or {}
    return str(stored.get("chat_template", ""))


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
    """Those of any chat template. ChatML mends none of them, since it has no place for an image."""
    for problem in check_chat_template(encoded._replace(own_template=True)):
        fixes = tuple(fix for fix in problem.fixes if "model.chat_template" not in fix.changes)
        yield replace(problem, message=problem.message.replace(", or ChatML", ""), fixes=fixes)


def _workload(data: DataFacts, recipe: Recipe) -> Workload:
    workload, measured = rows_with_answers(data, recipe), data.lengths
    workload = replace(workload, extras=(*workload.extras, "images"))
    if not (data.media and (layout := data.media.layout)):
        return workload
    rows = _image_sizes(data.selection)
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


def _check_options(plan: Draft) -> Iterator[Problem]:
    recipe, part = plan.recipe, plan.model.architecture.adapted_part
    if part != "language" and (recipe.lora.target_modules != "all-linear" or recipe.lora.top_layers != "all"):
        message = f"The {part} can be adapted only with target_modules all-linear, in all layers."
        yield error("part_needs_all_layers", TRAIN, message, reset(TRAIN))
    if recipe.lora.bias == "all" and part != "tower":
        message = "All biases include those of the tower, which is frozen."
        fix = Fix("Use lora_only", {"lora.bias": "lora_only"})
        yield error("frozen_tower_biases", "lora.bias", message, fix)
    key = "hardware.ddp_find_unused_parameters"
    only_text = any(not media_of(row.get("messages", ())) for row in plan.data.selection.rows)
    if only_text and part != "language" and recipe.processes > 1 and not plan.value(key):
        message = f"Some rows have no image, so a batch may leave the {part} unused."
        yield error("unused_parameters", key, message, Fix("Turn it on", {key: True}))
    layout = plan.data.media and plan.data.media.layout
    if not plan.memory.fits and layout and layout.resolution > MIN_RESOLUTION:
        lower = max(MIN_RESOLUTION, layout.resolution * 2 // 3 // 64 * 64)
        fixes = [Fix(f"Lower it to {lower}", {RESOLUTION: lower})]
        fixes += [Fix("Leave the tower frozen", {TRAIN: "projector"})] if part == "tower" else []
        yield notice("lower_resolution", RESOLUTION, "Smaller images take less memory.", *fixes)


TASK = Task(
    name="images",
    method="sft",
    config="TrainingArguments",
    needs=_needs,
    encoder=TaskEncoder(_make_encoder, _check_rows, _settle),
    workload=_workload,
    as_trained=lambda model, recipe, workload: with_tower(model, recipe),
    cost=TaskCost(vision_peaks, vision_sample_bytes, loads_towers=True, media_operations=tower_operations),
    checks=(
        check_shape,
        *MEDIA_REFUSALS,
        refuse("training.torch_compile", "Images of many sizes cannot be compiled."),
        _check_options,
        check_cuts,
        *CAUSAL_ADAPTERS,
        check_labels,
        *LEARNING_RATE_CHECKS,
    ),
    preview_note="The image's tokens are read, and never trained or cut.",
)
