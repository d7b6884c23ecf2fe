"""A run's folder: whose run it holds, and which of its checkpoints are whole."""

import hashlib
import inspect
import json
import os
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

SEAL = "progress.json"  # Written last into a checkpoint, with a checksum of each other file.
# Changing one of these does not change the model that comes out.
BYSTANDERS = (
    "logging_steps",
    "logging_strategy",
    "log_level",
    "save_strategy",
    "save_steps",
    "report_to",
    "run_name",
    "project",
    "ddp_timeout",
)


def identify_run(*settings: Any) -> str:
    """A fingerprint of everything that decides the result."""
    digest = hashlib.sha256()
    for setting in settings:
        if isinstance(setting, dict):
            setting = {name: value for name, value in setting.items() if name not in BYSTANDERS}
        for part in setting if isinstance(setting, list) else [setting]:
            digest.update(json.dumps(part, sort_keys=True, default=str).encode() + b"\n")
        digest.update(b"\n")
    return digest.hexdigest()[:12]


def describe_code(function: Any, seen: set[str] | None = None) -> list[str]:
    """The source of a function of this notebook, with the functions and constants that it uses."""
    seen, described = seen or {function.__name__}, [inspect.getsource(function)]
    for name in sorted(_names_in(function.__code__) & function.__globals__.keys() - seen):
        value = function.__globals__[name]
        seen.add(name)
        if inspect.isfunction(value) and value.__globals__ is function.__globals__:
            described += describe_code(value, seen)
        elif isinstance(value, str | int | float | tuple | re.Pattern) or (
            name.isupper() and isinstance(value, list | dict)
        ):
            described.append(re.sub(r" at 0x\w+", "", repr(value)))
    return described


def _names_in(code: Any) -> set[str]:
    inner = [_names_in(constant) for constant in code.co_consts if inspect.iscode(constant)]
    return set(code.co_names).union(*inner)


def check_output_folder(folder: Path, model_id: str) -> None:
    """A run moves what an earlier one left, so the folder must hold neither the model nor files like those."""
    if Path(model_id).is_dir() and Path(model_id).resolve().is_relative_to(folder.resolve()):
        raise RuntimeError(
            f"The model is inside {folder}, which this run rearranges. Set another OUTPUT_DIR."
        )
    if not (folder / "run.json").exists() and (taken := _parts_of_run(folder)):
        raise RuntimeError(
            f"{taken[0]} is not from this notebook, and is in the way. Set another OUTPUT_DIR."
        )


def _parts_of_run(folder: Path) -> list[Path]:
    # run.json moves last, so that a move cut short is finished the next time.
    names = "checkpoint-[0-9]* adapter adapter.zip merged ollama completions profile"
    names += " README.md report.json samples.json run.json"
    return [path for name in names.split() for path in folder.glob(name)]


class Run:
    """Opens the folder for the run with this identity. Another run found there is moved aside, never lost."""

    def __init__(self, folder: Path, identity: str) -> None:
        self.folder, self.identity = folder, identity
        self.adapter = folder / "adapter"
        folder.mkdir(parents=True, exist_ok=True)
        found = _read_json(folder / "run.json").get("identity")
        if found != identity:
            if _parts_of_run(folder):
                kept = folder / "earlier" / (found or "unknown")
                while kept.exists() and _parts_of_run(kept):
                    kept = kept.with_name(kept.name + "+")
                self._move(folder, kept)
                print(
                    f"The settings or the data changed, so this is a new run. The earlier one is in {kept}."
                )
            if (again := folder / "earlier" / identity).is_dir():
                self._move(again, folder)
                print("These settings and data were run before. Taking that run up again.")
        if not (folder / "run.json").exists():
            _write_json(folder / "run.json", {"identity": identity})

    @staticmethod
    def _move(source: Path, target: Path) -> None:
        target.mkdir(parents=True, exist_ok=True)
        for path in _parts_of_run(source):
            path.rename(target / path.name)

    def baseline(self, measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """The measures before training, taken once. Sample rows stay in a file that is never uploaded."""
        state = _read_json(self.folder / "run.json")
        if "before" not in state:
            state["before"] = measure()
            if os.environ.get("RANK", "0") != "0":  # Of several processes, the first writes.
                return state["before"]
            _write_json(self.folder / "samples.json", {"samples": state["before"].pop("samples")})
            _write_json(self.folder / "run.json", state)
        return {"samples": [], **state["before"], **_read_json(self.folder / "samples.json")}

    def worth_uploading(self) -> list[Path]:
        """What belongs on the Hub beside a checkpoint. None of it holds rows."""
        patterns = ("run.json", "earlier/*/run.json", "earlier/*/checkpoint-*")
        return [path.resolve() for pattern in patterns for path in self.folder.glob(pattern)]

    def checkpoints(self) -> list[Path]:
        """Newest first."""
        found = [path for path in self.folder.glob("checkpoint-*") if path.name.partition("-")[2].isdigit()]
        return sorted(found, key=lambda path: -int(path.name.partition("-")[2]))

    def seal(self, folder: Path, progress: dict[str, Any]) -> None:
        files = [path for path in folder.iterdir() if path.is_file() and path.name not in (SEAL, "README.md")]
        checksums = {path.name: _checksum(path) for path in files}
        _write_json(folder / SEAL, {"identity": self.identity, "checksums": checksums, "progress": progress})

    def progress_in(self, folder: Path) -> dict[str, Any] | None:
        """What was sealed into a checkpoint or the adapter. None unless it is whole and of this run."""
        seal = _read_json(folder / SEAL)
        whole = seal.get("identity") == self.identity and all(
            (folder / name).is_file() and _checksum(folder / name) == checksum
            for name, checksum in seal["checksums"].items()
        )
        return seal["progress"] if whole else None

    def newest_whole(self) -> tuple[Path | None, dict[str, Any] | None]:
        if (progress := self.progress_in(self.adapter)) and progress["finished"]:
            return self.adapter, progress
        for checkpoint in self.checkpoints():
            if progress := self.progress_in(checkpoint):
                return checkpoint, progress
            print(f"Passed over {checkpoint.name}: it was not written to its end.")
            self.discard(checkpoint)
        return None, None

    @staticmethod
    def discard(checkpoint: Path) -> None:
        for path in sorted(checkpoint.rglob("*"), reverse=True):
            if path.is_dir():
                path.rmdir()
            else:
                path.write_bytes(
                    b""
                )  # Drive keeps deleted files in its trash, where they count against the quota.
                path.unlink()
        checkpoint.rmdir()


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb+") as file:
        while block := file.read(2**24):
            checksum = zlib.crc32(block, checksum)
        os.fsync(file.fileno())
    return checksum


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (FileNotFoundError, ValueError):  # Any other error may pass, and must not cost a checkpoint.
        return {}


def _write_json(path: Path, content: dict[str, Any]) -> None:
    partial = path.with_suffix(".partial")
    with partial.open("w", encoding="utf-8") as file:
        json.dump(content, file, indent=1)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
