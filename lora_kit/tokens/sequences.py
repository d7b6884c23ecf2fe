"""Rows as the sequences that supervised training reads: encoded, cut to length and shown in colour."""

from itertools import groupby
from typing import cast

from ..io.answer_kinds import AnswerKind
from ..io.rows import convert_each
from ..io.types import Row
from .encoders import IGNORED, Encoder, Tokens


def encode_rows(rows: list[Row], encoder: Encoder) -> list[Tokens]:
    """The rows as tokens and labels. Rows that the template refuses are counted and left out."""
    sequences = [sequence for group in convert_each(rows, encoder) for sequence in group]
    if endless := sum(set(encoder.stop_ids).isdisjoint(sequence["labels"]) for sequence in sequences):
        print(f"⚠️ {endless:,} sequences train no stop token. If that is most, answers will not stop.")
    return sequences


def cut_sequence(sequence: Tokens, max_length: int, split: bool = False) -> list[Tokens]:
    """The start of a sequence, or with `split` all of it in pieces. A piece with nothing to train is left out."""
    ids, labels = sequence["input_ids"], sequence["labels"]
    parts = [slice(start, start + max_length) for start in range(0, len(ids) if split else 1, max_length)]
    return [{"input_ids": ids[at], "labels": labels[at]} for at in parts if set(labels[at][1:]) - {IGNORED}]


def survives_cutting(kind: AnswerKind | None) -> bool:
    """The start of a long text still teaches its style. Half a JSON object or a query teaches broken ones."""
    return kind in ("long_text", "plain_text")


def whole_answers(sequences: list[Tokens], max_length: int, kind: AnswerKind, name: str) -> list[Tokens]:
    """Leave out the sequences that do not fit, unless their kind of answer may be cut."""
    if survives_cutting(kind):
        return sequences
    kept = [sequence for sequence in sequences if set(sequence["labels"][max_length:]) <= {IGNORED}]
    if sequences and not kept:
        raise RuntimeError(f"No whole answer fits in max_length={max_length}. Raise it in the settings.")
    if left_out := len(sequences) - len(kept):
        print(
            f"{name}: {left_out:,} sequences over {max_length:,} tokens are left out, since a cut answer is wrong."
        )
    return kept


def shorten_sequences(sequences: list[Tokens], max_length: int, name: str) -> list[Tokens]:
    """Cut the sequences to `max_length`. Those with nothing left to train are counted and left out."""
    cut = [{name: cast(list[int], ids)[:max_length] for name, ids in row.items()} for row in sequences]
    kept = [cast(Tokens, row) for row in cut if set(row["labels"][1:]) - {IGNORED}]
    print(f"{name}: {len(kept):,} sequences, {sum(len(piece['labels']) for piece in kept):,} tokens.")
    if long := sum(len(sequence["labels"]) > max_length for sequence in sequences):
        empty = len(sequences) - len(kept)
        print(f"  Over {max_length:,} tokens: {long - empty:,} are cut and lose their stop token,", end=" ")
        print(f"and {empty:,} are left out because no answer remains.")
    if sequences and not kept:
        raise RuntimeError(f"The prompts alone fill max_length={max_length}. Raise it in the settings.")
    return kept


def split_sequences(sequences: list[Tokens], max_length: int, name: str) -> list[Tokens]:
    """Split long sequences into pieces of `max_length`."""
    pieces = [piece for sequence in sequences for piece in cut_sequence(sequence, max_length, split=True)]
    print(f"{name}: {len(pieces):,} sequences, {sum(len(piece['labels']) for piece in pieces):,} tokens.")
    if long := sum(len(sequence["labels"]) > max_length for sequence in sequences):
        print(f"  {long:,} texts over {max_length:,} tokens are split into pieces.")
    return pieces


def split_by_role(sequence: Tokens, encoder: Encoder) -> list[tuple[str, str]]:
    """A sequence as stretches of text, each marked "context", "trained" or "stop"."""
    roles = {IGNORED: "context"} | dict.fromkeys(encoder.stop_ids, "stop")
    tokens = zip(sequence["input_ids"], sequence["labels"], strict=True)
    stretches = groupby(tokens, key=lambda token: roles.get(token[1], "trained"))
    return [(role, encoder.tokenizer.decode([token for token, _ in stretch])) for role, stretch in stretches]


def colour_sequence(sequence: Tokens, encoder: Encoder) -> str:
    """The sequence as text: context in grey, trained tokens in green and the stop token in red."""
    colours = {"context": "\033[90m", "trained": "\033[32m", "stop": "\033[1;31m"}
    return "".join(f"{colours[role]}{text}\033[0m" for role, text in split_by_role(sequence, encoder))


def split_at_answer(sequence: Tokens) -> Tokens:
    """The context goes to the encoder, and the trained tokens to the decoder."""
    start = sequence["labels"].count(IGNORED)
    return {"input_ids": sequence["input_ids"][:start], "labels": sequence["labels"][start:]}
