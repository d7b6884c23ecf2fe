"""Prodigy: each annotation is accepted, rejected or ignored, and the chosen options are under `accept`."""

from ..dialect import Dialect, objects_in, without_keys
from ..types import Record

VERDICTS = {"accept": "", "reject": "its annotation was rejected", "ignore": "its annotation was ignored"}


def is_prodigy(sample: list[Record]) -> bool:
    judged = all(str(record.get("answer")) in VERDICTS for record in sample)
    return judged and any(record.keys() & {"label", "accept", "_task_hash"} for record in sample)


def read_prodigy(record: Record) -> list[Record]:
    if fault := VERDICTS.get(str(record.get("answer"))):
        raise ValueError(fault)
    rest = without_keys(record, "answer", "accept", "options")
    if not isinstance(chosen := record.get("accept"), list):
        return [rest]
    names = {str(each.get("id")): each.get("text") for each in objects_in(record.get("options"))}
    labels = [names.get(str(each)) or each for each in chosen]
    return [rest | {"label": labels[0] if len(labels) == 1 else labels}]


PRODIGY = Dialect(
    read_prodigy,
    "Only rows whose 'answer' is accept are used. To learn accept or reject, set data.response_column to answer.",
    option="response_column",
    fits=is_prodigy,
    is_annotation=True,
)
