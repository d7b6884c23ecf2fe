"""Where `templates` and `components` are: at the top of a checkout, or inside the installed package."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

PACKAGE = Path(__file__).parent
_INSTALLED = (PACKAGE / "templates").is_dir()
TEMPLATES = (PACKAGE if _INSTALLED else PACKAGE.parent) / "templates"


def import_page() -> ModuleType:
    # An editable install maps the checkout's folder to the same name as the wheel.
    try:
        return import_module("notebook_builder.components.page")
    except ModuleNotFoundError as error:
        if error.name != "notebook_builder.components":
            raise
        return import_module("components.page")
