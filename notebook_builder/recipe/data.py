"""The options that say where the rows come from, and how they are read."""

from typing import Literal

from .inputs import MATHS, PAIRS
from .methods import WITH_CHATS
from .option import PLACE, Auto, Section, option

DELIMITER = (r"auto|tab|[^\r\n\"]", "auto, tab, or one character such as ;")


class DataOptions(Section):
    group = "data"

    source: str = option(
        "databricks/databricks-dolly-15k",
        "Data set",
        "A Hub data set or a file: CSV, TSV, JSON, JSON Lines, Excel, Parquet or plain text, gzipped too. "
        "Images, audio and documents may come in a zip or, on your own machine, a folder.",
        pattern=(PLACE, "a Hub id such as databricks/databricks-dolly-15k, or a file"),
        by_method={
            "dpo": PAIRS,
            "kto": "trl-lib/kto-mix-14k",
            "grpo": MATHS,
            "rloo": MATHS,
            "reward": PAIRS,
            "classify": "sample-tickets.csv",
            "embed": "sample-faq.csv",
        },
    )
    config: str = option("", "Config", "For a Hub data set that has several, such as main.", expert=True)
    split: str = option(
        "auto",
        "Split",
        "The Hub split to train on. auto takes train, or the one whose name is closest to it.",
        expert=True,
        pattern=(r"[\w.-]+", "auto, or a split's name such as train"),
    )
    max_rows: int | Literal["auto", "all"] = option(
        "auto",
        "Row limit",
        "Use a random sample of this many rows. auto uses all of a file, and 500 rows of a Hub data set "
        "for a quick first run.",
        low=1,
        high=100_000_000,
    )
    eval_source: str = option(
        "",
        "Evaluation data",
        "Rows to evaluate on, in the same shape. Training drops their duplicates. Left empty, a zip's test "
        "folder is taken, or else 10% of the training rows are held out, 200 at most. For another sheet of the "
        "same workbook, give the same file and name the sheet.",
    )
    more_source: str = option(
        "",
        "Corrections or more rows",
        "A review.csv that you have filled in, or further files of rows, one on each line. Corrections replace "
        "the rows that they came from, and the earlier rows stay on their side of the hold-out.",
        multiline=True,
    )
    earlier_run: str = option(
        "",
        "Earlier run",
        "Its results.zip or output folder. The verdict compares the two on the held-out rows that they share.",
        methods=("sft", "classify"),
    )
    eval_split: str = option(
        "auto",
        "Evaluation split",
        "The split to evaluate on when the evaluation data is on the Hub. auto takes test or validation.",
        expert=True,
        pattern=(r"[\w.-]+", "auto, or a split's name such as test"),
    )
    format: Literal["auto", "messages", "alpaca", "columns", "text", "preference", "labels", "prompts"] = (
        option(
            "auto",
            "Shape",
            "How to read the columns. Set it when they could be read in two ways.",
            expert=True,
            methods=WITH_CHATS,
        )
    )
    prompt_column: str = option(
        "",
        "Prompt column",
        "What the user says. Common names are detected. A path such as turns[0].text reaches inside a column. "
        "To classify a pair of texts, name both, with a comma between.",
    )
    response_column: str = option(
        "",
        "Response column",
        "What the model should answer. For chats or plain text, the column that holds them. For rewards, the "
        "reference answer. It may be a path such as answers.text[0]. To classify: the label, or several columns of 0 "
        "and 1 with commas between.",
    )
    media_column: str = option(
        "auto",
        "Image or audio column",
        "auto finds it, and none trains on the text alone. Name it for data that only the notebook sees, so that "
        "a model which also takes plain text, such as Gemma, is trained on the images.",
        expert=True,
        pattern=(PLACE, "auto, none, or the names of columns"),
    )
    prompt_template: str = option(
        "",
        "Prompt template",
        "Builds the prompt from several columns, as in Review: {text}. Write {{ and }} for plain braces. "
        "For images, it may be a fixed question.",
        multiline=True,
    )
    system_prompt: str = option(
        "",
        "System prompt",
        "Put before every conversation that has none of its own. Use the same one with the finished model.",
        multiline=True,
        methods=WITH_CHATS,
    )
    train_on: Literal["assistant", "last", "everything"] = option(
        "assistant",
        "Train on",
        "Which tokens count in the loss: all assistant turns, only the last one (when earlier answers are "
        "just context), or everything, prompts included.",
        expert=True,
        methods=("sft",),
    )
    answer_kind: Literal["auto", "labels", "json", "numbers", "tool_calls", "short_text", "long_text"] = (
        option(
            "auto",
            "Kind of answer",
            "It decides the automatic settings and how answers are graded. auto tells it from the rows.",
            expert=True,
            methods=("sft",),
        )
    )
    needs_answers: bool = option(
        False,
        "Rows need answers",
        "Finds the column of answers beside a column of text, and refuses plain text unless the shape says text. "
        "The goals that teach answers turn it on.",
        expert=True,
        methods=("sft",),
    )
    merge_labels: bool = option(
        True,
        "Merge label spellings",
        "Labels that differ only in case or spacing become the most frequent of them. Turn it off where A and a "
        "are different labels.",
        expert=True,
        methods=("sft", "classify"),
    )
    seed: int = option(
        42,
        "Shuffle seed",
        "Decides which rows are sampled and held out, their order, and how the adapter starts.",
        expert=True,
        low=0,
        high=2**32 - 1,
    )
    read_in_notebook: bool = option(
        False,
        "Private file",
        "For data that must not be uploaded: the data set is then a path that only the notebook opens, "
        "such as /content/drive/MyDrive/rows.csv. Nothing can be previewed or checked beforehand.",
        expert=True,
    )
    sheet: str = option("", "Sheet", "For a workbook with data on several sheets.", expert=True)
    encoding: str = option(
        "auto", "Encoding", "Set it, to cp1251 for instance, if the preview shows wrong letters.", expert=True
    )
    delimiter: str = option(
        "auto",
        "Delimiter",
        "Set it if the preview splits the columns wrongly.",
        expert=True,
        pattern=DELIMITER,
    )
    header_row: int | Auto = option(
        "auto",
        "Header row",
        "The line or row that names the columns, if the wrong one is taken. With 0 there is none, and they "
        "are called column 1, column 2 and so on.",
        expert=True,
        low=0,
        high=1_000_000,
    )
    eval_prompt_column: str = option(
        "", "Evaluation prompt column", "Where it differs from the training data's.", expert=True
    )
    eval_response_column: str = option(
        "", "Evaluation response column", "Where it differs from the training data's.", expert=True
    )
    eval_prompt_template: str = option(
        "",
        "Evaluation prompt template",
        "The training data's template, with the evaluation data's column names where those differ.",
        expert=True,
        multiline=True,
    )
    eval_sheet: str = option(
        "", "Evaluation sheet", "Where it differs from the training data's.", expert=True
    )
    eval_encoding: str = option(
        "same", "Evaluation encoding", "same takes the training data's setting; auto finds it.", expert=True
    )
    eval_delimiter: str = option(
        "same",
        "Evaluation delimiter",
        "same takes the training data's setting; auto finds it.",
        expert=True,
        pattern=(r"same|auto|tab|[^\r\n\"]", "same, auto, tab, or one character such as ;"),
    )
    eval_header_row: int | Auto = option(
        "auto",
        "Evaluation header row",
        "The line or row that names the evaluation data's columns, or 0 for none.",
        expert=True,
        low=0,
        high=1_000_000,
    )
