"""A classifier's rows in tokens, for their lengths and the preview."""

from lora_kit.io.answer_kinds import last_answer
from lora_kit.io.types import Row
from lora_kit.tokens.classifying import texts_to_classify
from lora_kit.tokens.encoders import Tokens

from .tokenizer import LightTokenizer


class LabelledTextEncoder:
    def __init__(self, tokenizer: LightTokenizer) -> None:
        self.tokenizer, self.stop_token, self.stop_ids = tokenizer, "", list[int]()

    def __call__(self, row: Row, train_on: str = "") -> list[Tokens]:
        """Every token bears on the answer, so none is marked as ignored."""
        first, *second = texts_to_classify(row)
        ids = self.tokenizer.backend.encode(first, second[0] if second else None).ids
        return [{"input_ids": ids, "labels": ids}]

    def preview(self, row: Row, max_length: int | None) -> list[list[tuple[str, str]]]:
        """Each text with what the tokenizer cuts off it, and then the label."""
        texts, backend = texts_to_classify(row), self.tokenizer.backend
        spans = [backend.encode(text, add_special_tokens=False).offsets for text in texts]
        kept = [len(each) for each in spans]
        room = (
            max(0, max_length - backend.num_special_tokens_to_add(len(texts) > 1))
            if max_length
            else sum(kept)
        )
        if sum(kept) > room:  # The longer of a pair is cut first.
            shorter = min(*kept, room // 2) if len(kept) > 1 else 0
            longer = len(kept) - 1 - kept[::-1].index(max(kept))
            kept = [room - shorter if at == longer else shorter for at in range(len(kept))]
        shown = []
        for text, own, count in zip(texts, spans, kept, strict=True):
            end = own[count][0] if count < len(own) else len(text)
            shown.append(
                [(role, part) for role, part in (("context", text[:end]), ("cut", text[end:])) if part]
            )
        return [*shown, [("trained", last_answer(row))]]
