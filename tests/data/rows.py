"""Short ways to write and read rows in these tests."""

import json

from lora_kit import load_rows, split


def chat(*turns):
    """chat("user: Hi", "assistant: Hello")"""
    return [dict(zip(("role", "content"), turn.split(": ", 1), strict=True)) for turn in turns]


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def pairs(source):
    return [tuple(message["content"] for message in row["messages"]) for row in source.rows]


def said(source, level=None):
    return "\n".join(str(problem) for problem in source.problems if level in (None, problem.level))


def codes(found, level=None):
    """Of a source's or a report's problems."""
    return [problem.code for problem in found.problems if level in (None, problem.level)]


def as_split(rows, kind="auto", **options):
    return tuple(split(load_rows(rows, kind), **options))
