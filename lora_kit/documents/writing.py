"""Having a model write questions about each sentence of the passages. A lost runtime costs at most one batch."""

import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from tqdm.auto import tqdm
from transformers import PreTrainedModel

from ..evaluate.answers import stops_of
from ..export.spreadsheets import write_csv
from ..generation.loop import run_search
from ..generation.searches import Draft, Search
from ..io.answer_kinds import after_thinking
from ..io.rows import sample_rows
from ..io.types import Message, Row
from ..tokens.encoders import ExchangeEncoder
from ..tokens.shipped_tokenizer import load_tokenizer
from ..train.models import stop_where_trained
from .pair_file import switch_questions
from .pairs import (
    Pair,
    at_its_sentence,
    is_supported,
    parse_pairs,
    split_statements,
    without_repeats,
)
from .prompts import PAIR_TOKENS, writing_prompt

SENTENCES_A_BATCH = 128
Writer = tuple[PreTrainedModel, ExchangeEncoder]


def as_writer(model: PreTrainedModel, model_id: str, revision: str) -> Writer:
    """A chat model with its own tokenizer, for write_questions."""
    tokenizer = load_tokenizer(model_id, revision)
    if not tokenizer.chat_template:
        raise RuntimeError(
            f"{model_id} has no chat template, so it cannot write questions. Set WRITER to a chat model."
        )
    encoder = ExchangeEncoder(tokenizer, enable_thinking=False)
    stop_where_trained(model, encoder)
    return model, encoder


def write_questions(
    passages: Sequence[Row],
    load_writer: Callable[[], Writer],
    writer_id: str,
    count: int,
    folder: Path,
    seed: int,
    max_sentences: int | None = None,
) -> Path:
    """Have a model write questions about each sentence, or a sample of `max_sentences`, and return questions.csv.

    One that is there for the same passages and settings is used as it stands.
    """
    sentences = [
        (passage, sentence) for passage in passages for sentence in split_statements(passage["text"])
    ]
    sentences = sample_rows(sentences, max_sentences, seed)
    asked = json.dumps([writing_prompt(*each, count) for each in sentences])
    key = hashlib.sha256(f"{writer_id} {seed} {asked}".encode()).hexdigest()[:12]
    path, journal = switch_questions(folder, key), folder / f".questions-{key}.jsonl"
    if path.exists():
        print(f"Using {path}, with any changes that you have made to it.")
        return path
    saved = (
        journal.read_text(encoding="ascii").split("\n")[:-1] if journal.exists() else []
    )  # The rest was cut short.
    drafts: list[list[list[str]]] = list(map(json.loads, saved))
    with journal.open("a", encoding="ascii") as file:
        file.truncate(sum(len(line) + 1 for line in saved))
    if drafts:
        print(f"{len(drafts):,} of {len(sentences):,} sentences have their questions already.")
    writer = load_writer() if len(drafts) < len(sentences) else None
    for start in tqdm(range(len(drafts), len(sentences), SENTENCES_A_BATCH), "Writing", unit=" batches"):
        assert writer
        torch.manual_seed(seed + start)
        drafts += draft_pairs(writer, sentences[start : start + SENTENCES_A_BATCH], count)
        with journal.open("a", encoding="ascii", newline="\n") as file:
            file.writelines(json.dumps(draft) + "\n" for draft in drafts[start:])
    pairs = without_repeats(
        pair
        for each, draft in zip(sentences, drafts, strict=True)
        for pair in supported(*each, draft, writer_id)
    )
    covered = len({pair.source_sentence for pair in pairs})
    print(
        f"Of {sum(map(len, drafts)):,} pairs, {len(pairs):,} are supported by their passage and repeat no other."
    )
    print(f"They cover {covered:,} of {len({sentence for _, sentence in sentences}):,} sentences.")
    if not pairs:
        raise RuntimeError(f"{writer_id} wrote no usable pair. Set WRITER to a larger chat model.")
    write_csv(path, Pair._fields, pairs)
    return path


def supported(passage: Row, sentence: str, draft: list[list[str]], writer_id: str = "") -> list[Pair]:
    source = (sentence, passage["text"], passage["document"], f"model: {Path(writer_id).name}")
    pairs = (at_its_sentence(Pair(question, answer, *source)) for question, answer in draft)
    return [pair for pair in pairs if is_supported(pair, passage["section"])]


def count_own(passage: Row, sentence: str, draft: list[list[str]]) -> int:
    return sum(
        pair.source_sentence == sentence for pair in without_repeats(supported(passage, sentence, draft))
    )


def draft_pairs(writer: Writer, sentences: list[tuple[Row, str]], count: int) -> list[list[list[str]]]:
    """A sentence that is left with too few pairs gets a second try, with chance in it."""
    drafts: list[list[list[str]]] = [[] for _ in sentences]
    for sampling in ({}, {"do_sample": True, "temperature": 0.8, "top_p": 0.95}):
        waiting = [at for at, each in enumerate(sentences) if count_own(*each, drafts[at]) < min(3, count)]
        prompts = [writing_prompt(*sentences[at], count) for at in waiting]
        for at, text in zip(waiting, write_replies(writer, prompts, count, sampling), strict=True):
            drafts[at] += map(list, parse_pairs(text)[:count])
    return drafts


def write_replies(
    writer: Writer, chats: list[list[Message]], count: int, sampling: dict[str, float]
) -> list[str]:
    model, encoder = writer
    prompts = [encoder.label(encoder.render(chat, prompt=True), [])["input_ids"] for chat in chats]
    search = PairSearch(writer, count, samples=bool(sampling))
    return [search.text_of(draft) for draft in run_search(model, prompts, search, **sampling)]


class PairSearch(Search):
    """Ends a reply at its last wanted pair. A small writer would go on to more, which are not used."""

    def __init__(self, writer: Writer, count: int, samples: bool) -> None:
        super().__init__(stops_of(writer[0]), count * PAIR_TOKENS, samples)
        self.tokenizer, self.count = writer[1].tokenizer, count

    def text_of(self, draft: Draft) -> str:
        """Without a line that is unfinished."""
        if draft.tokens[-1] in self.stops:
            return after_thinking(self.tokenizer.decode(draft.tokens[:-1]))
        return after_thinking(self.tokenizer.decode(draft.tokens).rpartition("\n")[0])

    def has_ended(self, draft: Draft) -> bool:
        ends_line = "\n" in self.tokenizer.decode(draft.tokens[-1:])
        return super().has_ended(draft) or (ends_line and len(parse_pairs(self.text_of(draft))) >= self.count)
