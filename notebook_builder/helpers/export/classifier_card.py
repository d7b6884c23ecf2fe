"""The lines of a classifier's model card that depend on its head."""

import inspect
from collections.abc import Mapping

from ..training.heads import pool_by_mean

READINGS = {
    "single_label_classification": "base.config.id2label[int(outputs.argmax())], float(outputs.softmax(0).max())",
    "multi_label_classification": "[name for at, name in base.config.id2label.items() if outputs[at] > 0]",
    "regression": "float(outputs)",
}


def pooling_code(head: Mapping[str, object]) -> str:
    if head["pooling"] != "mean":
        return ""
    if head["model_type"] == "modernbert":
        return 'base.config.classifier_pooling = "mean"'
    return f"\nimport torch\n\n{inspect.getsource(pool_by_mean)}\npool_by_mean(base)"
