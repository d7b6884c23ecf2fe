"""Donut: the answer under `gt_parse`, beside boxes that are not asked for, or several under `gt_parses`."""

from ..answer_kinds import parse_json
from ..cells import cell_text
from ..dialect import Dialect, object_in, objects_in, without_keys
from ..types import Record


def read_donut(record: Record) -> list[Record]:
    truth = object_in(parse_json(cell_text(record.get("ground_truth"))))
    if "gt_parse" in truth:
        return [record | {"ground_truth": cell_text(truth["gt_parse"])}]
    parses = objects_in(truth.get("gt_parses"))
    if parses and all("question" in each for each in parses):
        return [without_keys(record, "ground_truth") | each for each in parses]
    return [record | {"ground_truth": cell_text(each)} for each in parses] or [record]


DONUT = Dialect(
    read_donut, "Of 'ground_truth', only gt_parse or each of gt_parses is the answer.", is_annotation=True
)
