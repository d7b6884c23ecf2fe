"""All that decides which rows a source gives."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Literal

PASSAGE_TOKENS = 768  # With room for a wrong estimate, within the 1,024 that plain text is trained at.
MAX_EVAL_ROWS = 500
RESOLUTION = 1024  # The most that training gives an image unasked, as the side of a square.


@dataclass(frozen=True)
class FileOptions:
    """How a file's bytes become a table."""

    sheet: str = ""
    encoding: str = "auto"
    delimiter: str = "auto"
    header_row: int | Literal["auto"] = "auto"  # 0 if there is no header.

    def changes(self) -> dict[str, object]:
        """The options that are not at their default."""
        values = {field: getattr(self, field.name) for field in fields(self)}
        return {field.name: value for field, value in values.items() if value != field.default}


@dataclass(frozen=True)
class ReadOptions(FileOptions):
    """How a source becomes rows."""

    kind: str = "auto"  # The name of the kind of data that can be trained on.
    format: str = "auto"
    prompt_column: str = ""
    response_column: str = ""
    prompt_template: str = ""
    labels: Collection[str] = ()  # The names of a classifier's labels. With them, a row needs no label.
    media_column: str = "auto"
    resolution: int = RESOLUTION  # A larger image is stored with about as many pixels as this square.
    needs_answer: bool = False  # Rules out plain text, and prompts alone.
    keep_columns: bool = False  # Keeps the other columns, for a reward function.
    keep_records: bool = True  # Keeps a file's records whole, for review.csv.
    passage_tokens: int = PASSAGE_TOKENS
    wants_passages: bool | None = None  # Of a plain text file. None: where it has paragraphs.
    split_word: str = "sft"  # Of a Hub data set's splits, one with this in its name is preferred.
    evaluation: bool = False  # Where the source has a train and a test side, take the second.
    inherited: tuple[str, ...] = ()  # Column options of the training data. Evaluation data may lack those.
    max_rows: int | None = None
    max_test_rows: int | None = MAX_EVAL_ROWS  # Of a test folder. With 0, none is looked for.
    seed: int = 0

    @property
    def columns(self) -> dict[str, str]:
        """The options that may name columns, or paths into them."""
        names = ("prompt_column", "response_column", "prompt_template")
        return {name: getattr(self, name) for name in names}

    @property
    def file_options(self) -> FileOptions:
        return FileOptions(self.sheet, self.encoding, self.delimiter, self.header_row)
