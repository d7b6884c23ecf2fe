"""Classifying with a head on an encoder, such as BERT or a sentence-embedding model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ..data.languages import has_foreign_letters, sample_texts
from ..plan.draft import Draft
from ..plan.memory.encoder import encoder_peaks
from ..problems import error, use_model, warning
from ..recipe import Fix, Problem
from ..recipe.inputs import MULTILINGUAL_ENCODER
from . import classify
from ._refusals import refuse

ENGLISH_VOCABULARY = 51_000  # Tokens, at most. Multilingual models have over 100,000.


def _check_checkpointing(plan: Draft) -> Iterator[Problem]:
    key = "training.activation_checkpointing"
    if plan.model.model_type == "mpnet" and plan.value(key):
        message = "transformers has no activation checkpointing for MPNet. Lower the batch instead."
        yield error("no_checkpointing", key, message, Fix("Turn it off", {key: False}))


def _check_language(plan: Draft) -> Iterator[Problem]:
    model, rows = plan.model, plan.data.selection.rows
    english = model.architecture.vocab_size <= ENGLISH_VOCABULARY and model.model_type != "camembert"
    if model.known and english and has_foreign_letters(sample_texts(rows)):
        message = (
            f"Many rows have letters that English lacks, and {model.id} has the vocabulary of one language. "
            "Unless it is theirs, a multilingual model will do far better."
        )
        yield warning("model_lacks_language", "model.id", message, *use_model(MULTILINGUAL_ENCODER))


OWN_PAD_TOKEN = refuse("model.pad_token", "An encoder needs its own pad token.", "eos")
TASK = replace(
    classify.TASK,
    name="classify_encoder",
    workload=partial(classify.rows_with_targets, encoder=True),
    cost=replace(classify.TASK.cost, peaks=encoder_peaks, loads_towers=False),
    checks=(*classify.HEAD_CHECKS, OWN_PAD_TOKEN, _check_checkpointing, _check_language),
)
