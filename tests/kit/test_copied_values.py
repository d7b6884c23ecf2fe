"""Rows trade the values that their JSON answers copy."""

import json
import random

import pytest

from lora_kit.io.answer_kinds import json_leaves
from lora_kit.tokens.copied_values import CopiedValues, exchange, is_copied, suits_swapping
from lora_kit.train.schedule import choose_rate, steps_needed

NAMES = ["Ada", "Adam", "Zoë", 'Jo "Red" Li', "a\\b", "Ada Town", "2", "李", "{x}: y"]


def row(text, answer, **options):
    turns = {"user": text, "assistant": json.dumps(answer, **options)}
    return {"messages": [{"role": role, "content": content} for role, content in turns.items()]}


def trips(count=40, **more):
    return [
        row(f"Send person{at}x to town{at}x", {"who": f"person{at}x", "to": f"town{at}x", **more})
        for at in range(count)
    ]


@pytest.mark.parametrize("options", [{}, {"ensure_ascii": False, "indent": 2}, {"separators": (",", ":")}])
def test_a_swapped_row_is_one_that_could_have_been_given(options):
    chance = random.Random(0)

    def booking(who, *stops):
        answer = {"who": who, "trip": {"stops": stops, "note": None, "seat": ""}}
        return row(f"<{who}> goes to <{'> and <'.join(stops)}>.", answer, **options)

    towns = [f"{name}ville" for name in NAMES] + ["Ada Town East", "20 East"]
    rows = [booking(chance.choice(NAMES), *chance.choices(towns, k=1 + (at < 15))) for at in range(300)]
    values, changed = CopiedValues(rows), 0
    for given in rows:
        swapped = values.swap(given, chance)
        who, *stops, _, _ = json_leaves(json.loads(exchange(swapped)[1]))
        assert swapped == booking(who, *stops)
        assert who in NAMES and {*stops} <= {*towns}
        changed += swapped != given
    assert changed > len(rows) / 2


@pytest.mark.parametrize(
    ("rows", "suits"),
    [
        (trips(), True),
        (trips(note=None, seat=""), True),
        ([*trips(), row("Send Al", {"who": "Albert"})], True),
        (trips(10), False),
        (trips(3200), True),
        (trips(3201), False),
        (trips(fare=3), False),
        (trips(far=True), False),
        (trips(mood="glad"), False),
        (trips(kind="Send"), False),
        ([row(f"Call q{at}x now", {"who": f"q{at}x", "proof": f"Call q{at}x"}) for at in range(40)], False),
        ([row(f"Is it q{at}x or r{at}x?", {"answer": f"q{at}x"}) for at in range(40)], False),
        ([row(f"red or blue, big or small? {at}", {"a": "red", "b": "big"}) for at in range(40)], False),
    ],
)
def test_only_values_that_nothing_else_can_depend_on_are_swapped(rows, suits):
    assert suits_swapping(rows) == suits == ("swaps" in steps_needed("json", rows))


@pytest.mark.parametrize(
    "make",
    [
        lambda chance: f"20{chance.randrange(10, 99)}-{chance.randrange(10, 13)}-{chance.randrange(10, 29)}",
        lambda chance: f"${chance.randrange(100, 999)}.{chance.randrange(10, 99)}",
        lambda chance: chance.choice(["Oslo", "Rome", "Lima", "Kyiv", "Bern", "Riga", "Doha", "Suva"]),
    ],
)
@pytest.mark.parametrize("keys", [["last"], ["first", "last"], ["sorted"]])
@pytest.mark.parametrize("share_with_several", [0.1, 1])
def test_an_answer_that_the_values_decide_stays_right(make, keys, share_with_several):
    chance = random.Random(0)

    def log(who, seen):
        fields = {"first": min(seen), "last": max(seen), "sorted": sorted(seen)}
        return row(f"{who}: {', '.join(seen)}", {"who": who} | {key: fields[key] for key in keys})

    counts = [3 if chance.random() < share_with_several else 1 for _ in range(200)]
    rows = [log(f"person{at}x", [make(chance) for _ in range(count)]) for at, count in enumerate(counts)]
    values, changed = CopiedValues(rows), 0
    for given in rows:
        swapped = values.swap(given, chance)
        who, seen = exchange(swapped)[0].split(": ")
        assert swapped == log(who, seen.split(", "))
        changed += swapped != given
    assert changed > len(rows) / 2


def test_a_conversation_and_reasoning_are_left_alone():
    [first, second] = trips(2)
    assert is_copied(first) and not is_copied({"messages": first["messages"] + second["messages"]})
    first["messages"][-1]["reasoning_content"] = "It is about person0x."
    assert not is_copied(first)


def test_a_value_stays_under_its_own_keys_and_a_part_of_a_word_in_its_place():
    def order(who, town, size):
        answer = {"person": {"name": who}, "town": {"name": town}, "size": size[0]}
        return row(f"{size} tea for {who} in {town}", answer)

    rows, chance = [order("ann", "rome", "Small"), order("bo", "oslo", "Large")], random.Random(0)
    swapped = {exchange(CopiedValues(rows).swap(rows[0], chance)) for _ in range(100)}
    assert swapped == {
        exchange(order(who, town, "Small")) for who in ("ann", "bo") for town in ("rome", "oslo")
    }


def test_swapped_rows_get_their_steps_at_half_the_rate():
    needs = steps_needed("json", trips(63))
    assert needs["most_epochs"] == 12 and steps_needed("json", trips(500))["most_epochs"] == 4
    assert choose_rate("json", 200, 1, needs)[0] == choose_rate("json", 200, 1)[0] / 2
