"""The user's own functions as text, so that an edit of one is noticed."""

import inspect
import re
from types import CodeType, FunctionType


def describe_code(function: FunctionType, seen: set[str] | None = None) -> list[str]:
    """The source of a function of this notebook, with the functions and constants that it uses."""
    seen, described = seen or {function.__name__}, [inspect.getsource(function)]
    for name in sorted(names_in_code(function.__code__) & function.__globals__.keys() - seen):
        value = function.__globals__[name]
        seen.add(name)
        if isinstance(value, FunctionType) and value.__globals__ is function.__globals__:
            described += describe_code(value, seen)
        elif isinstance(value, str | int | float | tuple | re.Pattern) or (
            name.isupper() and isinstance(value, list | dict)
        ):
            described.append(re.sub(r" at 0x\w+", "", repr(value)))
    return described


def names_in_code(code: CodeType) -> set[str]:
    inner = [names_in_code(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*inner)
