"""Imports the page, from the top of a checkout or from inside the installed package."""

from importlib import import_module
from types import ModuleType


def import_page() -> ModuleType:
    # An editable install maps the checkout's folder to the same name as the wheel.
    try:
        return import_module("notebook_builder.components.page")
    except ModuleNotFoundError as error:
        if error.name != "notebook_builder.components":
            raise
        return import_module("components.page")
