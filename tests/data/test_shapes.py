"""Recognising a shape, and the rows that it gives."""

import csv
import io
import json

import pytest

from lora_kit.io.splits import choose_split
from tests.data.rows import chat, codes, jsonl, pairs, said

EXCHANGE = chat("user: a", "assistant: b")


@pytest.fixture
def read(load):
    return lambda *records, **options: load(jsonl(*records), "rows.jsonl", **options)


@pytest.mark.parametrize(
    "record",
    [
        {"Question": "a", "Answer": "b", "id": 1, "category": "x"},
        {"input": "a", "output": "b"},
        {"User Message": "a", "assistantResponse": "b"},
        {"instruction": "a", "context": " ", "response": "b", "category": "qa"},
        {"Frage": "a", "Antwort": "b"},
        {"prompt": chat("user: a"), "completion": chat("assistant: b")},
        {"prompt": chat("user: a"), "completion": "b"},
        {"anything": EXCHANGE},
        {"messages": chat("user: a"), "response": "b"},
        {"messages": [{**turn, "content": {"type": "text", "text": turn["content"]}} for turn in EXCHANGE]},
        {"messages": [json.dumps(turn) for turn in EXCHANGE]},
        {"messages": chat("system: ", "Human: a", "AI: b")},
        {"contents": [{"role": "user", "parts": [{"text": "a"}]}, {"role": "model", "parts": ["b"]}]},
        {"messages": [{**turn, "tool_calls": None, "name": None} for turn in EXCHANGE], "tools": None},
    ],
)
def test_usual_shapes_need_no_option_and_no_remark(read, record):
    source = read(record)
    assert (source.rows, source.shape, source.problems) == ([{"messages": EXCHANGE}], "messages", ())


@pytest.mark.parametrize("write", [json.dumps, repr])
def test_messages_saved_in_a_csv_cell_are_parsed(load, write):
    buffer = io.StringIO()
    csv.writer(buffer).writerows([["id", "messages"], [1, write(EXCHANGE)], [2, "[{broken"]])
    source = load(buffer.getvalue())
    assert source.rows == [{"messages": EXCHANGE}] and "not valid JSON: line 3" in said(source)


def test_a_system_column_and_a_history_are_kept(read):
    record = {"system": "s", "history": [["h", "i"]], "instruction": "a", "input": "x", "output": "b"}
    assert pairs(read(record)) == [("s", "h", "i", "a\n\nx", "b")]
    assert pairs(read({"system": "s", "messages": EXCHANGE})) == [("s", "a", "b")]


def test_tools_calls_and_reasoning_survive(read):
    schema = {"name": "stock", "parameters": {"type": "object"}}
    call = {"id": "c1", "type": "function", "function": {"name": "stock", "arguments": '{"item": null}'}}
    turns = [
        *chat("user: a"),
        {"role": "assistant", "content": None, "tool_calls": [call], "reasoning_content": "Look it up."},
        {"role": "tool", "tool_call_id": "c1", "name": "stock", "content": [{"left": 12}]},
        {"role": "assistant", "content": [{"type": "text", "text": "Tw"}, {"type": "text", "text": "elve"}]},
    ]
    (row,) = read({"messages": turns, "tools": json.dumps([schema])}).rows
    assert row["tools"] == [{"type": "function", "function": schema}]
    assert row["messages"][1:] == [
        {
            **turns[1],
            "content": "",
            "tool_calls": [{**call, "function": {"name": "stock", "arguments": {"item": None}}}],
        },
        {**turns[2], "content": '[{"left": 12}]'},
        *chat("assistant: Twelve"),
    ]


