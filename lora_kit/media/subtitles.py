"""The words of a recording with their times: from subtitles, from Whisper's JSON, or from a table's columns."""

import html
import math
import re
from typing import NamedTuple

from ..io.answer_kinds import parse_json
from ..io.cells import cell_text
from ..io.column_finder import fold_name
from ..io.dialect import object_in, objects_in
from ..io.types import Record

CLOCK = r"(?:\d+:)?\d+:\d+(?:[.,]\d+)?"
CUE = re.compile(rf"(?m)^[ \t]*({CLOCK})\s*-->\s*({CLOCK}).*((?:\n.+)*)")
TIME_COLUMN = re.compile(
    r"(?:segment|seg|utt)?(start|begin|offset|end|stop|duration)(?:time)?(s|sec|seconds|ms)?"
)
MAX_JOINED_SECONDS = 20  # In 30 seconds, some languages pass the 448 tokens that Whisper writes.
MAX_PAUSE_SECONDS = 2


class Cue(NamedTuple):
    start: float
    end: float
    text: str


def to_seconds(cell: object) -> float:
    """Of a number, or of a time such as 01:02:03,5. Raises ValueError."""
    parts = cell_text(cell).strip().replace(",", ".").split(":")
    try:
        seconds = sum(float(part) * 60**place for place, part in enumerate(reversed(parts)))
    except (ValueError, OverflowError):
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise ValueError("its start or end is not a time")
    return seconds


def time_columns(columns: list[str]) -> list[str]:
    """That of the start, and that of the end or the duration. Empty unless there are both."""
    found = {match[1]: column for column in columns if (match := TIME_COLUMN.fullmatch(fold_name(column)))}
    start = next(filter(None, map(found.get, ("start", "begin", "offset"))), "")
    end = next(filter(None, map(found.get, ("end", "stop", "duration"))), "")
    return [start, end] if start and end else []


def span_of(record: Record, start: str, end: str) -> tuple[float, float] | None:
    """In seconds. None for a row without a start, which is about its whole file. Raises ValueError."""
    if not cell_text(record.get(start)).strip():
        return None
    first, last = (
        to_seconds(record.get(column)) / (1000 if fold_name(column).endswith("ms") else 1)
        for column in (start, end)
    )
    last += first if "duration" in fold_name(end) else 0
    if last <= first:
        raise ValueError("it ends before it starts")
    return first, last


def read_cues(text: str) -> list[Cue]:
    """Of SubRip, WebVTT or Whisper's JSON, joined into clips. Empty for any other text. Raises ValueError."""
    whole = object_in(parse_json(text))
    cues = [
        Cue(to_seconds(each.get("start")), to_seconds(each.get("end")), cell_text(each.get("text")))
        for each in objects_in(whole.get("segments"))
    ]
    shown: list[str] = []
    rolls = "<c>" in text  # YouTube's automatic captions show each line again above the next.
    for start, end, words in () if whole else CUE.findall(text):
        lines = html.unescape(re.sub(r"<[^<>]*>|\{\\[^{}]*\}", "", words)).strip().split("\n")
        new = [line for line in lines if not (rolls and line in shown)]
        cues.append(Cue(to_seconds(start), to_seconds(end), " ".join(new)))
        shown = lines
    return _joined(sorted(cue for cue in cues if cue.text.strip()))


def _joined(cues: list[Cue]) -> list[Cue]:
    """A subtitle is often half a sentence, and each cut may fall into a word."""
    clips: list[Cue] = []
    for start, end, text in cues:
        if (
            clips
            and start - clips[-1].end <= MAX_PAUSE_SECONDS
            and end - clips[-1].start <= MAX_JOINED_SECONDS
        ):
            last = clips.pop()
            start, end, text = last.start, max(end, last.end), f"{last.text} {text}"
        clips.append(Cue(start, end, " ".join(text.split())))
    return clips
