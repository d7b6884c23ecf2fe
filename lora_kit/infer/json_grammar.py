"""The grammar of JSON answers like the training rows', in llguidance's Lark syntax.

llguidance also reads JSON Schema, but then fixes the order of keys, which rows often vary.
"""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import TypedDict

from ..io.answer_kinds import JSON_STRING, json_leaves, parse_json

MIN_SHAPE = 10  # A place with fewer values than this has not shown its keys or its types.
MIN_ALWAYS = 30  # What held in this many rows, with no exception, is taken to hold always.
MAX_UNIQUE_KEYS = 64  # llguidance has this many bits to note the keys that were written.
WORD = r"(?s)[A-Za-z]+|[0-9]+|."  # Other scripts go by character, as many have no spaces.
# The model has learned how its answers split into tokens, so llguidance must not force a split of its own.
COMMON_RULES = rf"""
%llguidance {{"no_forcing": true}}
any: any_object | any_list | STRING | NUMBER | BOOLEAN | "null"
any_object: OPEN_OBJECT (STRING COLON any (COMMA STRING COLON any)*)? CLOSE_OBJECT
any_list: OPEN_LIST (any (COMMA any)*)? CLOSE_LIST
OPEN_OBJECT: "{{" SPACE?
CLOSE_OBJECT: SPACE? "}}"
OPEN_LIST: "[" SPACE?
CLOSE_LIST: SPACE? "]"
COMMA: SPACE? "," SPACE?
COLON: SPACE? ":" SPACE?
STRING: /{JSON_STRING}/
NUMBER: /-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?/
BOOLEAN: "true" | "false"
EMPTY: "\"\""
"""

Seen = Sequence[tuple[object, str]]  # The values at one place in the answers, each with its row's input.


def literal(text: str) -> str:
    """A Lark string that matches just this text."""
    return json.dumps(text)


def spellings(chunks: Sequence[str]) -> list[list[str]]:
    """As they stand inside a JSON string: with other scripts as they are, and as escapes if that differs."""
    plain, escaped = (
        [json.dumps(each, ensure_ascii=mode)[1:-1] for each in chunks] for mode in (False, True)
    )
    return [plain] if plain == escaped else [plain, escaped]


def strings_in(seen: Seen) -> list[tuple[str, str]]:
    return [(value, text) for value, text in seen if isinstance(value, str) and value]


def is_whole_words(value: str, text: str) -> bool:
    def is_edge(at: int) -> bool:
        return at in (0, len(text)) or not re.fullmatch(WORD, text[at - 1 : at + 1])

    start = text.find(value)
    while start >= 0 and not (is_edge(start) and is_edge(start + len(value))):
        start = text.find(value, start + 1)
    return start >= 0 and value == value.strip()


def copy_rule(strings: Sequence[tuple[str, str]]) -> str:
    """The strictest terminal that all these values fit."""
    if len({text for _, text in strings}) < MIN_ALWAYS or any(value not in text for value, text in strings):
        return "STRING"
    return "WORDS" if all(is_whole_words(*each) for each in strings) else "CHARACTERS"


def scalar_rule(value: object) -> str:
    """For a value that is no list or object. A string with text has none, as its rule depends on the input."""
    if isinstance(value, str):
        return "" if value else "EMPTY"
    return '"null"' if value is None else "BOOLEAN" if isinstance(value, bool) else "NUMBER"


def copy_terminal(name: str, chunks: Sequence[str], edges: str) -> str:
    """A JSON string that is a run of the chunks, and matches `edges`."""
    if not "".join(chunks).strip(" "):  # With nothing to copy, the answer could never end.
        return f"{name}: EMPTY"
    runs = " | ".join(f"%regex {json.dumps({'substring_chunks': each})}" for each in spellings(chunks))
    return rf'{name}: "\"" (({runs}) & /{edges}/) "\""'


class Grammar(TypedDict):
    rules: list[str]  # They name the keys, and no value.
    copies: list[str]  # The terminals that depend on the input.


def grammar_for_input(grammar: Grammar, text: str) -> str:
    rules = [COMMON_RULES, *grammar["rules"]]
    if "WORDS" in grammar["copies"]:
        rules.append(copy_terminal("WORDS", re.findall(WORD, text), "[^ ](.*[^ ])?"))
    if "CHARACTERS" in grammar["copies"]:
        rules.append(copy_terminal("CHARACTERS", text, ".+"))
    return "\n".join(rules)


