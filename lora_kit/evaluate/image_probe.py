"""A baseline for a vision model that learns labels: a linear head on a frozen image encoder."""

from collections.abc import Sequence
from functools import partial

from transformers import AutoImageProcessor, AutoModelForImageClassification, PreTrainedModel

from ..io.targets import OneLabel, TargetError
from ..io.types import Row
from ..media.store import MediaStore
from ..tokens.labelled_images import IMAGE_CLASSIFIER, RESOLUTION, image_decides
from ..train.heads import expect_new_head, keep_head_in_float32
from ..train.linear_probe import probe_labels
from .image_classifiers import ImageLabelClassifier
from .metric import Answer


def answer_with_probe(
    beside: PreTrainedModel, store: MediaStore, train_rows: list[Row], rows: Sequence[Row]
) -> list[Answer]:
    """It runs on the device of the model `beside`. Empty where it cannot be had, or cannot do the task."""
    if not image_decides([*train_rows, *rows]):
        return []
    expect_new_head(seed=0)
    try:
        targets = OneLabel(train_rows)
        size = {"height": RESOLUTION, "width": RESOLUTION}
        processor = AutoImageProcessor.from_pretrained(
            IMAGE_CLASSIFIER, backend="pil", size=size, do_center_crop=False
        )
        model = AutoModelForImageClassification.from_pretrained(
            IMAGE_CLASSIFIER, dtype=beside.dtype, device_map=beside.device
        )
    except (OSError, TargetError) as error:
        print(f"The baseline {IMAGE_CLASSIFIER} is left out: {str(error).splitlines()[0]}")
        return []
    keep_head_in_float32(model)
    classifier = ImageLabelClassifier(processor, targets)
    classifier.store = store
    labels = list(map(targets.expected, train_rows))
    return list(map(Answer, probe_labels(train_rows, labels, rows, partial(classifier.features, model))))
