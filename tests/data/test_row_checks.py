import pytest

from lora_kit.io.notes import list_numbers
from tests.data.rows import chat, jsonl

HEADER = "question,answer\n"


def faults(*sources):
    return [(problem.code, problem.message) for source in sources for problem in source.faults]


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [([3], "line 3"), ([3, 9], "lines 3 and 9"), (range(1, 21), "lines 1, 2, 3, 4, 5, 6, 7, 8 and 12 more")],
)
def test_numbers_are_listed_briefly(numbers, expected):
    assert list_numbers(numbers, "line") == expected


def test_sound_rows_raise_nothing(load):
    call = {"role": "assistant", "content": "", "tool_calls": [{"name": "f"}]}
    turns = [*chat("system: s", "user: NÃO"), call, *chat("tool: 1", "tool: 2", "assistant: b")]
    assert faults(load(jsonl({"messages": turns})), load(HEADER + "c,d\n")) == []


def test_duplicates_and_conflicting_answers(load):
    found = dict(faults(load(HEADER + "a,b\nc,d\n\na,b\na,e\nc,d\n")))
    assert "lines 5 and 7. Compare lines 2 and 5" in found["duplicate_rows"]
    assert "line 6. Compare lines 2 and 6" in found["conflicting_answers"]


def test_different_texts_do_not_conflict(load):
    [(code, message)] = faults(load("one\ntwo\none\n", "a.txt"), load("three\n", "b.txt"))
    assert code == "duplicate_rows" and "line 3" in message


@pytest.mark.parametrize(
    ("roles", "words"),
    [
        ("user user assistant", "two user messages"),
        ("user assistant assistant", "two assistant messages"),
        ("system assistant", "before the user"),
        ("user system assistant", "system message after the start"),
        ("user assistant tool assistant", "follows no tool call"),
        ("user assistant user", "last message"),
    ],
)
def test_broken_turn_order(load, roles, words):
    rows = [chat("user: a", "assistant: b"), chat(*(f"{role}: x" for role in roles.split()))]
    [(code, message)] = faults(load(jsonl(*({"messages": row} for row in rows))))
    assert code == "turn_order" and words in message and "line 2" in message


def test_garbled_text(load):
    [(code, message)] = faults(load(HEADER + "a,cafÃ©\nb,café\nc,\x1b[32mgreen\n"))
    assert code == "garbled_text" and "cafÃ©" in message and "lines 2 and 4" in message
