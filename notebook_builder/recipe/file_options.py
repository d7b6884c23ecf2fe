"""The options that name a file. The page gives each an upload box."""

from typing import NamedTuple


class FileOption(NamedTuple):
    noun: str  # As in "Upload evaluation data".
    part: str  # What its rows are called among those that travel with a notebook.
    never_on_hub: bool = False


FILE_OPTIONS = {
    "data.source": FileOption("a file", "train"),
    "data.eval_source": FileOption("evaluation data", "evaluation"),
    "data.more_source": FileOption("corrections or more rows", "more", never_on_hub=True),
    "data.earlier_run": FileOption("an earlier results.zip", "earlier", never_on_hub=True),
    "predict.source": FileOption("rows to answer", "predict", never_on_hub=True),
    "documents.more_passages": FileOption("more passages", "passages", never_on_hub=True),
}
# These say which part of a Hub data set is read, so they mean nothing for another.
HUB_PARTS = {"data.source": ("data.config", "data.split"), "data.eval_source": ("data.eval_split",)}
# These say how a file's bytes become rows.
READING_KEYS = tuple(
    f"data.{name}"
    for name in (
        "format",
        "prompt_column",
        "response_column",
        "media_column",
        "prompt_template",
        "sheet",
        "encoding",
        "delimiter",
        "header_row",
    )
)
SOURCE_DETAILS = (*HUB_PARTS["data.source"], *READING_KEYS)
