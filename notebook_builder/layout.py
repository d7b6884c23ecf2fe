"""Where `templates` is: at the top of a checkout, or inside the installed package."""

from pathlib import Path

PACKAGE = Path(__file__).parent
_INSTALLED = (PACKAGE / "templates").is_dir()
TEMPLATES = (PACKAGE if _INSTALLED else PACKAGE.parent) / "templates"
