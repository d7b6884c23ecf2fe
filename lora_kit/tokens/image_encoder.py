"""From a conversation with images to `input_ids` and `labels`. The preview and the training both use this."""

from __future__ import annotations

import re
from itertools import accumulate
from typing import TYPE_CHECKING, cast

from ..io.types import Message, Record, Row
from ..media.store import MEDIA_MARK, media_of
from .encoders import IGNORED, ChatEncoder, LostMessageError, Tokens
from .image_layouts import ImageLayout
from .media_ids import MediaIds, media_in

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


class ImageEncoder(ChatEncoder):
    """Turns a conversation with images into tokens and labels.

    Only answers are trained, and no answer holds an image.
    """

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        layout: ImageLayout,
        train_on: str = "assistant",
        **template_kwargs: object,
    ) -> None:
        self.layout, self.image_id = layout, tokenizer.convert_tokens_to_ids(layout.token)
        super().__init__(tokenizer, "last" if train_on == "last" else "assistant", **template_kwargs)

    def render(self, messages: list[Message], tools: list[Record] | None = None, prompt: bool = False) -> str:
        if any(
            mark in message["content"]
            for message in messages
            for mark in (self.layout.token, self.layout.placeholder)
        ):
            raise ValueError("its text holds the model's own token for an image")
        first, *rest = (
            super().render(list(map(in_parts, messages)), tools, prompt).split(self.layout.placeholder)
        )
        if len(rest) != len(images := media_of(messages)):
            raise LostMessageError("the chat template leaves out an image")
        pairs = zip(images, rest, strict=True)
        return first + "".join(self.layout.text(each["width"], each["height"]) + text for each, text in pairs)

    def check_nothing_lost(
        self, messages: list[Message], text: str, tools: list[Record] | None = None
    ) -> None:
        """`render` has counted the images, which leaves the words."""
        words = [
            cast(
                Message,
                {**message, "content": max(message["content"].split(MEDIA_MARK), key=len), "media": []},
            )
            for message in messages
        ]
        super().check_nothing_lost(words, text, tools)

    def __call__(self, row: Row, train_on: str = "") -> list[Tokens]:
        sequences, images = super().__call__(row, train_on), media_of(row["messages"])
        for sequence in sequences:
            sequence["input_ids"] = MediaIds(sequence["input_ids"], images)
        return [self.cut(sequence, len(sequence["labels"])) for sequence in sequences]

    def cut(self, sequence: Tokens, max_length: int) -> Tokens:
        """The start of a sequence, with the images that it holds. It never ends inside one."""
        ids, images = sequence["input_ids"], media_in(sequence["input_ids"])
        places = [at for at, token in enumerate(ids) if token == self.image_id]
        totals = [
            0,
            *accumulate(self.layout.count_tokens(each["width"], each["height"]) for each in images),
        ]
        inside = sum(at < max_length for at in places)
        kept = sum(total <= inside for total in totals[1:])
        end = places[totals[kept]] if totals[kept] < inside else max_length
        return {"input_ids": MediaIds(ids[:end], images[:kept]), "labels": sequence["labels"][:end]}

    def abridge(self, text: str) -> str:
        """For showing: each run of an image's tokens as one, with their number."""
        token = self.layout.token
        return re.sub(f"(?:{re.escape(token)})+", lambda run: f"{token}×{len(run[0]) // len(token)} ", text)


def in_parts(message: Message) -> Message:
    """The templates of vision models take a list of text and image parts."""
    pieces = filter(None, re.split(f"({MEDIA_MARK})", message["content"]))
    parts = [
        {"type": "image"} if piece == MEDIA_MARK else {"type": "text", "text": piece} for piece in pieces
    ]
    return cast(Message, {**message, "content": parts or ""})


def shorten_around_images(
    sequences: list[Tokens], encoder: ImageEncoder, max_length: int, name: str
) -> list[Tokens]:
    """Cut the sequences to `max_length`, but never inside an image, and count those that are cut."""
    cut = [encoder.cut(sequence, max_length) for sequence in sequences]
    kept = [sequence for sequence in cut if set(sequence["labels"]) - {IGNORED}]
    images = sum(len(media_in(sequence["input_ids"])) for sequence in kept)
    print(
        f"{name}: {len(kept):,} sequences, {images:,} images, {sum(len(each['labels']) for each in kept):,} tokens."
    )
    if long := sum(len(sequence["labels"]) > max_length for sequence in sequences):
        empty = len(sequences) - len(kept)
        print(f"  Over {max_length:,} tokens: {long - empty:,} are cut, and {empty:,} have no answer left.")
    if sequences and not kept:
        raise RuntimeError(f"The prompts alone fill max_length={max_length}. Raise it, or lower RESOLUTION.")
    return kept
