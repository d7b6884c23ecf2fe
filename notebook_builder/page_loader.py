"""Imports the page, from the top of a checkout or from inside the installed package."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from .layout import TEMPLATES


def import_page(name: str = "page") -> ModuleType:
    # The checkout that is running comes first: an editable install may map the other name to another one.
    found = find_spec("components")
    in_checkout = found and found.origin == str(TEMPLATES.with_name("components") / "__init__.py")
    return import_module(f"components.{name}" if in_checkout else f"notebook_builder.components.{name}")
