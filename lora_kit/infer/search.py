"""The predictor that finds passages with a fine-tuned embedding model."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import torch
from peft import PeftModel
from sentence_transformers import SentenceTransformer
from transformers import PreTrainedModel

from ..evaluate.metric import Answer
from ..io.answer_kinds import question_of
from ..io.types import Row
from ..media.store import MediaStore
from ..search.embedders import room_for_text, split_text, wrap_model
from ..search.index import Index
from ..search.passages import Hit
from ..train.models import evaluating
from .config import PredictorConfig
from .indexed import PACKAGES, SETTINGS, IndexedPredictor
from .sources import WEIGHTS

PASSAGES_IN_A_FILE = 3


class SearchPredictor(IndexedPredictor):
    """Answers a query with its best passage. `search` gives several, and `add` takes more passages."""

    loader = "AutoModel"
    one_input = (str,)
    packages = PACKAGES

    def __init__(
        self, model: PreTrainedModel, config: PredictorConfig, prefixes: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(model, config)
        self.embedder = wrap_model(model, config.base_model, config.revision, config.max_length, prefixes)
        self.embedder[0].model = None  # A notebook must be able to let go of its model.
        self.index = Index()

    @classmethod
    def open(cls, model: PeftModel, config: PredictorConfig, adapter: Path, media: MediaStore | None) -> Self:
        settings = json.loads((adapter / SETTINGS).read_bytes())
        predictor = cls(model, config, settings["prefixes"])
        predictor.bm25_weight = settings["bm25_weight"]
        with (adapter / WEIGHTS).open("rb") as weights:
            predictor.index.made_by = hashlib.file_digest(weights, "sha1").hexdigest()
        return predictor

    @contextmanager
    def embedding(self) -> Iterator[SentenceTransformer]:
        self.embedder[0].model = model = self.model
        try:
            with evaluating(model, model.config.dtype or torch.float32):
                yield self.embedder
        finally:
            self.embedder[0].model = None

    def search(self, query: str, count: int = 5) -> list[Hit]:
        """The best passages, the best first."""
        return next(self.nearest([query], count))

    def predict(self, rows: Sequence[Row], cap: int | None = None) -> list[Answer]:
        queries, room, answers = list(map(question_of, rows)), room_for_text(self.embedder, "query"), []
        for query, hits in zip(queries, self.nearest(queries, 1), strict=True):
            if not query.strip():
                answers.append(Answer("", "Not answered: the query is empty."))
            elif len(split_text(self.embedder.tokenizer, query, room)) > 1:
                answers.append(Answer(hits[0].text, f"Only the query's first {room} tokens were read."))
            else:
                answers.append(Answer(hits[0].text))
        return answers

    def more_columns(self, prompts: Sequence[str]) -> dict[str, list[str]]:
        has_sources = any(passage.source for passage in self.index.passages)
        columns: dict[str, list[str]] = {}
        for prompt, hits in zip(prompts, self.nearest(prompts, PASSAGES_IN_A_FILE), strict=True):
            for rank, hit in enumerate(hits, 1):
                cells = {f"answer_{rank}": hit.text} if rank > 1 else {}
                cells[f"score_{rank}"] = f"{hit.score:.3f}"
                if has_sources:
                    cells[f"source_{rank}"] = hit.passage.source
                for name, cell in cells.items():
                    columns.setdefault(name, []).append(cell if prompt.strip() else "")
        return columns
