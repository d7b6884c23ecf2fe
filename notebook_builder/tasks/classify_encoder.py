"""Classifying with a head on an encoder, such as BERT or a sentence-embedding model."""

from collections.abc import Iterator
from dataclasses import replace

from lora_kit.io.targets import OneLabel
from lora_kit.train.schedule import USUAL_STEPS, choose_rate

from ..data.languages import has_foreign_letters, sample_texts
from ..data.report import DataFacts
from ..plan.decision import Choice
from ..plan.draft import Draft
from ..plan.memory.encoder import encoder_peaks
from ..plan.workload import Workload
from ..problems import error, use_model, warning
from ..recipe import Fix, Problem, Recipe
from ..recipe.inputs import MULTILINGUAL_ENCODER
from . import classify
from ._refusals import refuse

FEW_ROWS = 2000
ENGLISH_VOCABULARY = 51_000  # Tokens, at most. Multilingual models have over 100,000.


def _learning_rate(steps: int, scale: float) -> Choice:
    """Half the usual one: few rows soon spoil the good features of a sentence-embedding model."""
    rate, _ = choose_rate("labels", USUAL_STEPS, scale / 2)
    return Choice(rate, "for a new head, at this model's width and this alpha")


def _workload(data: DataFacts, recipe: Recipe) -> Workload:
    workload = classify.rows_with_targets(data, recipe, encoder=True)
    # Model-labelled rows are made from the labels of every fold, so they would give those away.
    folds = workload.own_validation and not (workload.head and workload.head.names)
    embeds = recipe.model.id == "auto" or recipe.model.id.startswith("sentence-transformers/")
    if embeds and workload.problem_type == OneLabel.problem_type and workload.count < FEW_ROWS:
        workload = replace(workload, learning_rate=_learning_rate)
    return replace(workload, cross_validates=folds)


def check_checkpointing(plan: Draft) -> Iterator[Problem]:
    key = "training.activation_checkpointing"
    if plan.model.model_type == "mpnet" and plan.value(key):
        message = "transformers has no activation checkpointing for MPNet. Lower the batch instead."
        yield error("no_checkpointing", key, message, Fix("Turn it off", {key: False}))


def check_language(plan: Draft, multilingual: str = MULTILINGUAL_ENCODER) -> Iterator[Problem]:
    model, rows = plan.model, plan.data.selection.rows
    english = model.architecture.vocab_size <= ENGLISH_VOCABULARY and model.model_type != "camembert"
    if model.known and english and has_foreign_letters(sample_texts(rows)):
        message = (
            f"Many rows have letters that English lacks, and {model.id} has the vocabulary of one language. "
            "Unless it is theirs, a multilingual model will do far better."
        )
        yield warning("model_lacks_language", "model.id", message, *use_model(multilingual))


OWN_PAD_TOKEN = refuse("model.pad_token", "An encoder needs its own pad token.", "eos")
TASK = replace(
    classify.TASK,
    name="classify_encoder",
    workload=_workload,
    cost=replace(classify.TASK.cost, peaks=encoder_peaks, loads_towers=False),
    checks=(*classify.HEAD_CHECKS, OWN_PAD_TOKEN, check_checkpointing, check_language),
)
