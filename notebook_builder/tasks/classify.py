"""Classifying with a head on a decoder: one label a row, several, or a number."""

from collections.abc import Iterator
from dataclasses import replace

from lora_kit.train.schedule import steps_for_head

from ..catalog.model_facts import ModelFacts
from ..catalog.model_problems import use_model
from ..data.encoding import Encoded, Encoding, TaskEncoder
from ..data.heads import inspect_head
from ..data.labelled_texts import LabelledTextEncoder
from ..data.languages import choose_encoder
from ..data.records import Shape
from ..data.report import DataFacts
from ..data.tokenizer import LightTokenizer
from ..plan.checks.lora import HEADS
from ..plan.memory.encoder import classifying_bytes
from ..plan.workload import Workload, workload_of_rows
from ..recipe import Problem, Recipe
from ..recipe.inputs import ENCODER
from ..task import Task
from . import reward
from ._head_checks import HEAD_CHECKS
from ._text import supervised_step


def _make_encoder(
    tokenizer: LightTokenizer, encoding: Encoding, shape: Shape | None
) -> LabelledTextEncoder | None:
    return LabelledTextEncoder(tokenizer) if shape == "classes" else None


def _check_rows(encoded: Encoded) -> tuple[Problem, ...]:
    return ()  # Any text can be read.


def rows_with_targets(data: DataFacts, recipe: Recipe, encoder: bool = False) -> Workload:
    options, workload = recipe.classify, workload_of_rows(data)
    separator = options.label_separator if recipe.applies("classify.label_separator") else "auto"
    head = inspect_head(data.selection, options.problem_type, separator)
    return replace(workload, head=replace(head, needs=steps_for_head(workload.count, encoder)))


def _check_model(model: ModelFacts) -> Iterator[Problem]:
    if not model.can_score:
        message = f"{model.id} cannot classify: transformers has no head for {model.model_type} models."
        yield Problem("error", "model.id", message, use_model(ENCODER))


TASK = Task(
    name="classify",
    method="classify",
    choose_model=choose_encoder,
    loader="AutoModelForSequenceClassification",
    adapter_type="SEQ_CLS",
    trainer="Trainer",
    config="TrainingArguments",
    template="tasks/classify.jinja",
    shapes=("classes",),
    encoder=TaskEncoder(_make_encoder, _check_rows),
    chats=False,
    evaluation_rows=5000,
    cost=replace(reward.TASK.cost, sample_bytes=classifying_bytes, sequences_per_row=1),
    workload=rows_with_targets,
    step=supervised_step,
    rate_scale=0.5,
    checks=HEAD_CHECKS,
    model_checks=(_check_model,),
    unsupported={
        "flash_attention_2": "A classifier's short rows gain little from FlashAttention; auto takes sdpa.",
        "fsdp": "FSDP is not offered for classify. With ddp, each GPU trains a whole copy.",
        "ollama": "Ollama runs chat models, and cannot hold a classification head. Take the merged model.",
    },
    absent_modules={
        head: f"A classifier has no {head}: its own head takes that place, and is always trained."
        for head in HEADS
    },
    preview_note="The model reads the grey text, and learns the green. What is struck out is cut off.",
)
