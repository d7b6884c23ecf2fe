"""Writing what was built."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import IO

from ..plan.inputs import refuse_overwriting
from ..plan.plan import Plan


def save_build(plan: Plan, path: str | Path, content: bytes, with_data: bool = True) -> list[Path]:
    """Write a file and any data file that goes beside it, neither ever by half. Returns them, the file first.

    Raises RecipeError, and writes nothing, if that would overwrite what the plan was made from.
    """
    selection = plan.data.selection
    writers: dict[Path, Callable[[IO[bytes]], object]] = {Path(path): lambda file: file.write(content)}
    if with_data and selection.second_file and selection.packed:
        writers[Path(path).with_name(selection.second_file)] = selection.packed.write_to
    refuse_overwriting(plan, list(writers))
    for target, write in reversed(writers.items()):
        partial = target.with_name(f".{os.getpid()}.partial")
        try:
            with partial.open("wb") as file:
                write(file)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    return list(writers)
