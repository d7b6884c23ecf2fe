"""A baseline for a vision model that learns labels: a linear head on a frozen image encoder."""

from collections.abc import Sequence

import torch
from torch.nn.functional import linear
from transformers import AutoImageProcessor, AutoModelForImageClassification, PreTrainedModel

from ..io.targets import OneLabel, TargetError
from ..io.types import Row
from ..media.store import MediaStore
from ..tokens.labelled_images import IMAGE_CLASSIFIER, RESOLUTION, image_decides
from ..train.heads import expect_new_head, keep_head_in_float32
from ..train.linear_probe import LinearProbe, by_label
from .image_classifiers import ImageLabelClassifier
from .metric import Answer

MAX_ROWS = 4000  # The head learns from at most this many.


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
    wanted = torch.tensor([targets.value_of(row) for row in train_rows])
    places = by_label(wanted)[:: len(wanted) // MAX_ROWS + 1]
    features = classifier.features(model, [train_rows[at] for at in places])
    probe = LinearProbe(features, wanted[places], len(targets.labels), has_bias=True, balanced=False)
    head = probe.fit(torch.ones(len(places), dtype=torch.bool), probe.cross_validate()[0])
    return [Answer(targets.labels[at]) for at in linear(classifier.features(model, rows), *head).argmax(1)]
