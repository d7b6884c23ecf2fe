"""The rows that a recipe takes from its sources, and how they travel to the notebook."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from lora_kit.documents.sections import choose_sections
from lora_kit.io.embedded_data import pack_rows
from lora_kit.io.rows import count_held_out
from lora_kit.io.types import NewRow, Record, Row
from lora_kit.media.store import media_of

from ..recipe import Problem
from .packed import TEST_PART
from .records import EVALUATION_ROWS, Source

EMBED_BYTES = 2_000_000  # Compressed rows up to this size travel inside the notebook.


@dataclass(frozen=True, eq=False)
class Selection:
    """The rows that a recipe takes from its sources. Of a Hub data set, only the first are known."""

    train: Source
    evaluation: Source | None
    limit: int | None
    rows: list[Row]
    numbers: list[int]
    evaluation_rows: list[Row]
    problems: tuple[Problem, ...]
    embeds: bool = True  # False: the rows go into the second file, however few they are.
    new_rows: list[NewRow] = field(default_factory=list)  # For the trained model to answer.
    new_rows_name: str = ""
    evaluation_limit: int = EVALUATION_ROWS
    new_media: Mapping[str, bytes] = field(default_factory=dict, repr=False)  # Those of `new_rows`, by key.
    seed: int = 0
    overlap: int = 0  # Those of `rows` that the notebook leaves out, since the evaluation data has them.

    @property
    def count(self) -> int | None:
        """Rows in use, the held-out ones included. None when only the notebook will know."""
        known = [size for size in (self.limit, self.train.total) if size is not None]
        return min(known, default=None)

    @cached_property
    def held_out(self) -> int | None:
        if self.evaluation:
            return (
                None if self.evaluation.total is None else min(self.evaluation.total, self.evaluation_limit)
            )
        if self.train.passage_tokens:  # Questions are held out once they are written.
            return (
                len(choose_sections(self.rows, self.seed))
                if self.rows and self.train.shape == "text"
                else None
            )
        return None if self.count is None else count_held_out(self.count)

    @property
    def training_count(self) -> int | None:
        if self.count is None:
            return None
        return self.count - (self.overlap if self.evaluation else self.held_out or 0)

    @property
    def evaluation_part(self) -> str:
        """What the evaluation rows are called among those that travel."""
        return TEST_PART if self.evaluation and self.evaluation.is_own_test else "evaluation"

    @cached_property
    def packed(self) -> tuple[bytes, str] | None:
        """The rows read from files, compressed, with their checksum. None when no file was read."""
        parts: dict[str, Sequence[Row | NewRow]] = {"train": self.rows} if self.train.kind == "file" else {}
        if self.evaluation and self.evaluation.kind == "file":
            parts[self.evaluation_part] = self.evaluation_rows
        if self.new_rows:
            parts["predict"] = self.new_rows
        return pack_rows(parts | self._media_of(parts)) if parts else None

    def _media_of(self, parts: Mapping[str, Sequence[Row | NewRow]]) -> dict[str, list[Record]]:
        """The files that these rows refer to, each once."""
        files = {**self.train.media, **(self.evaluation.media if self.evaluation else {}), **self.new_media}
        if not files:
            return {}
        rows = (row for part in parts.values() for row in part)
        keys = dict.fromkeys(each["key"] for row in rows for each in media_of(row.get("messages", ())))
        return {"media": [{"key": key, "base64": base64.b64encode(files[key]).decode()} for key in keys]}

    @property
    def second_file(self) -> str | None:
        """The name of the file that carries rows too large for the notebook."""
        if self.packed and (not self.embeds or len(self.packed[0]) > EMBED_BYTES):
            return f"data-{self.packed[1][:10]}.json.gz"
        return None

    def in_second_file(self) -> "Selection":
        apart = replace(self, embeds=False)
        vars(apart)["packed"] = self.packed  # Compressed once.
        return apart
