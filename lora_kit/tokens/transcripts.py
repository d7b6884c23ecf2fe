"""From a clip's transcript to the tokens of Whisper's decoder. The preview and the training both use this."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..io.types import Row
from ..media.store import media_of
from .encoders import IGNORED, Tokens
from .media_ids import MediaIds

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

TRANSCRIPT_TOKENS = 448  # The most that Whisper's decoder takes.
WITHOUT_SPACES = ("zh", "yue", "ja", "th", "lo", "my", "km", "bo")


class TranscriptEncoder:
    """Turns a transcript into the tokens and labels of Whisper's decoder.

    `language` is a code such as de, or None for a model that knows only English.
    """

    def __init__(self, tokenizer: PreTrainedTokenizerBase, language: str | None) -> None:
        self.tokenizer, self.language, self.stop_token = tokenizer, language, "<|endoftext|>"
        task = [f"<|{language}|>", "<|transcribe|>"] if language else []
        known = tokenizer.get_added_vocab()
        if not known.keys() >= set(task):
            raise ValueError(f"This model does not know the language {language!r}. Use a code such as de.")
        self.opening = [known[token] for token in ("<|startoftranscript|>", *task, "<|notimestamps|>")]
        self.stop_ids: list[int] = [tokenizer.convert_tokens_to_ids(self.stop_token)]

    def __call__(self, row: Row, train_on: str = "") -> list[Tokens]:
        space = "" if self.language in WITHOUT_SPACES else " "  # Whisper has learned to open with one.
        text = space + " ".join(row["messages"][-1]["content"].split())
        written = self.tokenizer(text, add_special_tokens=False)["input_ids"] + self.stop_ids
        if len(self.opening + written) > TRANSCRIPT_TOKENS:
            raise ValueError(
                f"its transcript has over {TRANSCRIPT_TOKENS} tokens, which is more than Whisper writes"
            )
        ids = MediaIds(self.opening + written, media_of(row["messages"]))
        return [{"input_ids": ids, "labels": [IGNORED] * len(self.opening) + written}]


def whole_transcripts(sequences: list[Tokens], max_length: int, name: str) -> list[Tokens]:
    """A transcript that was cut would teach the model to skip what it hears, so a long one is left out."""
    kept = [sequence for sequence in sequences if len(sequence["labels"]) <= max_length]
    print(f"{name}: {len(kept):,} clips.")
    if long := len(sequences) - len(kept):
        print(f"  {long:,} are left out, because their transcripts have over {max_length} tokens.")
    if sequences and not kept:
        raise RuntimeError(f"No transcript fits max_length={max_length}. Raise it in the settings.")
    return kept