@pytest.mark.parametrize(
    "turn",
    [
        {"from": "function_call", "value": '{"name": "f", "arguments": {"x": 1}}'},
        {"role": "assistant", "function_call": {"name": "f", "arguments": '{"x": 1}'}},
        {"role": "assistant", "tool_calls": [{"name": "f", "arguments": json.dumps('{"x": 1}')}]},
        {"role": "assistant", "tool_calls": [{"name": "f", "args": {"x": 1}}]},
        {"role": "assistant", "tool_calls": [{"name": "f", "parameters": {"x": 1}}]},
    ],
)
def test_older_forms_of_a_tool_call_are_converted(read, turn):
    (row,) = read({"conversations": [*chat("user: a"), turn]}).rows
    call = {"type": "function", "function": {"name": "f", "arguments": {"x": 1}}}
    assert row["messages"][1] == {"role": "assistant", "content": "", "tool_calls": [call]}


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        (chat("narrator: a", "assistant: b"), "'narrator' is unknown"),
        (chat("user: a"), "no assistant message"),
        (chat("user: a", "assistant:  "), "answer is empty"),
        ([{"role": "user", "content": [{"type": "image_url"}]}], "'image_url'"),
        (
            [{"role": "assistant", "tool_calls": [{"name": "f", "arguments": "{x"}]}],
            "arguments are not valid",
        ),
        ([{"role": "assistant", "tool_calls": [7]}], "no name"),
        (["a", "b"], "not an object"),
        (7, "not a list"),
        (None, "no messages"),
    ],
)
def test_a_bad_conversation_is_left_out_with_its_reason(read, messages, words):
    source = read({"messages": EXCHANGE}, {"messages": messages})
    assert (source.total, source.dropped) == (1, 1)
    assert words in said(source, "warning") and "line 2" in said(source, "warning")


def test_many_different_faults_make_few_messages(read):
    source = read({"messages": EXCHANGE}, *({"messages": chat(f"speaker{n}: a")} for n in range(50)))
    assert (source.dropped, len(source.problems)) == (50, 7)


@pytest.mark.parametrize(
    "mark",
    [
        {"weight": 0},
        {"train": False},
        {"loss": False},
        {"training": "false"},
        {"loss_weight": 0.0},
        {"masked": True},
    ],
    ids=str,
)
def test_an_answer_that_is_not_to_be_trained_gets_weight_0(read, mark):
    marked = [EXCHANGE[0] | mark, EXCHANGE[1] | mark]
    source = read({"messages": [*marked, EXCHANGE[0], EXCHANGE[1] | {"weight": 1}]}, {"messages": marked})
    assert source.rows == [{"messages": [EXCHANGE[0], EXCHANGE[1] | {"weight": 0}, *EXCHANGE]}]
    assert "not to be trained: line 2" in said(source, "warning")


@pytest.mark.parametrize(
    "record",
    [
        {"prompt": "a", "chosen": "b", "rejected": "c"},
        {"input": {"messages": EXCHANGE[:1]}, "preferred_output": EXCHANGE[1:], "non_preferred_output": "c"},
        {"chosen": EXCHANGE, "rejected": chat("user: a", "assistant: c")},
        {"prompt": "a", "chosen": EXCHANGE, "rejected": chat("user: a", "assistant: c")},
    ],
)
def test_preference_pairs(read, record):
    source = read(record)
    assert source.shape == "preference"
    assert source.rows == [{"prompt": EXCHANGE[:1], "chosen": EXCHANGE[1:], "rejected": chat("assistant: c")}]
    assert read(record, response_column=list(record)[-2]).rows == [{"messages": EXCHANGE}]


def test_messages_win_over_pairs_with_a_notice(read):
    source = read({"messages": EXCHANGE, "chosen": EXCHANGE, "rejected": EXCHANGE})
    assert source.shape == "messages" and "pairs_not_used" in codes(source, "notice")


def test_good_and_bad_labels(read):
    records = [{"prompt": "a", "completion": "b", "label": label} for label in (True, "Bad", 1)]
    source = read(*records)
    assert source.shape == "labels" and [row["label"] for row in source.rows] == [True, False, True]
    assert source.rows[0] == {"prompt": EXCHANGE[:1], "completion": EXCHANGE[1:], "label": True}
    assert read(*records, format="columns").shape == "messages"
    assert read({"prompt": "a", "completion": "b", "label": "billing"}).shape == "messages"


