from collections import Counter

import pytest
from datasets import Dataset

from lora_kit.io import hub_records

pytestmark = pytest.mark.model


def sorted_by_class(rows, shards):
    return Dataset.from_dict(
        {"n": range(rows), "label": [4 * n // rows for n in range(rows)]}
    ).to_iterable_dataset(shards)


def test_a_sorted_data_set_is_sampled_from_end_to_end():
    sample = hub_records.sample_stream(sorted_by_class(200_000, 1), 400, seed=0)
    assert len({record["n"] for record in sample}) == 400
    assert min(Counter(record["label"] for record in sample)[label] for label in range(4)) > 70


def test_a_very_large_one_is_sampled_in_part_alike_each_time_and_says_so(monkeypatch, capsys):
    monkeypatch.setattr(hub_records, "MAX_CHARACTERS_TO_SAMPLE", 20_000)
    first, second = (hub_records.sample_stream(sorted_by_class(8000, 8), 50, seed=0) for _ in range(2))
    assert first == second
    assert len(first) == 50
    assert "from 3,000 rows" in capsys.readouterr().out
