"""The released `helpers.runs`. Identities and seals keep their form, so that a run left half done goes on."""

import hashlib
import json
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import cast

from ..helpers.export.hub_storage import worth_uploading
from ..helpers.training import runs
from ..helpers.training.files import write_json
from ..helpers.training.output_folder import check_output_folder, files_of_run
from ..helpers.training.runs import SEAL, Progress, delete_from_drive, read_mark
from .measures import Measures

__all__ = ["BYSTANDERS", "SEAL", "Run", "check_output_folder", "describe_code", "identify_run"]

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


def identify_run(*settings: object) -> str:
    digest = hashlib.sha256()
    for setting in settings:
        if isinstance(setting, dict):
            setting = {name: value for name, value in setting.items() if name not in BYSTANDERS}
        for part in setting if isinstance(setting, list) else [setting]:
            digest.update(json.dumps(part, sort_keys=True, default=str).encode() + b"\n")
        digest.update(b"\n")
    return digest.hexdigest()[:12]


def describe_code(function: FunctionType, seen: set[str] | None = None) -> list[str]:
    from ..helpers.training import identity  # It needs torch, and the rest of this module does not.

    return identity.describe_code(function, seen)


class RunWithReleasedSeals(runs.Run):
    """Today's Run, for the callbacks, with the first release's checksums."""

    def __init__(self, folder: Path, identity: str) -> None:
        super().__init__(folder)
        self.identity = identity

    def checksums(self, saved: Path) -> dict[str, str]:
        files = [path for path in saved.iterdir() if path.is_file() and path.name not in (SEAL, "README.md")]
        return cast(dict[str, str], {path.name: _crc(path) for path in files})  # They are only compared.


def _crc(path: Path) -> int:
    checksum = 0
    with path.open("rb+") as file:
        while block := file.read(2**24):
            checksum = zlib.crc32(block, checksum)
        os.fsync(file.fileno())
    return checksum


class Run:
    """Opens the folder for the run with this identity. Another run found there is moved aside, never lost."""

    def __init__(self, folder: Path, identity: str) -> None:
        self.folder, self.identity, self.adapter = folder, identity, folder / "adapter"
        self._run = RunWithReleasedSeals(folder, identity)
        folder.mkdir(parents=True, exist_ok=True)
        # Not runs.Run.open, which also reads every seal. Here that waits for newest_whole.
        if (found := read_mark(folder / "run.json").get("identity")) != identity:
            if files := files_of_run(folder):
                kept = self._run.put_aside(files, found)
                print(
                    f"The settings or the data changed, so this is a new run. The earlier one is in {kept}."
                )
            if files := files_of_run(folder / "earlier" / identity):
                for path in files:
                    path.rename(folder / path.name)
                print("These settings and data were run before. Taking that run up again.")
        if not (folder / "run.json").exists():
            write_json(folder / "run.json", {"identity": identity})

    def baseline(self, measure: Callable[[], Measures]) -> Measures:
        """The measures before training, taken once. Sample rows stay in a file that is never uploaded."""
        state = read_mark(self.folder / "run.json")
        if (before := cast(Measures | None, state.get("before"))) is None:
            before = measure()
            if os.environ.get("RANK", "0") != "0":  # Of several processes, the first writes.
                return before
            write_json(self.folder / "samples.json", {"samples": before.pop("samples")})
            write_json(self.folder / "run.json", {**state, "before": before})
        return {"samples": [], **before, **cast(Measures, read_mark(self.folder / "samples.json"))}

    def worth_uploading(self) -> list[Path]:
        return worth_uploading(self.folder)

    def checkpoints(self) -> list[Path]:
        """Newest first, whoever wrote them."""
        found = [path for path in self.folder.glob("checkpoint-*") if path.name.partition("-")[2].isdigit()]
        return sorted(found, key=lambda path: -int(path.name.partition("-")[2]))

    def seal(self, folder: Path, progress: Progress) -> None:
        self._run.progress = progress
        self._run.seal(folder)

    def progress_in(self, folder: Path) -> Progress | None:
        """What was sealed into a checkpoint or the adapter. None unless it is whole and of this run."""
        if not self._run.owns(folder):
            return None
        seal = read_mark(folder / SEAL)
        return seal["progress"] if seal["checksums"].items() <= self._run.checksums(folder).items() else None

    def newest_whole(self) -> tuple[Path | None, Progress | None]:
        if (progress := self.progress_in(self.adapter)) and progress["finished"]:
            return self.adapter, progress
        for checkpoint in self.checkpoints():
            if progress := self.progress_in(checkpoint):
                return checkpoint, progress
            if self._run.owns(checkpoint):
                print(f"Passed over {checkpoint.name}: it was not written to its end.")
                self.discard(checkpoint)
            else:  # It may be someone's only copy.
                kept = self._run.put_aside([checkpoint], None)
                print(f"Passed over {checkpoint.name}: this run has not sealed it. It is now in {kept}.")
        return None, None

    @staticmethod
    def discard(checkpoint: Path) -> None:
        delete_from_drive(checkpoint)
