"""The file that the trained model answers."""

from .option import Section, option


class PredictOptions(Section):
    group = "predict"
    methods = ("sft",)

    source: str = option(
        "",
        "Rows to answer",
        "A file with the columns that the prompt is made from. After training, the notebook answers each "
        "row and leaves answers.csv. The rows travel with the notebook.",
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
        "Separator of those rows",
        "Set it if the columns are split wrongly.",
        expert=True,
        pattern=(r"auto|tab|[^\r\n\"]", "auto, tab, or one character such as ;"),
    )
