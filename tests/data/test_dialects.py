"""Data as other tools export it gives the same rows as the plain form."""

import csv
import io
import json

import pytest

from lora_kit.io.known_dialects import DIALECTS
from notebook_builder.data.source import load_source
from notebook_builder.plan.facts import data_needs
from notebook_builder.tasks import find_task
from tests.data.rows import chat, codes, jsonl, pairs, said
from tests.support.samples import ROOT, recipe_of

SCHEMA = {"type": "object", "properties": {"item": {"type": "string"}}}
FUNCTION = {"name": "stock", "description": "Count", "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": FUNCTION}]
ITEM = {"item": "bolt"}
CALL = {"name": "stock", "arguments": ITEM}
ASKED, ANSWER, RESULT = chat("user: Bolts?", "assistant: Twelve.", 'tool: {"n": 12}')
CALLING = {"role": "assistant", "content": "", "tool_calls": [{"type": "function", "function": CALL}]}
REASONED = CALLING | {"reasoning_content": "Look it up."}
PLAIN = {"messages": [*chat("system: Be brief."), ASKED, REASONED, RESULT, ANSWER], "tools": TOOLS}
EXCHANGE = [ASKED, ANSWER]
PAIR = {"prompt": [ASKED], "chosen": [ANSWER], "rejected": chat("assistant: No idea.")}

WITH_TOOLS = {
    "ANTHROPIC": {
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "tools": [{"name": "stock", "description": "Count", "input_schema": SCHEMA}],
        "messages": [
            ASKED,
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "Look it up.", "signature": "x"},
                    {"type": "tool_use", "id": "1", "name": "stock", "input": ITEM},
                ],
            },
            {
                "role": "user",
                "content": [
                    {
                        "type": "tool_result",
                        "tool_use_id": "1",
                        "content": [{"type": "text", "text": '{"n": 12}'}],
                    }
                ],
            },
            ANSWER,
        ],
    },
    "BEDROCK": {
        "system": [{"text": "Be brief."}],
        "toolConfig": {
            "tools": [
                {"toolSpec": {"name": "stock", "description": "Count", "inputSchema": {"json": SCHEMA}}}
            ]
        },
        "messages": [
            {"role": "user", "content": [{"text": "Bolts?"}]},
            {
                "role": "assistant",
                "content": [
                    {"reasoningContent": {"reasoningText": {"text": "Look it up."}}},
                    {"toolUse": {"toolUseId": "1", "name": "stock", "input": ITEM}},
                ],
            },
            {
                "role": "user",
                "content": [{"toolResult": {"toolUseId": "1", "content": [{"json": {"n": 12}}]}}],
            },
            ANSWER,
        ],
    },
    "GEMINI": {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "tools": [{"functionDeclarations": [FUNCTION | {"parameters": SCHEMA | {"type": "OBJECT"}}]}],
        "contents": [
            {"parts": [{"text": "Bolts?"}]},
            {
                "role": "model",
                "parts": [
                    {"text": "Look it up.", "thought": True},
                    {"functionCall": {"name": "stock", "args": ITEM}},
                ],
            },
            {"role": "user", "parts": [{"functionResponse": {"name": "stock", "response": {"n": 12}}}]},
            {"role": "model", "parts": [{"text": "Twelve."}]},
        ],
    },
    "OPENAI": {
        "instructions": "Be brief.",
        "tools": [{"type": "function", **FUNCTION}],
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Bolts?"}]},
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Look it up."}]},
            {"type": "function_call", "call_id": "1", "name": "stock", "arguments": json.dumps(ITEM)},
            {"type": "function_call_output", "call_id": "1", "output": '{"n": 12}'},
        ],
        "output": [
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Twelve."}]}
        ],
    },
    "LANGCHAIN": {
        "tools": TOOLS,
        "messages": [
            {"type": "system", "content": "Be brief."},
            {"type": "human", "data": {"content": "Bolts?"}},
            {
                "type": "ai",
                "data": {
                    "content": "",
                    "additional_kwargs": {"reasoning_content": "Look it up."},
                    "tool_calls": [{"name": "stock", "args": ITEM, "id": "1"}],
                },
            },
            {"type": "tool", "content": '{"n": 12}', "tool_call_id": "1"},
            {"lc": 1, "type": "constructor", "kwargs": {"type": "ai", "content": "Twelve."}},
        ],
    },
    "LLAMA_FACTORY": {
        "tools": json.dumps([FUNCTION]),
        "messages": [
            {"role": "system", "content": [{"type": "text", "value": "Be brief."}]},
            {"role": "user", "content": [{"type": "text", "value": "Bolts?"}], "loss_weight": 0.0},
            {
                "role": "assistant",
                "content": [
                    {"type": "reasoning", "value": "Look it up."},
                    {"type": "tool_call", "value": json.dumps(CALL)},
                ],
            },
            {"role": "tool", "content": [{"type": "text", "value": '{"n": 12}'}]},
            {"role": "assistant", "content": [{"type": "text", "value": "Twelve."}], "loss_weight": 1.0},
        ],
    },
    "LLAMA_FACTORY in ShareGPT's form": {
        "system": "Be brief.",
        "tools": json.dumps([FUNCTION]),
        "conversations": [
            {"from": "human", "value": "Bolts?"},
            {"from": "function_call", "value": f"<think>\nLook it up.\n</think>\n\n{json.dumps(CALL)}"},
            {"from": "observation", "value": '{"n": 12}'},
            {"from": "gpt", "value": "Twelve."},
        ],
    },
    "MS_SWIFT": {
        "tools": json.dumps(TOOLS),
        "messages": [
            *chat("system: Be brief.", "user: Bolts?"),
            {"role": "assistant", "content": "", "reasoning": "Look it up."},
            *chat(f"tool_call: {json.dumps(CALL)}", 'tool_response: {"n": 12}', "assistant: Twelve."),
        ],
    },
    "ARROW_NULLS": json.loads(json.dumps(PLAIN).replace('{"item": ', '{"size": null, "item": ')),
}


