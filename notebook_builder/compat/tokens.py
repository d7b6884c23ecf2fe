"""The released module `helpers.tokens`, which is now a folder. Like it, this needs no transformers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..helpers.tokens import encoders
from ..helpers.tokens.chat_templates import CHATML, PLAIN, use_template
from ..helpers.tokens.encoders import (
    ANSWERS,
    IGNORED,
    PROBE,
    TRAINING_DAY,
    LostMessageError,
    RowEncoder,
    Tokens,
)
from ..helpers.tokens.examples import colour_row, cut_examples, encode_examples
from ..helpers.tokens.sequences import (
    colour_sequence,
    cut_sequence,
    encode_rows,
    shorten_sequences,
    split_by_role,
    split_sequences,
)

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

__all__ = [
    "ANSWERS",
    "CHATML",
    "IGNORED",
    "PLAIN",
    "PROBE",
    "TRAINING_DAY",
    "LostMessageError",
    "RowEncoder",
    "Seq2SeqEncoder",
    "colour_row",
    "colour_sequence",
    "cut_examples",
    "cut_sequence",
    "cut_sequences",
    "encode_examples",
    "encode_rows",
    "split_by_role",
    "use_chatml",
    "use_no_template",
]


def use_chatml(tokenizer: PreTrainedTokenizerBase) -> None:
    use_template(tokenizer, CHATML)


def use_no_template(tokenizer: PreTrainedTokenizerBase) -> None:
    use_template(tokenizer, PLAIN)


class Seq2SeqEncoder(encoders.Seq2SeqEncoder, RowEncoder):
    """It was released as a kind of RowEncoder."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, train_on: str = "assistant") -> None:
        super().__init__(tokenizer, train_on)
        self.template_kwargs = {}


def cut_sequences(sequences: list[Tokens], max_length: int, name: str, split: bool) -> list[Tokens]:
    kept = (split_sequences if split else shorten_sequences)(sequences, max_length, name)
    if sequences and not kept:
        raise RuntimeError(f"The prompts alone fill max_length={max_length}. Raise it in the settings.")
    return kept
