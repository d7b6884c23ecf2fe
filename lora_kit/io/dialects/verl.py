"""verl, which keeps a prompt's right answer inside reward_model."""

from ..dialect import Dialect, object_in
from ..types import Record


def read_verl(record: Record) -> list[Record]:
    truth = object_in(record.get("reward_model")).get("ground_truth")
    return [record if truth is None else {**record, "ground_truth": record.get("ground_truth", truth)}]


VERL = Dialect(read_verl)
