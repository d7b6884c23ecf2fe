"""The dialects that are read: one for each file in the folder dialects."""

from importlib import import_module
from pkgutil import iter_modules

from . import dialects
from .dialect import Dialect


def _list_dialects() -> dict[str, Dialect]:
    """By name, in the order in which they are tried."""
    files = [file.name for file in iter_modules(dialects.__path__)]
    found = {name.upper(): vars(import_module(f"{dialects.__name__}.{name}"))[name.upper()] for name in files}
    return dict(sorted(found.items(), key=lambda item: (item[1].order, item[0])))


DIALECTS = _list_dialects()
