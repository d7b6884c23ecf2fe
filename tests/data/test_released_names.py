"""The adapters that keep the first release's readers and caches working."""

from importlib import import_module

import pytest

PAIR = {"prompt": "Q", "chosen": "good", "rejected": "bad", "completion": "fine", "label": True}


def released(module):
    return import_module(f"notebook_builder.{module}")


@pytest.mark.parametrize(
    ("method", "function"),
    [
        ("sft", "from_messages"),
        ("dpo", "from_preference"),
        ("reward", "from_preference"),
        ("kto", "from_labels"),
        ("grpo", "from_prompts"),
        ("rloo", "from_prompts"),
    ],
)
def test_the_method_still_chooses_the_shape(method, function):
    record = PAIR | {"messages": [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}]}
    recognise_shape = released("helpers.recognition").recognise_shape
    assert recognise_shape(list(record), [record], method=method)[0] == function


def test_the_caches_keep_the_latest_values():
    recent, answers = released("catalog.recent").Recent(2), released("catalog.hub_models").Answers(bool, 2)
    for get in (recent.get, answers.recall):
        found = [get(key, lambda turn=turn: turn) for turn, key in enumerate("aabca")]
        assert found == [0, 0, 2, 3, 4]
