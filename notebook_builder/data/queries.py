"""A query and its passage in tokens, for their lengths and the preview."""

from lora_kit.io.rows import first_prompt
from lora_kit.io.types import Row
from lora_kit.search.passages import passage_of
from lora_kit.tokens.encoders import Tokens

from .labelled_texts import LabelledTextEncoder


class QueryEncoder(LabelledTextEncoder):
    def __call__(self, row: Row, train_on: str = "") -> list[Tokens]:
        """The two are read apart, so the longer one stands for the row."""
        texts = first_prompt(row), passage_of(row).searched_text
        ids = max((self.tokenizer.backend.encode(text).ids for text in texts), key=len)
        return [{"input_ids": ids, "labels": ids}]

    def preview(self, row: Row, max_length: int | None) -> list[list[tuple[str, str]]]:
        passage = [("trained", passage_of(row).text)]
        return [[("context", first_prompt(row))], passage] if "messages" in row else [passage]
