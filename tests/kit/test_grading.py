"""Kinds of answer, their grades, and the hold-out."""

import json
from collections import Counter

import pytest
from scipy.stats import binomtest

from lora_kit.evaluate.grading import (
    ACCURACY,
    grade_call,
    grade_json,
    grade_number,
    grade_text,
)
from lora_kit.evaluate.metric import Outcome
from lora_kit.evaluate.tables import likely_range
from lora_kit.export.spreadsheets import as_text_cell
from lora_kit.io.answer_kinds import find_answer_kind, last_answer
from tests.data.rows import as_split
from tests.support.samples import chat


def rows_answering(answers):
    return [chat(f"Question {n}", str(answer)) for n, answer in enumerate(answers)]


@pytest.mark.parametrize(
    ("answers", "kind"),
    [
        (["yes", "no"] * 10, "labels"),
        ([f"intent_{n % 77}" for n in range(154)], "labels"),
        ([n % 5 + 1 for n in range(50)], "labels"),
        ([n % 30 for n in range(300)], "labels"),
        ([f"<think>{n}</think>\n{n % 2}" for n in range(50)], "labels"),
        ([n % 40 * 5 for n in range(300)], "numbers"),
        ([f"${n * 1100:,}.50" for n in range(30)], "numbers"),
        ([json.dumps({"n": n % 2}) for n in range(30)], "json"),
        ([f"```json\n[{n}]\n```" for n in range(30)], "json"),
        ([f"Town {n}" for n in range(30)], "short_text"),
        (["I don't know."] * 20 + [f"Town {n}" for n in range(10)], "short_text"),
        (["Always this."] * 30, "short_text"),
        ([f"{n % 3} " + "word " * 60 for n in range(30)], "long_text"),
    ],
)
def test_the_kind_is_told_from_the_rows(answers, kind):
    assert find_answer_kind(rows_answering(answers)) == kind


@pytest.mark.parametrize(
    ("answer", "valid", "right"),
    [
        ('{"b": {"c": [1, 2.0]}, "a": "x"}', True, 1),
        ('```json\n{"a": "x", "b": {"c": [1, 2]}}\n```', True, 1),
        ('{"a": "x", "b": {"c": [true, 2]}}', True, 2 / 3),
        ('{"a": "x", "b": {"c": [1, 2]}, "made_up": null}', True, 3 / 4),
        ("{}", True, 0),
        ('{"a": "x", "b":', False, 0),
    ],
)
def test_json_is_graded_field_by_field(answer, valid, right):
    grades = grade_json('{"a": "x", "b": {"c": [1, 2]}}', answer)
    assert (grades["valid_json"], grades["field_accuracy"]) == (valid, pytest.approx(right))


@pytest.mark.parametrize(
    ("answer", "grades"),
    [("1200.0", [1, 0]), ("It is $1,200.", [1, 0]), ("1.2e3", [1, 0]), ("-1200", [0, 2400]), ("many", [0])],
)
def test_numbers_are_graded_by_value(answer, grades):
    assert list(grade_number("1,200", answer).values()) == grades


CALL = '<tool_call>\n{"name": "get", "arguments": {"a": 1, "b": "x"}}\n</tool_call>'
TAGGED = "<function=get>\n<parameter=a>\n1\n</parameter>\n</function>"


@pytest.mark.parametrize(
    ("expected", "answer", "grades"),
    [
        (CALL, '<tool_call>{"arguments":{"b":"x","a":1},"name":"get"}</tool_call>', [1, 1]),
        (CALL, CALL.replace("1", "2"), [1, 0]),
        (CALL, CALL.replace("get", "get_all"), [0, 0]),
        (CALL, CALL + CALL, [0, 0]),
        (CALL, "I will get it.", [0, 0]),
        (TAGGED, TAGGED.replace("\n", " "), [1, 1]),
        (TAGGED, TAGGED.replace("1", "2"), [1, 0]),
        ("Which city?", "Let me get the city first.", [1, 1]),
        ("Which city?", CALL, [0, 0]),
    ],
)
def test_a_call_is_graded_by_name_and_arguments(expected, answer, grades):
    assert list(grade_call(expected, answer, ["get", "get_all"]).values()) == grades


def test_overlap_runs_from_nothing_to_all_in_any_language():
    assert [grade_text(text, text)["overlap"] for text in ("Yes", "東京です")] == [1, 1]
    assert grade_text("Paris", "")["overlap"] == pytest.approx(0)
    assert 0.2 < grade_text("The cat sat down.", "A cat sat.")["overlap"] < 0.8


@pytest.mark.parametrize("right", [0, 37, 50])
def test_the_range_of_a_share_is_wilsons(right):
    outcome = Outcome(None, [], {"accuracy": [1.0] * right + [0.0] * (50 - right)})
    assert likely_range(ACCURACY, outcome) == pytest.approx(
        binomtest(right, 50).proportion_ci(method="wilson"), abs=1e-3
    )


def test_each_label_gives_its_share_and_none_gives_its_only_row():
    rows = rows_answering(["a"] * 140 + ["b"] * 40 + ["c"] * 19 + ["d"])
    for seed in range(5):
        _, held_out = as_split(rows, seed=seed, answers="labels")
        assert Counter(map(last_answer, held_out)) == {"a": 14, "b": 4, "c": 2}


def test_rows_that_share_a_prompt_stay_on_one_side():
    rows = [chat(prompt, f"Answer {n}") for n in range(30) for prompt in (f"Why {n}?", f"why  {n}? ")]
    training, held_out = as_split(rows, answers="short_text")
    assert (len(training), len(held_out)) == (54, 6)
    assert not set(map(last_answer, training)) & set(map(last_answer, held_out))


def test_one_prompt_with_many_answers_still_has_rows_held_out():
    assert (
        len(as_split([chat("Write a poem.", f"Poem {n}") for n in range(40)], answers="short_text")[1]) == 4
    )


def test_formulas_stay_text_and_numbers_stay_numbers():
    cells = ["=A1", " =A1", "+cmd", "-1+A1", "@SUM(1)", "-5.5", "+3", "a=b", None]
    assert list(map(as_text_cell, cells)) == [
        "'=A1",
        "' =A1",
        "'+cmd",
        "'-1+A1",
        "'@SUM(1)",
        "-5.5",
        "+3",
        "a=b",
        "",
    ]
