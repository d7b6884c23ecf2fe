import json

import pytest

from tests.data.rows import chat, codes, jsonl, pairs, said

RECORDS = [{"prompt": "a", "response": "b"}, {"prompt": "c", "response": "d"}]
PAIRS = [("a", "b"), ("c", "d")]
SAME_ROWS = {
    "lines": jsonl(*RECORDS),
    "array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2),
    "array without indent": json.dumps(RECORDS, indent=0),
    "wrapped": json.dumps({"version": 1, "data": RECORDS}, indent=2),
    "wrapped twice": json.dumps({"result": {"items": RECORDS}}),
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "objects on one line": "".join(map(json.dumps, RECORDS)),
    "lines with commas": ",\n".join(map(json.dumps, RECORDS)),
    "joined arrays": jsonl(RECORDS[:1], RECORDS[1:]),
    "joined files": "".join("\ufeff" + jsonl(record) for record in RECORDS),
    "slips": '[\n // FAQ\n {"prompt": "a", "response": "b",},\n {"prompt": "c", // x\n  "response": "d"},\n]',
    "keys in two cases": jsonl(RECORDS[0], {"Prompt": "c", "response ": "d"}),
    "lists by column": json.dumps({"prompt": ["a", "c"], "response": ["b", "d"]}),
    "pandas columns": json.dumps({"prompt": {"0": "a", "1": "c"}, "response": {"0": "b", "1": "d"}}),
    "pandas split": json.dumps({"columns": ["prompt", "response"], "index": [0, 1], "data": PAIRS}),
    "by id": json.dumps({"x1": RECORDS[0], "x2": RECORDS[1]}),
    "bare conversations": jsonl(chat("user: a", "assistant: b"), chat("user: c", "assistant: d")),
    "array of conversations": json.dumps([chat("user: a", "assistant: b"), chat("user: c", "assistant: d")]),
    "with a role column": json.dumps([{"role": "clerk", **record} for record in RECORDS]),
}


@pytest.mark.parametrize("name", ["rows.json", "rows.jsonl", "rows.txt"])
@pytest.mark.parametrize("way", SAME_ROWS)
def test_json_reads_the_same_however_it_is_laid_out(load, way, name):
    source = load(SAME_ROWS[way], name)
    assert (pairs(source), source.problems) == (PAIRS, ())


def test_a_single_object_is_a_row_even_when_it_holds_a_list(load):
    assert pairs(load(jsonl({**RECORDS[0], "tags": [{"name": "x"}]}), "a.jsonl")) == PAIRS[:1]


def test_a_single_indented_conversation_is_a_row(load):
    assert pairs(load(json.dumps(chat("user: a", "assistant: b"), indent=2), "a.json")) == PAIRS[:1]


def test_an_escaped_emoji_is_whole(load):
    assert pairs(load(jsonl({"prompt": "😀", "response": "😀😀"}), "a.jsonl")) == [("😀", "😀😀")]


def test_values_keep_their_spelling(load):
    spellings = ["3.50", "1e5", "0.1", "12345678901234567890", "true", "0", '["é", 1]']
    source = load("".join(f'{{"prompt": "a", "response": {value}}}\n' for value in spellings), "a.jsonl")
    assert [answer for _, answer in pairs(source)] == spellings


def test_numbers_in_tool_arguments_stay_numbers(load):
    call = '{"role": "assistant", "tool_calls": [{"name": "pay", "arguments": {"sum": 3.50, "to": null}}]}'
    (row,) = load(f'{{"messages": [{{"role": "user", "content": "a"}}, {call}]}}', "a.jsonl").rows
    arguments = row["messages"][1]["tool_calls"][0]["function"]["arguments"]
    assert json.dumps(arguments) == '{"sum": 3.5, "to": null}'


def test_each_broken_line_is_counted_under_its_own_number(load):
    good = json.dumps(RECORDS[0])
    faults = ['{"prompt": "cut', "not JSON", "7", '{"prompt": [', '{"prompt": "\\ud83d", "response": "b"}']
    source = load("\n".join([faults[0], good, *faults[1:], "", good]), "a.jsonl")
    assert (source.numbers, source.dropped) == ([2, 8], 5)
    for number in (1, 3, 4, 5, 6):
        assert str(number) in "".join(problem.message.rpartition(":")[2] for problem in source.problems)


def test_many_broken_lines_lose_no_good_one(load):
    source = load(('{"prompt": \n' + jsonl(RECORDS[0])) * 300, "a.jsonl")
    assert (source.numbers, source.dropped) == (list(range(2, 601, 2)), 300)
    assert "lines 1, 3, 5, 7, 9, 11, 13, 15 and 292 more" in said(source, "warning")


def test_a_broken_item_of_an_array_costs_only_itself(load):
    source = load(json.dumps(RECORDS * 2, indent=2).replace('"c",', '"c"', 1), "a.json")
    assert (pairs(source), source.numbers) == ([PAIRS[0], *PAIRS], [2, 10, 14])
    assert "line 8" in said(source, "warning")


def test_a_fault_in_a_one_line_array_is_an_error_with_its_column(load):
    source = load(json.dumps(RECORDS * 2).replace('"c",', '"c"', 1), "a.json")
    assert "line 1, column 51" in said(source, "error") and not source.rows


def test_an_array_that_was_cut_short_says_so(load):
    assert "json_cut_short" in codes(load(json.dumps(RECORDS)[:-1], "a.json"))


def test_rows_of_a_one_line_array_are_numbered_by_place(load):
    source = load(json.dumps([*RECORDS, {"prompt": "e", "response": None}]), "a.json")
    assert "the answer is empty: row 3" in said(source, "warning")


@pytest.mark.parametrize("depth", [101, 100_000])
def test_deep_nesting_is_refused(load, depth):
    deep = '{"prompt": "a", "response": ' + "[" * depth + "]" * depth + "}\n"
    source = load(deep + jsonl(*RECORDS), "a.jsonl")
    assert pairs(source) == PAIRS and "nested more than 100 deep, the limit: line 1" in said(source)


def test_of_several_lists_the_one_that_is_read_is_named(load):
    source = load(json.dumps({"test": RECORDS * 2, "train": RECORDS}), "a.json")
    assert pairs(source) == PAIRS and "only 'train' was read" in said(source, "notice")


def test_a_list_of_strings_is_plain_text(load):
    assert load('["one", "two"]', "a.json").rows == [{"text": "one"}, {"text": "two"}]


@pytest.mark.parametrize("content", ["[]", "{}", "[1, 2]", "{'prompt': 'a'}", "[[]]", '{"data": []}'])
def test_json_without_rows_is_an_error(load, content):
    source = load(content, "a.json")
    assert said(source, "error") and not source.rows
