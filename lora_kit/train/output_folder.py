"""The output folder: what a run keeps in it, and that one notebook at a time may use it."""

from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

CLAIM: list[BaseFileLock] = []  # A lock lasts only while something refers to it.
MEASURED = "measured.safetensors"  # The trained weights from before the last pass.
INDEX = "index.safetensors"  # The passages that a model searches, with their vectors.
REVIEW_FILES = ("review.csv", "review.xlsx", "model_labels.csv", "changes.csv")
IN_USE = "{} is in use by another notebook. End that one's runtime, or set another OUTPUT_DIR."


def files_of_run(folder: Path) -> list[Path]:
    """run.json comes last, so that a move that was cut short is finished the next time."""
    names = "checkpoint-[0-9]* adapter adapter.zip merged ollama completions profile README.md report.json"
    results = "samples.json rates.json predictions.csv answers.csv answers.xlsx .answers-*.jsonl results.zip run.json"
    patterns = (MEASURED, INDEX, *REVIEW_FILES, *names.split(), *results.split())
    found = [path for pattern in patterns for path in folder.glob(pattern)]
    return [path for path in found if path.is_file() or any(path.iterdir())]  # TRL makes one in advance.


def check_output_folder(folder: Path, model_id: str) -> None:
    """A run moves what an earlier one left, so the folder must hold neither the model nor files like those."""
    if file := next(filter(Path.is_file, [folder, *folder.parents]), None):
        raise RuntimeError(f"{file} is a file, and a folder is needed. Set another OUTPUT_DIR.")
    if Path(model_id).is_dir() and Path(model_id).resolve().is_relative_to(folder.resolve()):
        raise RuntimeError(f"The model is inside {folder}, which a run rearranges. Set another OUTPUT_DIR.")
    if not (folder / "run.json").exists() and (taken := files_of_run(folder)):
        raise RuntimeError(f"{taken[0]} is not from an earlier run. Set another OUTPUT_DIR.")


def claim_folder(folder: Path) -> None:
    """The folder is this process's until it claims another, or ends in any way."""
    CLAIM[:] = [FileLock(folder.resolve() / ".lock", thread_local=False, is_singleton=True)]
    try:
        CLAIM[0].acquire(blocking=False)
    except Timeout:
        raise RuntimeError(IN_USE.format(folder)) from None
