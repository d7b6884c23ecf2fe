"""The test files of a zip or a folder as the evaluation data, where the user named none."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from lora_kit.media.splits import MEASURED_ON_TEST, TEST_UNUSABLE, file_of, in_test_folder

from ..recipe import DataOptions
from .records import DataNeeds, Progress, Source
from .source import load_source


def with_own_test(
    train: Source, options: DataOptions, needs: DataNeeds, progress: Progress | None
) -> tuple[Source, Source | None]:
    """The training data, and its test files if it has any that can be measured on."""
    has_files = train.shape in ("pictures", "clips") or (train.shape == "text" and train.passage_tokens)
    if train.kind != "file" or not has_files or not train.mapping:
        return train, None
    if not train.has_test_files:
        return _split_by_folder(train)
    # The training files settle the answer's column and the prompt, so that both sides are asked alike.
    columns = train.mapping[1]
    alike = {
        "eval_source": options.source,
        "eval_response_column": options.eval_response_column or columns.get("response", ""),
        "eval_prompt_template": options.eval_prompt_template or columns.get("template", ""),
    }
    test = load_source(options.model_copy(update=alike), needs, evaluation=True, progress=progress)
    return _paired(train, test)


@lru_cache(maxsize=4)  # Later caches know a Source by its identity.
def _paired(train: Source, test: Source) -> tuple[Source, Source | None]:
    if not test.rows or test.shape != train.shape:
        return train.noting("notice", TEST_UNUSABLE, "data.eval_source"), None
    return train.noting("notice", MEASURED_ON_TEST, "data.eval_source"), replace(test, is_own_test=True)


@lru_cache(maxsize=4)
def _split_by_folder(whole: Source) -> tuple[Source, Source | None]:
    if not (tested := in_test_folder(whole.rows)):
        return whole, None
    train = _with_only(whole, [at for at in range(len(whole.rows)) if at not in tested])
    test = replace(
        _with_only(whole, sorted(tested)), key="data.eval_source", problems=(), dropped=0, left_out={}
    )
    return _paired(train, test)


def _with_only(source: Source, places: Sequence[int]) -> Source:
    rows, numbers = [source.rows[at] for at in places], [source.numbers[at] for at in places]
    names = set(map(file_of, rows))
    documents = tuple(each for each in source.documents if each.name in names or not each.passages)
    return replace(source, rows=rows, numbers=numbers, total=len(rows), documents=documents)
