"""Keeping a questions.csv, with its edits, for each set of passages and settings."""

import hashlib
from pathlib import Path


def switch_questions(folder: Path, key: str) -> Path:
    """questions.csv is for the passages and settings of `key`. That for others waits beside it, with its edits."""
    path, note = folder / "questions.csv", folder / ".questions"
    folder.mkdir(parents=True, exist_ok=True)
    earlier_key = note.read_text(encoding="ascii") if note.exists() else ""
    if earlier_key != key and path.exists():
        kept = path.with_stem(f"questions-{earlier_key}")
        if not earlier_key or kept.exists():
            kept = path.with_stem(f"questions-{hashlib.sha256(path.read_bytes()).hexdigest()[:8]}")
        path.replace(kept)
        print(f"The pairs for the earlier settings are now in {kept.name}.")
    note.write_text(key, encoding="ascii")
    if not path.exists() and (waiting := path.with_stem(f"questions-{key}")).exists():
        waiting.replace(path)
    return path