class GrammarLearner:
    """Learns `grammar` from answers that parse, and their inputs."""

    def __init__(self, answers: Sequence[str], inputs: Sequence[str]) -> None:
        seen = list(zip(map(parse_json, answers), inputs, strict=True))
        values = [(leaf, text) for value, text in seen for leaf in json_leaves(value)]
        # Where every string of every answer is copied, that is evidence for the rare fields too.
        self.usual_string = copy_rule(strings_in(values))
        self.scalars = {scalar_rule(value) or self.usual_string for value, _ in values}
        self.rules: list[str] = []
        self.copies: set[str] = set()
        root = self.value_rule(seen)
        fenced = sorted({answer.startswith("```") for answer in answers})
        forms = [f'/```(json)?/ SPACE? {root} SPACE? "```"' if fence else root for fence in fenced]
        gaps = (gap for answer in answers for gap in re.findall(r"\s+", re.sub(JSON_STRING, "0", answer)))
        self.rules += [
            f"start: SPACE? ({' | '.join(forms)}) SPACE?",
            # Unbounded, a model that is refused a token may write spaces until it is cut off.
            rf"SPACE: /[ \t\r\n]{{1,{2 * max(map(len, gaps), default=1)}}}/",
        ]
        self.grammar = Grammar(rules=self.rules, copies=sorted(self.copies))

    def value_rule(self, seen: Seen) -> str:
        if not seen:
            return "any"
        objects = [(value, text) for value, text in seen if isinstance(value, dict)]
        lists = [(value, text) for value, text in seen if isinstance(value, list)]
        forms = {scalar_rule(value) for value, _ in seen if not isinstance(value, dict | list)}
        # A field may be blank in the way that any other is, and a rare one may have any type that they have.
        forms |= self.scalars if len(seen) < MIN_SHAPE else self.scalars & {'"null"', "EMPTY"}
        if strings := strings_in(seen):
            forms.add(self.usual_string if (own := copy_rule(strings)) == "STRING" else own)
        if objects:
            forms.add(self.object_rule(objects) if len(objects) >= MIN_SHAPE else "any_object")
        if lists:
            item = self.value_rule([(item, text) for items, text in lists for item in items])
            forms.add(f"OPEN_LIST ({item} (COMMA {item})*)? CLOSE_LIST")
        self.copies |= forms & {"WORDS", "CHARACTERS"}
        self.rules.append(f"{(name := f'value_{len(self.rules)}')}: {' | '.join(sorted(forms - {''}))}")
        return name

    def object_rule(self, objects: Sequence[tuple[dict[str, object], str]]) -> str:
        fields = defaultdict[str, list[tuple[object, str]]](list)
        for members, text in objects:
            for key, value in members.items():
                fields[key].append((value, text))
        # The keys that occur once estimate how often a new answer would need a new one.
        if sum(len(seen) == 1 for seen in fields.values()) > max(1, 0.01 * len(objects)) or not fields:
            member = f"STRING COLON {self.value_rule([each for seen in fields.values() for each in seen])}"
            return f"OPEN_OBJECT ({member} (COMMA {member})*)? CLOSE_OBJECT"
        keys = sorted(fields, key=lambda key: -len(fields[key]))
        values = [self.value_rule(fields[key]) for key in keys]
        required = sum(len(fields[key]) == len(objects) >= MIN_ALWAYS for key in keys[:MAX_UNIQUE_KEYS])
        # The rules' parameter has a bit for each key that was written. The required keys come first.
        name, choices = f"members_{len(self.rules)}", []
        for at, (key, value) in enumerate(zip(keys, values, strict=True)):
            quoted = " | ".join(literal(f'"{spelling}"') for [spelling] in spellings([key]))
            self.rules.append(f"{name}_{at}: ({quoted}) COLON {value}")
            bit = f"set_bit({at}) %if bit_clear({at})" if at < MAX_UNIQUE_KEYS else "_"
            choices.append(f"{name}_{at} {name}_more::{bit}")
        complete = f" %if is_ones([0:{required}])" if required else ""
        unused = f" %if not(is_ones([0:{len(keys)}]))" if len(keys) <= MAX_UNIQUE_KEYS else ""
        self.rules += [
            f"{name}::_: {' | '.join(choices)}",
            f"{name}_more::_: COMMA {name}::_{unused} | CLOSE_OBJECT{complete}",
        ]
        return f"OPEN_OBJECT {name}::0x0" + ("" if required else " | OPEN_OBJECT CLOSE_OBJECT")
