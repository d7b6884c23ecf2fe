"""The shapes of data, as a file holds it and as TRL takes it."""

from collections.abc import Mapping
from typing import Literal, NotRequired, TypedDict

Record = dict[str, object]  # One line of a file or a data set, by column.
# What a row holds. "labels" marks answers as good or bad, and "classes" is a classifier's text with its label.
Shape = Literal[
    "messages", "text", "preference", "labels", "prompts", "classes", "image", "audio", "passages", "queries"
]
RowMapping = tuple[str, Mapping[str, object]]  # The name of a from_... function, and its keyword arguments.


class Function(TypedDict):
    name: str
    arguments: dict[str, object]


class ToolCall(TypedDict, total=False):
    id: str
    type: str
    function: Function


class Media(TypedDict, total=False):
    """An image or an audio clip. Its bytes are in a MediaStore, under `key`."""

    name: str
    key: str
    width: int
    height: int
    seconds: float
    address: str  # Where the Hub's viewer shows one whose bytes the app does not have.


class Message(TypedDict, total=False):
    role: str
    content: str
    tool_calls: "list[ToolCall]"
    reasoning_content: str
    thinking: str
    weight: float  # An answer with weight 0 is only context.
    media: "list[Media]"  # One for each MEDIA_MARK of the content.


class Row(TypedDict, total=False):
    """A chat has messages, and plain text has text. The other kinds open with a prompt."""

    messages: list[Message]
    tools: list[Record]
    text: str
    prompt: list[Message]
    chosen: list[Message]
    rejected: list[Message]
    completion: list[Message]
    label: bool
    answer: str
    negatives: list[str]  # Of a query: passages that do not answer it.
    score: float  # How well its passage answers it.
    labelled_by: str  # What gave a classifier's row its label, where no person did.
    # Of a passage, or of a question that was written about one:
    document: str
    section: str
    source_sentence: str
    source_text: str
    written_by: str


# A workbook's number, truth value or error: its type and its value as the file has them, and its number format.
StoredValue = tuple[Literal["n", "b", "e"], str, str]


class NewRow(TypedDict):
    """A row of the file that the trained model answers."""

    cells: dict[str, str]
    messages: list[Message]
    tools: NotRequired[list[Record]]
    stored: NotRequired[dict[str, StoredValue]]  # A workbook's cells that are not text.
    note: str  # Why it cannot be asked, if so.
