"""Writing what was built."""

import os
from pathlib import Path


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
