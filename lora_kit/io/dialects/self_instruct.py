"""Self-Instruct: an instruction with instances, each an input and an output."""

from ..dialect import Dialect, objects_in, without_keys
from ..types import Record


def read_self_instruct(record: Record) -> list[Record]:
    instances = objects_in(record.get("instances"))
    if "instruction" not in record or not instances or "output" not in instances[0]:
        return [record]
    return [without_keys(record, "instances") | instance for instance in instances]


SELF_INSTRUCT = Dialect(read_self_instruct, "Each of an instruction's 'instances' is a row.")