@pytest.fixture
def read(tmp_path):
    def read(*records, method="sft", **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.jsonl"
        path.write_text(jsonl(*records))
        changes = {f"data.{name}": value for name, value in options.items()}
        recipe = recipe_of({"method": method, "data.source": str(path)}, changes)
        return load_source(recipe.data, data_needs(find_task(method), recipe))

    return read


def without_ids(row):
    for message in row["messages"]:
        for holder, key in [(message, "tool_call_id"), (message, "name")]:
            holder.pop(key, None)
        for call in message.get("tool_calls", []):
            call.pop("id", None)
    return row


def as_csv(*rows):
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    return buffer.getvalue()


@pytest.mark.parametrize("name", WITH_TOOLS)
def test_tools_and_reasoning(read, name):
    source = read(WITH_TOOLS[name])
    assert (list(map(without_ids, source.rows)), source.problems) == ([PLAIN], ())
    assert name.split()[0] in source.dialects


@pytest.mark.parametrize("name", ["ANTHROPIC", "GEMINI", "MS_SWIFT"])
@pytest.mark.parametrize("write", [json.dumps, repr])
def test_a_dialect_inside_csv_cells(load, name, write):
    cells = [cell if isinstance(cell, str) else write(cell) for cell in WITH_TOOLS[name].values()]
    assert list(map(without_ids, load(as_csv(WITH_TOOLS[name], cells)).rows)) == [PLAIN]


def test_one_rare_row_is_enough_to_show_a_dialect(read):
    parts = [{"text": "Hm.", "thought": True}, {"text": "Twelve."}]
    usual = {
        "contents": [{"role": "user", "parts": [{"text": "Bolts?"}]}, {"role": "model", "parts": parts[1:]}]
    }
    rare = {"contents": [usual["contents"][0], {"role": "model", "parts": parts}]}
    source = read(usual, rare, *[usual] * 500)
    assert source.rows[1] == {"messages": [ASKED, ANSWER | {"reasoning_content": "Hm."}]}


def test_calls_in_turns_of_their_own_are_one_answer(read):
    call = f"tool_call: {json.dumps(CALL)}"
    (row,) = read({"messages": chat("user: Bolts?", "assistant: Wait.", call, call)}).rows
    assert row["messages"][1:] == [CALLING | {"content": "Wait.", "tool_calls": CALLING["tool_calls"] * 2}]


def test_null_arguments_go_only_where_arrow_put_them(read):
    def calling(name, **arguments):
        return {
            "messages": [ASKED, {"role": "assistant", "tool_calls": [{"name": name, "arguments": arguments}]}]
        }

    def arguments(*records):
        return [row["messages"][1]["tool_calls"][0]["function"]["arguments"] for row in read(*records).rows]

    assert arguments(calling("f", x=1, y=None), calling("g", x=None, y=2)) == [{"x": 1}, {"y": 2}]
    assert arguments(calling("f", x=None), calling("g", y=2)) == [{"x": None}, {"y": 2}]


@pytest.mark.parametrize(
    "record",
    [
        {"conversation": [{"system": "", "input": "Bolts?", "output": "Twelve."}]},
        {"conversation": [{"human": "Bolts?", "assistant": "Twelve."}]},
        {"system": "", "mask": "User", "conversations": [{"from": "User", "value": "Bolts?"}, ANSWER]},
        {"request": {"model": "m", "messages": [ASKED]}, "response": {"choices": [{"message": ANSWER}]}},
        {"instruction": "Bolts?", "instances": [{"input": "", "output": "Twelve."}]},
        {"question": "Bolts?", "answers": {"text": ["Twelve.", "12"], "answer_start": [0, 9]}},
        {"question": "Bolts?", "answers": [{"text": "Twelve.", "answer_start": 0}]},
        {"text": "\n\nHuman: Bolts?\n\nAssistant: Twelve."},
        {"text": "### Human: Bolts?### Assistant: Twelve."},
        {"prompt": "User: Bolts?\nAssistant:", "response": "Twelve."},
    ],
    ids=range(10),
)
@pytest.mark.parametrize("copies", [1, 2])
def test_layouts_of_one_exchange(read, record, copies):
    source = read(*[record] * copies)
    assert (source.rows, said(source, "warning")) == ([{"messages": EXCHANGE}] * copies, "")


@pytest.mark.parametrize(
    "record",
    [
        {"messages": EXCHANGE, "rejected_response": "No idea."},
        {"messages": EXCHANGE, "rejected_messages": [ASKED, *PAIR["rejected"]]},
        {"chosen": "Human: Bolts?\n\nAssistant: Twelve.", "rejected": "Human: Bolts?\n\nAssistant: No idea."},
        {side: json.dumps({"messages": [ASKED, *PAIR[side]]}) for side in ("chosen", "rejected")},
        {
            "context": [ASKED],
            "completions": [
                {"rank": 1, "completion": chat("assistant: Some.")},
                {"rank": 2, "completion": PAIR["rejected"]},
                {"rank": 0, "completion": [ANSWER]},
            ],
        },
        {
            "contents": [{"role": "user", "parts": [{"text": "Bolts?"}]}],
            "completions": [
                {"score": 0, "completion": {"role": "model", "parts": [{"text": "No idea."}]}},
                {"score": 1, "completion": {"role": "model", "parts": [{"text": "Twelve."}]}},
            ],
        },
    ],
    ids=range(6),
)
def test_layouts_of_a_pair(read, record):
    assert read(record, method="dpo").rows == [PAIR]


def test_a_rejected_answer_beside_messages_is_not_trained_on(read):
    source = read({"messages": EXCHANGE, "rejected_response": "No idea."})
    assert source.rows == [{"messages": EXCHANGE}] and "pairs_not_used" in codes(source)


def test_a_pair_keeps_its_tools(read):
    asked = {"messages": [ASKED], "tools": TOOLS}
    record = {"input": asked, "preferred_output": [CALLING], "non_preferred_output": PAIR["rejected"]}
    assert read(record, method="dpo").rows == [PAIR | {"chosen": [CALLING], "tools": TOOLS}]


def test_verl_keeps_the_right_answer_inside(read):
    record = {"prompt": [ASKED], "reward_model": {"style": "rule", "ground_truth": 12}, "ability": "math"}
    assert read(record, method="grpo").rows == [{"prompt": [ASKED], "answer": "12"}]


def test_squads_own_file_and_a_path_into_it(read):
    questions = [
        {"question": "When?", "answers": [{"text": "1962"}, {"text": "in 1962"}]},
        {"question": "Why?", "answers": [], "is_impossible": True},
    ]
    file = {"version": "2", "data": [{"title": "T", "paragraphs": [{"context": "C", "qas": questions}]}]}
    assert (pairs(read(file)), read(file).dropped) == ([("When?\n\nC", "1962")], 1)
    assert pairs(read(file, response_column="answers[1].text")) == [("When?\n\nC", "in 1962")]


@pytest.mark.parametrize(
    ("record", "options"),
    [
        ({"text": "Human: a\nAssistant: b"}, {"format": "text"}),
        ({"prompt": "User: a\nAssistant: b", "response": "A summary"}, {}),
        (
            {"text": "User: a\nAssistant: b", "stars": "5"},
            {"prompt_column": "text", "response_column": "stars"},
        ),
        ({"question": "a", "answers": {"text": ["b"]}}, {"response_column": "answers"}),
        (
            {"prompt": "a", "response": [{"name": "Bike", "parts": ["bell"], "role": None}]},
            {"format": "columns"},
        ),
        ({"prompt": "a", "response": '{"role":"admin"}'}, {}),
    ],
    ids=range(6),
)
def test_what_only_resembles_a_dialect_stays_as_it_is(read, record, options):
    source = read(record, **options)
    assert source.dialects == ()


def test_lists_as_numpy_prints_them(load):
    import numpy as np
    import pandas as pd

    calling = CALLING | {
        "tool_calls": np.array(CALLING["tool_calls"] * 2),
        "content": 'It\'s "here", (wait)\n',
    }
    table = pd.DataFrame({"messages": [np.array([ASKED, calling, RESULT, ANSWER])]})
    assert load(table.to_csv()).rows == [
        {"messages": [ASKED, calling | {"tool_calls": CALLING["tool_calls"] * 2}, RESULT, ANSWER]}
    ]
    answers = {"text": np.array(["a", "b"], dtype=object), "answer_start": np.array([1, 2], dtype="int32")}
    table = pd.DataFrame({"question": ["q"], "answers": [answers]})
    assert pairs(load(table.to_csv())) == [("q", "a")]
    assert pairs(load(table.to_csv(), response_column="answers.text[1]")) == [("q", "b")]
    assert pairs(load("question,all\nq,['a' 'b']\n", response_column="all[0]")) == [("q", "a")]


@pytest.mark.parametrize(
    "content",
    [
        "chat,role,content\n7,user,a\n7,assistant,b\n7,user,c\n7,assistant,d\n8,user,e\n8,assistant,f\n",
        "Ticket ID,Sender,Body\n7,Customer,a\n,Agent,b\n,Customer,c\n,Agent,d\n8,Customer,e\n,Agent,f\n",
        "session_id,turn,speaker,text\n7,10,bot,d\n8,1,human,e\n7,1,human,a\n7,2,bot,b\n8,2,bot,f\n7,9,human,c\n",
    ],
    ids=range(3),
)
def test_one_message_a_row(load, content):
    source = load(content)
    assert pairs(source) == [("a", "b", "c", "d"), ("e", "f")]
    assert [problem.level for problem in source.problems] == ["notice"]


def test_a_json_array_of_messages_from_several_conversations(load):
    turns = [turn | {"chat_id": number} for number in (1, 2) for turn in EXCHANGE]
    assert load(json.dumps(turns), "rows.json").rows == [{"messages": EXCHANGE}] * 2


def test_a_conversation_with_an_unreadable_message_is_left_out_whole(load):
    source = load("chat,role,content\n7,user,a\n7,assistant,b, c\n7,assistant,d\n8,user,e\n8,assistant,f\n")
    assert pairs(source) == [("e", "f")] and "cannot be read: line 2" in said(source)


def test_messages_without_their_conversation_are_refused_with_advice_that_works(load):
    content = "role,message\nuser,a\nassistant,b\n"
    (problem,) = load(content).problems
    options = {key.removeprefix("data."): value for key, value in problem.fixes[0].changes.items()}
    assert problem.code == "one_message_a_row"
    assert load(content, **options).rows == [{"text": "a"}, {"text": "b"}]


def test_paths_reach_into_an_unknown_layout(read):
    record = {"in": {"turns": [{"said": "a"}, {"said": "b"}]}, "out.put": "c", "out": {"put": "d"}}
    source = read(record, {"in": {"turns": []}}, prompt_column="in.turns[-1].said", response_column="out.put")
    assert pairs(source) == [("b", "c")] and "the prompt is empty: line 2" in said(source)
    source = read(record, prompt_template="{in.turns[0].said}!", response_column="out['put']")
    assert pairs(source) == [("a!", "d")]
    assert "inside a column: 'in.turns[0].said', 'out.put'" in said(read(record), "error")
    assert "no column 'in.turn'" in said(read(record, prompt_column="in.turn"), "error")


def test_the_docs_list_every_dialect():
    page = (ROOT / "docs/data.md").read_text(encoding="utf-8")
    assert [name for name in DIALECTS if f"`{name.lower()}`" not in page] == []
