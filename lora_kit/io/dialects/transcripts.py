"""Conversations as one text, in which Human: and Assistant: start the turns."""

import re

from ..column_finder import USUAL_COLUMNS
from ..dialect import Dialect
from ..types import Record

TRANSCRIPT_SPEAKER = r"(Human|User|Assistant|System|HUMAN|USER|ASSISTANT|SYSTEM): ?"


def split_transcript(text: object) -> list[Record]:
    """Its turns, or none if it is no transcript. Later turns are marked as the first is."""
    if not isinstance(text, str) or not (first := re.match(rf"(\s*)(### )?{TRANSCRIPT_SPEAKER}", text)):
        return []
    mark = "### " if first[2] else "\n\n" if first[1] == "\n\n" else "\n"
    _, *pieces = re.split(mark + TRANSCRIPT_SPEAKER, mark + text[first.start(3) :])
    speakers = [speaker.lower() for speaker in pieces[::2]]
    if speakers[0] == "assistant" or "assistant" not in speakers:
        return []
    return [
        {"role": role, "content": said.strip()} for role, said in zip(speakers, pieces[1::2], strict=True)
    ]


def read_transcripts(record: Record) -> list[Record]:
    """Beside an answer or a label, a transcript is what is asked about, unless it ends on an open turn."""
    answers = f"{USUAL_COLUMNS['response']} {USUAL_COLUMNS['outcome']}".split()
    is_subject = any(column.lower() in answers for column in record)
    changed = dict(record)
    for column, cell in record.items():
        turns = split_transcript(cell)
        if turns and column.lower() not in ("chosen", "rejected") and not turns[-1]["content"]:
            changed[column] = turns[:-1]
        elif turns and not is_subject:
            changed[column] = turns
    return [changed]


def mostly_transcripts(sample: list[Record]) -> bool:
    return 2 * sum(read_transcripts(record) != [record] for record in sample) > len(sample)


TRANSCRIPTS = Dialect(
    read_transcripts,
    "Texts in which Human: and Assistant: take turns were read as conversations. "
    "To train on such a text as it is, set data.format to text.",
    option="format",
    fits=mostly_transcripts,
)
