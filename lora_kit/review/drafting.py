"""Having a chat model draft labels. A lost runtime costs at most one batch."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from tqdm.auto import tqdm
from transformers import PreTrainedModel

from ..infer.config import PredictorConfig
from ..infer.responders import LabelResponder
from ..io.label_names import drafting_prompt, with_label
from ..io.messages import make_exchange
from ..io.types import Row
from ..tokens.classifying import texts_to_classify
from ..tokens.encoders import ExchangeEncoder
from ..tokens.shipped_tokenizer import load_tokenizer
from ..train.files import write_json
from ..train.models import stop_where_trained

BATCH_ROWS = 64
MAX_PROMPT_TOKENS, LABEL_TOKENS = 8192, 32


class Drafter:
    """For label_rows: a chat model that is held to the labels. `load` gives it, if `folder` lacks some drafts."""

    def __init__(self, model_id: str, load: Callable[[], PreTrainedModel], folder: Path) -> None:
        self.model_id, self.load, self.folder = model_id, load, folder

    @cached_property
    def loaded(self) -> tuple[PreTrainedModel, ExchangeEncoder]:
        tokenizer = load_tokenizer(self.model_id, "main")
        if not tokenizer.chat_template:
            raise RuntimeError(f"{self.model_id} has no chat template. Set DRAFTER to a chat model.")
        model, encoder = self.load(), ExchangeEncoder(tokenizer, enable_thinking=False)
        stop_where_trained(model, encoder)
        return model, encoder

    def __call__(self, rows: Sequence[Row], labels: Mapping[str, str]) -> list[Row]:
        """Each row with its drafted label. That is empty where the text is too long for the model."""
        prompts = [drafting_prompt(texts_to_classify(row), labels) for row in rows]
        drafts: list[str] = []
        for start in tqdm(range(0, len(prompts), BATCH_ROWS), "Drafting", unit=" batches"):
            drafts += self.draft_batch(prompts[start : start + BATCH_ROWS], list(labels))
        return [with_label(row, label, self.model_id) for row, label in zip(rows, drafts, strict=True)]

    def draft_batch(self, prompts: list[str], labels: list[str]) -> list[str]:
        key = hashlib.sha256(json.dumps([self.model_id, prompts]).encode()).hexdigest()[:12]
        if not (saved := self.folder / ".drafts" / f"{key}.json").exists():
            model, encoder = self.loaded
            config = PredictorConfig(
                "TextPredictor", self.model_id, max_length=MAX_PROMPT_TOKENS, labels=labels
            )
            chats = [make_exchange(prompt, labels[0], "") for prompt in prompts]
            answers = LabelResponder(encoder, config).answer(model, chats, LABEL_TOKENS)
            saved.parent.mkdir(exist_ok=True)
            write_json(saved, {"labels": [answer.text for answer in answers]})
        return json.loads(saved.read_bytes())["labels"]
