"""The test files of a zip or a folder that has both train and test."""

from dataclasses import replace

from ..io.splits import folder_splits
from .dataset import Dataset


def split_documents(whole: Dataset) -> Dataset:
    """With the passages of the test folder set apart."""
    is_plain = whole.shape == "text" and whole.passage_tokens
    if not is_plain or not (splits := folder_splits({row["document"] for row in whole.rows})):
        return whole

    def side(is_test: bool) -> Dataset:
        part = whole.subset(
            [at for at, row in enumerate(whole.rows) if (row["document"] in splits.test) == is_test]
        )
        part.documents = tuple(
            each for each in whole.documents if (each.name in splits.test) == is_test or not each.passages
        )
        return part

    options = replace(whole.options, evaluation=True)
    test = replace(side(is_test=True), options=options, notes=[], files_used=0, files_left_out={})
    return replace(side(is_test=False), test=test.sampled(options.max_test_rows))


def settle_test(dataset: Dataset) -> None:
    """Says what becomes of the test files, and drops them if they cannot be measured on."""
    if dataset.test and dataset.test.rows and dataset.test.shape == dataset.shape:
        message = "Its test files are the evaluation data, and are not trained on."
        dataset.note("test_files_used", message, "eval_source")
    elif dataset.test:
        message = "Its test files have no usable answers, so some training rows are held out instead."
        dataset.note("test_files_unusable", message, "eval_source")
        dataset.test = None
