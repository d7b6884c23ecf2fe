"""Classifying images with a head on an image encoder, such as DINOv2."""

from collections.abc import Iterator
from dataclasses import replace

from lora_kit.io.answer_kinds import find_answer_kind
from lora_kit.tokens.labelled_images import RESOLUTION as USUAL_RESOLUTION
from lora_kit.tokens.labelled_images import has_one_image, image_decides, share_one_prompt
from lora_kit.train.schedule import steps_for_head

from ..catalog.model_facts import ModelFacts
from ..data.answers import inspect_answers
from ..data.encoding import MediaEncoding
from ..data.records import DataNeeds, Source, about_rows
from ..data.report import Chosen, DataFacts, Selection
from ..plan.draft import Draft
from ..plan.workload import Workload
from ..problems import error, reset, warning
from ..recipe import OPTIONS, Fix, Problem, Recipe
from ..recipe.media import VISION_MODEL
from . import classify, classify_encoder
from ._head_checks import check_targets
from ._refusals import refuse

RESOLUTION = "media.resolution"
MAX_RESOLUTION = 1024
RATE_SCALE = 0.3  # docs/contributing/measurements.md has the sweep.
# Whoever sets one of these means a vision model.
VISION_MODEL_KEYS = ("model.adapter", "media.train", "data.system_prompt")
USE_VISION_MODEL = Fix(f"Use {VISION_MODEL}", {"method": "sft", "model.id": VISION_MODEL})


def suits(recipe: Recipe, source: Source) -> bool:
    """Whether a head can learn what the recipe would have a vision model write."""
    if source.shape != "image" or not source.rows or not image_decides(source.rows):
        return False
    if any(recipe.get(key) != OPTIONS[key].default for key in VISION_MODEL_KEYS):
        return False
    if recipe.data.answer_kind != "auto":
        return recipe.data.answer_kind == "labels"
    return source.has_classes or find_answer_kind(source.rows) == "labels"


def _settle(recipe: Recipe, model: ModelFacts, selection: Selection) -> MediaEncoding:
    patches = model.architecture.patches
    assert patches
    resolution, choices = recipe.media.resolution, list[Chosen]()
    if resolution == "auto":
        resolution = patches.fixed_resolution or USUAL_RESOLUTION
        choices.append((RESOLUTION, resolution, "the size that this model was pretrained at"))
    return MediaEncoding(tokens=1 + (resolution // patches.side) ** 2, choices=tuple(choices))


def _workload(data: DataFacts, recipe: Recipe) -> Workload:
    assert data.media
    workload = classify.rows_with_targets(data, recipe, encoder=True)
    return replace(
        workload,
        lengths=[data.media.tokens],
        needs=steps_for_head(workload.count, encoder=True),
        final=bool(data.selection.count),
        answers=inspect_answers(data.selection, None),  # Images are held out as for a vision model.
        rate_scale=RATE_SCALE,
        extras=(*workload.extras, "images"),
    )


def _check_targets(plan: Draft) -> Iterator[Problem]:
    """The form may still show sft, and then hides the options that the fixes set."""
    for problem in check_targets(plan):
        fixes = [Fix(fix.label, {"method": "classify", **fix.changes}) for fix in problem.fixes]
        yield replace(problem, fixes=tuple(fixes))


def _check_rows(plan: Draft) -> Iterator[Problem]:
    for source in plan.sources.values():
        if source.shape != "image":
            continue
        if others := [number for number, row in source.numbered if not has_one_image(row)]:
            message = f"{about_rows(source, others, 'several images or none')} A classifier reads one a row."
            yield error("not_one_image", source.key, message, USE_VISION_MODEL, rows=others)
        elif source.rows and not share_one_prompt(source.rows):
            message = f"{source.name}: its rows' prompts differ, and an image classifier reads none of them."
            yield warning("prompts_not_read", source.key, message, USE_VISION_MODEL)


def _check_resolution(plan: Draft) -> Iterator[Problem]:
    patches, resolution = plan.model.architecture.patches, plan.value(RESOLUTION)
    if patches and patches.fixed_resolution not in (None, resolution):
        message = f"{plan.model.id} takes images only at {patches.fixed_resolution}. DINOv2 takes any size."
        yield error("fixed_resolution", RESOLUTION, message, reset(RESOLUTION))
    elif resolution > MAX_RESOLUTION:
        message = f"{resolution:,} will not do: an image classifier takes {MAX_RESOLUTION:,} at most."
        yield error("resolution_too_high", RESOLUTION, message, reset(RESOLUTION))


TASK = replace(
    classify_encoder.TASK,
    name="classify_images",
    needs=DataNeeds(("image",), evaluation_rows=5000),
    encoder=classify.TASK.encoder._replace(settle=_settle, reads_text=False),
    workload=_workload,
    checks=(
        *(_check_targets if check is check_targets else check for check in classify.HEAD_CHECKS),
        *(
            refuse(f"model.{name}", "An image classifier has no tokenizer.")
            for name in ("tokenizer", "tokenizer_kwargs", "pad_token")
        ),
        refuse("training.max_length", "An image is read whole. Its tokens follow from media.resolution."),
        refuse("training.neftune_noise_alpha", "NEFTune is for models that read text."),
        _check_rows,
        _check_resolution,
    ),
    preview_note="The model sees the whole image, scaled to a square, and learns the green.",
)
