"""The file that the trained model answers."""

from .data import DELIMITER
from .option import Auto, Section, option


class PredictOptions(Section):
    group = "predict"
    methods = ("sft", "classify", "embed")

    source: str = option(
        "",
        "Rows to answer",
        "A file with the columns that the prompt is made from, or a zip of images or audio. After "
        "training, the notebook answers each row and leaves answers.csv. The rows travel with the notebook, "
        "unless Private file is on.",
    )
    sheet: str = option("", "Sheet to answer", "For a workbook with data on several sheets.", expert=True)
    encoding: str = option(
        "auto",
        "Encoding of those rows",
        "Set it, to cp1251 for instance, if letters come out wrong.",
        expert=True,
    )
    delimiter: str = option(
        "auto",
        "Delimiter of those rows",
        "Set it if the columns are split wrongly.",
        expert=True,
        pattern=DELIMITER,
    )
    header_row: int | Auto = option(
        "auto",
        "Header row of those rows",
        "The line or row that names the columns, if the wrong one is taken.",
        expert=True,
        low=0,
        high=1_000_000,
    )