@pytest.mark.parametrize(
    "record",
    [
        {"text": "a", "category": "b"},
        {"question": "a", "answer": "b", "solution": "c"},
        {"prompt": "a", "question": "c", "answer": "b"},
    ],
)
def test_two_readings_are_refused_and_each_is_one_click_away(read, record):
    source = read(record)
    (problem,) = source.problems
    assert (problem.level, source.columns, source.mapping) == ("error", tuple(record), None)
    readings = [
        read(record, **{k.removeprefix("data."): v for k, v in f.changes.items()}) for f in problem.fixes
    ]
    assert len({str(reading.rows) for reading in readings if reading.rows}) == 2


@pytest.mark.parametrize(
    ("record", "options", "words"),
    [
        ({"text": "a", "response": "b"}, {}, "'response' is taken as the answer to 'text'"),
        ({"question": "a", "context": "c", "answer": "b"}, {}, "'question', then 'context'"),
        ({"question": "a", "answer": "b", "reasoning": "c"}, {}, "will not see 'reasoning'"),
        ({"question": "a", "answer": "b", "x": "a long remark that may well matter"}, {}, "will not see 'x'"),
        ({"messages": EXCHANGE, "prompt": "a", "response": "c"}, {}, "will not see 'prompt', 'response'"),
        ({"question": "a", "answer": {"short": ["b"]}}, {}, "their JSON"),
        ({"text": "a", "sql": "b"}, {}, "will not see 'sql'"),
        ({"x": "a", "y": "b"}, {"response_column": "y"}, "'y' is read as plain text"),
    ],
)
def test_a_choice_is_never_silent(read, record, options, words):
    source = read(record, **options)
    assert source.total == 1 and words in said(source, "notice")


def test_a_template_fills_in_columns_and_nothing_else(read):
    records = [{"Review text": "{stars} \\1", "a.b": 4, "label": "good"}, {"label": "bad"}]
    source = read(*records, prompt_template="{review_text} ({a.b}) {{json}}")
    assert pairs(source) == [("{stars} \\1 (4) {json}", "good")]
    assert "the prompt is empty: line 2" in said(source)


@pytest.mark.parametrize(
    ("options", "key", "code"),
    [
        ({"prompt_column": "z"}, "data.prompt_column", "no_such_column"),
        ({"prompt_column": "x"}, "data.response_column", "column_not_found"),
        ({"prompt_column": "x", "response_column": "X"}, "data.response_column", "same_column_twice"),
        ({"prompt_template": '{"n": 1} {x}'}, "data.prompt_template", "no_such_column"),
        ({"prompt_template": "{x.__class__}"}, "data.prompt_template", "no_such_column"),
        ({"prompt_template": "Hello"}, "data.prompt_template", "template_without_column"),
        ({"prompt_template": "{y}", "response_column": "y"}, "data.prompt_template", "answer_in_template"),
        ({"prompt_template": "{x}", "format": "text"}, "data.prompt_template", "template_does_not_apply"),
        ({"format": "preference"}, "data.format", "column_not_found"),
        ({"format": "messages"}, "data.response_column", "ambiguous_column"),
    ],
)
def test_options_that_do_not_fit_the_columns_are_errors(read, options, key, code):
    (problem,) = read({"x": "a", "y": "b"}, **options).problems
    assert (problem.level, problem.key, problem.code) == ("error", key, code)


@pytest.mark.parametrize(
    ("names", "train", "test"),
    [
        (["test", "train_extra", "train", "validation"], "train", "test"),
        (["train_gen", "test_gen", "train_sft", "test_sft"], "train_sft", "test_sft"),
        (["training", "valid"], "training", "valid"),
        (["all"], "all", "all"),
        (["en", "fr"], None, None),
    ],
)
def test_the_closest_split_is_chosen(names, train, test):
    assert (choose_split(names), choose_split(names, evaluation=True)) == (train, test)
