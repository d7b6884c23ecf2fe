"""A program written against the first release finds every name, and may call it as it did."""

import inspect
from collections import defaultdict
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest

RELEASED = defaultdict(list)
for line in (Path(__file__).parent / "version_1/surface.txt").read_text().splitlines()[1:]:
    if line.startswith(" "):
        RELEASED[module].append(line.strip())  # noqa: F821
    else:
        module = line


def assert_takes(function, parameters, is_method):
    signature = inspect.signature(function)
    if is_method and next(iter(signature.parameters), "") == "self":
        signature = signature.replace(parameters=list(signature.parameters.values())[1:])
    words = [word for word in parameters.split(", ") if word]
    positional = words[: next((at for at, word in enumerate(words) if word.startswith("*")), len(words))]
    named = [word for word in words if not word.startswith("*")]
    signature.bind(**{word: None for word in named if not word.endswith("=")})
    signature.bind(**{word.rstrip("="): None for word in named})
    assert list(signature.parameters)[: len(positional)] == [word.rstrip("=") for word in positional]


@pytest.mark.parametrize("module", list(RELEASED))
def test_released_names_take_their_arguments(module):
    loaded, broken = import_module(module), {}
    for entry in RELEASED[module]:
        name, called, parameters = entry.removesuffix(")").partition("(")
        try:
            found = reduce(getattr, name.split("."), loaded)
            if called:
                assert_takes(found, parameters, "." in name)
        except (AttributeError, TypeError, AssertionError) as error:
            broken[entry] = str(error)[:200]
    assert broken == {}


def test_a_moved_module_is_the_same_module():
    from notebook_builder.helpers.export import merging

    assert merging is import_module("notebook_builder.helpers.export.merging")
