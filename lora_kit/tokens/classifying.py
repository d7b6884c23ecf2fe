"""Rows as a classifier reads them: a text or a pair, with no chat template."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..io.answer_kinds import up_to_answer
from ..io.targets import Targets
from ..io.types import Row

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

Inputs = dict[str, list[int]]


def texts_to_classify(row: Row) -> list[str]:
    """One text, or a pair. A longer conversation is read as one text."""
    turns = [turn for turn in up_to_answer(row)["messages"][:-1] if turn["role"] != "system"]
    texts = [turn["content"] for turn in turns]
    return texts if [turn["role"] for turn in turns] == ["user", "user"] else ["\n\n".join(texts)]


def tokenize_texts(tokenizer: PreTrainedTokenizerBase, row: Row, limit: int | None = None) -> Inputs:
    """Of a pair, the longer text is cut first."""
    return dict(tokenizer(*texts_to_classify(row), truncation=bool(limit), max_length=limit, verbose=False))


def encode_labelled(
    rows: list[Row], tokenizer: PreTrainedTokenizerBase, targets: Targets, max_length: int, name: str
) -> list[dict[str, object]]:
    """Each row's tokens, up to `max_length`, with its label or number."""
    known = [row for row in rows if targets.value_of(row) is not None]
    inputs = [tokenize_texts(tokenizer, row, max_length) for row in known]
    print(f"{name}: {len(known):,} rows, {sum(len(each['input_ids']) for each in inputs):,} tokens.")
    full = [row for row, each in zip(known, inputs, strict=True) if len(each["input_ids"]) == max_length]
    if cut := sum(len(tokenize_texts(tokenizer, row)["input_ids"]) > max_length for row in full):
        print(f"  {cut:,} are cut at {max_length:,} tokens.")
    return [{**each, "labels": targets.value_of(row)} for row, each in zip(known, inputs, strict=True)]


def usable_rows(rows: list[Row], targets: Targets) -> list[Row]:
    """Text among numbers is left out. A label that training lacks stays, and counts as wrong."""
    if targets.problem_type != "regression":
        return rows
    numeric = [row for row in rows if targets.value_of(row) is not None]
    if left_out := len(rows) - len(numeric):
        print(f"Left out {left_out:,} of {len(rows):,} rows: the value is not a number.")
    return numeric


def warn_of_unseen_labels(rows: list[Row], targets: Targets) -> None:
    """Name the held-out labels that no training row has."""
    if unseen := sorted({label for row in rows for label in targets.labels_of(row)} - {*targets.labels}):
        print(f"⚠️ No training row has these held-out labels, so their rows count as wrong: {unseen[:20]}")
