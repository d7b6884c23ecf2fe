"""Writing what was built."""

import os
from pathlib import Path

from ..plan.inputs import refuse_overwriting
from ..plan.plan import Plan


def save_build(plan: Plan, path: str | Path, content: bytes, beside: dict[str, bytes]) -> list[Path]:
    """Raises RecipeError, and writes nothing, if that would overwrite what the plan was made from."""
    refuse_overwriting(plan, [Path(path), *map(Path(path).with_name, beside)])
    return save_together(path, content, beside)


def save_together(path: str | Path, content: bytes, beside: dict[str, bytes]) -> list[Path]:
    """Write a file and those that go beside it, none of them ever by half. Returns them, the file first."""
    contents = {Path(path).with_name(name): other for name, other in beside.items()}
    contents[Path(path)] = content
    for target, written in contents.items():
        partial = target.with_name(f".{os.getpid()}.partial")
        try:
            partial.write_bytes(written)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    return list(contents)[::-1]
