"""The predictor that looks a question up in documents, and answers from what it finds."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import torch
from peft import PeftModel
from sentence_transformers import SentenceTransformer

from ..documents.reading import (
    DECLINING,
    NOT_IN_DOCUMENTS,
    PLAIN_TASK,
    QUOTING_TASK,
    READING_TASK,
    is_grounded,
    likeliest_source,
    with_passages,
)
from ..evaluate.metric import Answer
from ..io.answer_kinds import question_of
from ..io.types import Message, Row
from ..media.store import MediaStore
from ..search.index import Index
from ..search.passages import Hit
from ..search.reranking import BM25_WEIGHT, CANDIDATES, Found, Retriever, near_best
from .config import PredictorConfig
from .indexed import PACKAGES, SETTINGS, IndexedPredictor
from .text import TextPredictor

# Each way's prompts in turn, and whether the passages are cut down to their best sentences.
# A small model often answers from the wrong sentence of the right passage.
TRIES = {
    "untuned": [(READING_TASK, False)],
    "tuned": [(READING_TASK, True)],
    "checked": [(PLAIN_TASK, True), (QUOTING_TASK, False)],
}


class LookupPredictor(IndexedPredictor, TextPredictor):
    """Answers from the documents and names the place. `search` gives the passages, and `add` takes more documents."""

    packages = PACKAGES
    bm25_weight = BM25_WEIGHT
    retriever: Retriever
    way = "untuned"  # Of answering: one of WAYS in tasks/lookup.py.

    @classmethod
    def open(cls, model: PeftModel, config: PredictorConfig, adapter: Path, media: MediaStore | None) -> Self:
        predictor, settings = (
            super().open(model, config, adapter, media),
            json.loads((adapter / SETTINGS).read_bytes()),
        )
        predictor.retriever = Retriever(settings["retriever"], str(model.device))
        predictor.index, predictor.way = (
            Index(predictor.retriever.name),
            settings["way"],
        )
        return predictor

    @property
    def has_chat(self) -> bool:
        return False

    @contextmanager
    def embedding(self) -> Iterator[SentenceTransformer]:
        with torch.autocast(self.retriever.embedder.device.type, enabled=False):
            yield self.retriever.embedder

    def search(self, query: str, count: int = 5) -> list[Hit]:
        """The best passages, the best first. None, if all are unrelated."""
        return self.retriever.rerank([query], list(self.nearest([query], max(count, CANDIDATES))))[0][:count]

    def find(self, questions: Sequence[str]) -> list[Found]:
        """For each, the passages to answer from."""
        return list(
            map(near_best, self.retriever.rerank(questions, list(self.nearest(questions, CANDIDATES))))
        )

    def read(self, rows: Sequence[Row], found: Sequence[Found], cap: int | None = None) -> list[Answer]:
        """The model's own answers, without their sources."""
        checks, questions, answers = self.way == "checked", list(map(question_of, rows)), dict[int, Answer]()
        for task, cuts in TRIES[self.way]:
            waiting, asked = [at for at, passages in enumerate(found) if passages and at not in answers], []
            for at in waiting:
                shown = self.retriever.best_sentences(questions[at], found[at]) if cuts else found[at]
                asked.append(with_passages(rows[at], questions[at], shown, task=task))
            for at, answer in zip(waiting, super().predict(asked, cap), strict=True):
                is_refused = answer.note.startswith("Not answered")
                if not checks or is_refused or is_grounded(answer.text, questions[at], found[at]):
                    answers[at] = answer
        return [answers.get(at, Answer(NOT_IN_DOCUMENTS)) for at in range(len(rows))]

    def predict(self, rows: Sequence[Row], cap: int | None = None) -> list[Answer]:
        if self.way == "from_memory":
            return super().predict(rows, cap)
        questions, answers = list(map(question_of, rows)), []
        found = self.find(questions)
        for question, passages, answer in zip(questions, found, self.read(rows, found, cap), strict=True):
            if answer.text and not DECLINING.match(answer.text):
                source = likeliest_source(passages, question, answer.text)
                answer = answer._replace(text=f"{answer.text}\n\nSource: {source}")
            answers.append(answer)
        return answers

    def reply(self, messages: list[Message]) -> str:
        """Each question is looked up by itself."""
        return self.ask([{"messages": messages[-1:]}])[0].text
