"""A run in its folder: whose run the folder holds, and which of its checkpoints are whole."""

import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import TypedDict

from ..evaluate.metric import Outcome
from .files import write_json
from .output_folder import MEASURED, files_of_run

SEAL = "progress.json"  # In a checkpoint and the adapter: whose they are, and a checksum of each other file.


class Check(TypedDict):
    step: int
    log_probs: list[float]  # Of each validation row's answer.


class Progress(TypedDict):
    steps: int
    epochs: float
    seconds: float
    tokens: int
    finished: bool
    skipped_steps: list[int]  # By the float16 scaler.
    history: list[dict[str, float]]
    checks: list[Check]
    held_steps: int  # Those that were added at a constant learning rate.
    ended_by: str  # Why no more were added: "plateau" or "budget". Empty without validation.
    learned_held_out: bool  # Whether the saved adapter has, unlike the measured one.


class Mark(TypedDict, total=False):
    identity: str
    checksums: dict[str, str]
    progress: Progress
    memory_limit: list[int]


def no_progress() -> Progress:
    return Progress(
        steps=0,
        epochs=0,
        seconds=0,
        tokens=0,
        finished=False,
        skipped_steps=[],
        history=[],
        checks=[],
        held_steps=0,
        ended_by="",
        learned_held_out=False,
    )


def read_manifest(path: Path) -> Mark:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (FileNotFoundError, NotADirectoryError, ValueError):  # Other errors may pass: keep the checkpoint.
        return {}


class Run:
    """The run in the output folder: how far it has come, and which of its checkpoints are whole."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.adapter, self.resumed_from, self.peak_bytes = folder, folder / "adapter", 0, 0
        self.progress = no_progress()
        self.chose_step = False  # Whether the held-out rows decided where training ended.
        self.began_with_held_out = False  # Whether it goes on from an adapter that has learned those rows.
        self.saved_outcome: Outcome | None = None  # Of the saved adapter, where it is not the measured one.
        self.folds: list[tuple[Outcome, Outcome]] = []  # Of a cross-validation: each before and after.
        self.settings: dict[str, dict[str, object]] = {}  # What the libraries were given, for the card.
        self.resume_point: Path | None = None  # The finished adapter, or else the newest whole checkpoint.

    def open(self, identity: str) -> None:
        """Take up the run of this identity. Another one in the folder is moved aside, never lost."""
        self.identity = identity
        for torn in self.folder.glob(".*.partial"):
            shutil.rmtree(torn)
        if (found := read_manifest(self.folder / "run.json").get("identity")) != identity:
            if files := files_of_run(self.folder):
                print(f"Something changed: this is a new run. The old is in {self.put_aside(files, found)}.")
            for path in files_of_run(self.folder / "earlier" / identity):
                path.rename(self.folder / path.name)
            write_json(self.folder / "run.json", {"identity": identity})
        self.find_resume_point()

    def find_resume_point(self) -> None:
        self.resume_point, self.progress = None, no_progress()
        for saved in filter(self.owns, [self.adapter, *self.checkpoints()]):
            seal = read_manifest(saved / SEAL)
            if not seal["checksums"].items() <= self.checksums(saved).items():
                print(f"Passed over {saved.name}: it was not written to its end.")
            elif seal["progress"].get("learned_held_out") and not (self.folder / MEASURED).exists():
                print(f"Passed over {saved.name}: without {MEASURED}, it cannot be measured.")
            elif seal["progress"]["finished"] or saved != self.adapter:
                self.resume_point, self.progress = saved, self.progress | seal["progress"]
                self.resumed_from = self.progress["steps"]
                return

    def put_aside(self, paths: list[Path], name: str | None) -> Path:
        place = self.folder / "earlier" / (name or "unknown")
        while any((place / path.name).exists() for path in paths):
            place = place.with_name(place.name + "+")
        place.mkdir(parents=True, exist_ok=True)
        for path in paths:
            path.rename(place / path.name)
        return place

    def owns(self, saved: Path) -> bool:
        return read_manifest(saved / SEAL).get("identity") == self.identity

    def checkpoints(self) -> list[Path]:
        """Those that this run wrote, newest first. Any others are left alone."""
        found = [path for path in self.folder.glob("checkpoint-*") if path.name.partition("-")[2].isdigit()]
        return sorted(filter(self.owns, found), key=lambda path: -int(path.name.partition("-")[2]))

    def checksums(self, saved: Path) -> dict[str, str]:
        checksums = {}
        for path in filter(Path.is_file, set(saved.iterdir()) - {saved / SEAL, saved / "README.md"}):
            with path.open("rb+") as file:
                checksums[path.name] = hashlib.file_digest(file, "sha1").hexdigest()
                os.fsync(file.fileno())
        return checksums

    def seal(self, saved: Path) -> None:
        seal = {"identity": self.identity, "checksums": self.checksums(saved), "progress": self.progress}
        write_json(saved / SEAL, seal)

    def end_curve(self, loss: float | None) -> None:
        """Add the finished model's held-out loss, which the trainer was spared measuring."""
        if loss is not None and self.progress["steps"] not in self.curve("eval_loss"):
            self.progress["history"].append({"step": self.progress["steps"], "eval_loss": loss})

    def curve(self, name: str) -> dict[int, float]:
        return {int(entry["step"]): entry[name] for entry in self.progress["history"] if name in entry}


def delete_from_drive(folder: Path) -> None:
    """Drive keeps deleted files in its trash, where they count against the quota unless they are empty."""
    for path in filter(Path.is_file, folder.rglob("*")):
        path.write_bytes(b"")
    shutil.rmtree(folder)
