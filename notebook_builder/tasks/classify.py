"""Classifying with a head on a decoder: one label a row, several, or a number."""

from collections.abc import Iterator
from dataclasses import replace

from lora_kit.io.label_names import parse_labels
from lora_kit.train.schedule import MIN_HEAD_VALIDATION_ROWS, choose_rate, steps_for_head

from ..catalog.model_facts import ModelFacts, with_outputs
from ..data.encoding import Encoding, TaskEncoder
from ..data.heads import inspect_head
from ..data.labelled_texts import LabelledTextEncoder
from ..data.records import DataNeeds, Shape
from ..data.report import DataFacts
from ..data.tokenizer import LightTokenizer
from ..plan.checks.lora import HEADS
from ..plan.decision import Choice
from ..plan.draft import Draft
from ..plan.memory.decoder import SCORER_COST
from ..plan.memory.encoder import classifying_bytes
from ..plan.task import Task
from ..plan.workload import Workload
from ..problems import error, use_model
from ..recipe import Problem, Recipe
from ..recipe.inputs import ENCODER
from ._head_checks import check_cut_texts, check_targets
from ._model_labels import check_model_labels, with_model_labels
from ._refusals import lacks_modules, no_flash_attention, no_fsdp, refuse
from ._shape_checks import check_shape
from ._workloads import workload_of_rows

HEAD_CHECKS = (
    check_shape,
    check_targets,
    check_model_labels,
    check_cut_texts,
    refuse(
        "model.adapter", "A classifier starts from the model itself, since a head is made for its own labels."
    ),
    refuse(
        "model.padding_side",
        "Texts must be padded on the right, so that each starts at the same place.",
        "left",
    ),
    refuse(
        "output.ollama",
        "Ollama runs chat models, and cannot hold a classification head. Take the merged model.",
    ),
    no_flash_attention("A classifier's short rows gain little from FlashAttention"),
    no_fsdp("FSDP is not offered for classify"),
    lacks_modules("A classifier has no {}: its own head takes that place, and is always trained.", *HEADS),
)


def _needs(recipe: Recipe, model: ModelFacts | None) -> DataNeeds:
    labels = parse_labels(recipe.classify.labels) if recipe.applies("classify.labels") else {}
    return DataNeeds(("classes",), evaluation_rows=5000, labels=tuple(labels))


def _make_encoder(
    tokenizer: LightTokenizer, encoding: Encoding, shape: Shape | None
) -> LabelledTextEncoder | None:
    return LabelledTextEncoder(tokenizer) if shape == "classes" else None


def _learning_rate(steps: int, scale: float) -> Choice:
    rate, reason = choose_rate("labels", steps, scale)
    return Choice(rate, reason.replace("labels", "a new head"))


def rows_with_targets(data: DataFacts, recipe: Recipe, encoder: bool = False) -> Workload:
    options, workload = recipe.classify, workload_of_rows(data)
    separator = options.label_separator if recipe.applies("classify.label_separator") else "auto"
    head = inspect_head(data.selection, options.problem_type, separator, options.labels)
    workload = with_model_labels(replace(workload, extras=("labels",)), data.selection, head, recipe)
    return replace(
        workload,
        head=head,
        problem_type=head.problem_type,
        labels=head.labels,
        needs=steps_for_head(workload.count, encoder, head.problem_type),
        learning_rate=_learning_rate,
        rate_scale=1 if encoder else 0.5,
        validates=head.problem_type != "regression" and workload.count >= 10 * MIN_HEAD_VALIDATION_ROWS,
        own_validation=head.problem_type != "regression",
        last_pass=True,
        chats=False,
    )


def _with_head(model: ModelFacts, recipe: Recipe, workload: Workload) -> ModelFacts:
    return with_outputs(model, workload.head.outputs) if workload.head else model


def _check_model(plan: Draft) -> Iterator[Problem]:
    if (model := plan.model).usable and not model.can_score:
        message = f"{model.id} cannot classify: transformers has no head for {model.model_type} models."
        yield error("no_score_head", "model.id", message, *use_model(ENCODER))


TASK = Task(
    name="classify",
    method="classify",
    config="TrainingArguments",
    needs=_needs,
    encoder=TaskEncoder(_make_encoder, lambda encoded: ()),  # Any text can be read.
    fixed={"model.enable_thinking": False},
    workload=rows_with_targets,
    as_trained=_with_head,
    cost=replace(SCORER_COST, sample_bytes=classifying_bytes),
    checks=(_check_model, *HEAD_CHECKS),
    preview_note="The model reads the grey text, and learns the green. What is struck out is cut off.",
)
