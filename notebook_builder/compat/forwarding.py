"""Lets an adapter module answer for the released names that need no adapting."""

from collections.abc import Callable
from types import ModuleType


def names_from(*modules: ModuleType) -> Callable[[str], object]:
    """A module's `__getattr__`, which looks in each of these in turn."""

    def look_up(name: str) -> object:
        for module in modules:
            if name in vars(module) and not name.startswith("__"):
                return vars(module)[name]
        raise AttributeError(f"the first release's module has no attribute {name!r}")

    return look_up
