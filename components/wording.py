"""The recipe's words as the form has them: labels for keys, and one line of help for a beginner."""

import re

from notebook_builder.recipe import OPTIONS, Option

# Not within a quoted value, a path or a file's name.
KEY = re.compile(r"""(?<![\w./'"“-])[a-z]+\.[a-z_0-9]+(?![\w=/'"”-]|\.\w)""")
# Where the first sentence of an option's help is too long, or does not stand alone.
LINES = {
    "method": "How the model learns. The goal has chosen one.",
    "model.id": "From the list, or any Hub id. Smaller ones train faster.",
    "model.adapter": "Train an earlier run's adapter further.",
    "data.source": "Your file, or the id of a data set on the Hub.",
    "data.eval_source": "Rows to measure on. Left empty, some of yours are held out.",
    "data.more_source": "A review.csv that you have filled in, or further rows.",
    "data.earlier_run": "Its results.zip, to compare the new run with.",
    "classify.labels": "For rows that have none. Write one name on each line.",
    "documents.more_passages": "To search among: documents, or a table of passages.",
    "data.prompt_column": "What the model reads.",
    "data.response_column": "What it should answer.",
    "data.prompt_template": "Builds the prompt from columns, as in Review: {text}.",
    "optimizer.learning_rate": "The size of each step. Lower it if the loss is unstable.",
    "training.extra_minutes": "The most minutes to add while the model still improves.",
    "training.max_length": "In tokens. Longer rows are left out or cut.",
    "documents.learn": "Their style and terms, or answers to questions about them.",
    "media.language": "With auto, Whisper detects it from the audio.",
    "media.resolution": "In pixels. Small print needs more, and takes longer.",
    "preference.desirable_weight": "With auto, the rarer kind of answer counts for more.",
    "rewards.model_id": "A Hub id or a folder of a model that judges answers.",
    "rewards.model_label": "The label whose probability is the reward.",
    "rewards.code": "A Python function named reward, as TRL takes it.",
    "output.storage": "Where a long run outlives a disconnect.",
    "output.merge": "Also save a full model, for tools that load no adapter.",
    "predict.source": "A file whose rows the trained model then answers.",
}


def help_line(option: Option) -> str:
    return LINES.get(option.key) or re.split(r"(?<=\.) ", option.help)[0]


def with_labels(message: str) -> str:
    """data.prompt_column becomes “Prompt column”."""
    return KEY.sub(lambda key: f"“{OPTIONS[key[0]].label}”" if key[0] in OPTIONS else key[0], message)
