"""gpu-report.json, to which several commands can add, and a case's line on the screen."""

import json
import platform
import time
from importlib import metadata
from pathlib import Path

from .card import Card
from .records import Result

LIBRARIES = (
    "torch",
    "transformers",
    "trl",
    "peft",
    "bitsandbytes",
    "datasets",
    "accelerate",
    "huggingface_hub",
)


class Report:
    def __init__(self, path: Path, card: Card) -> None:
        versions = {name: metadata.version(name) for name in LIBRARIES}
        self.path = path
        self.machine = {"gpu": card, "versions": {"python": platform.python_version(), **versions}}
        self.pieces: dict[str, dict[str, float]] = {}
        self.cases: dict[str, Result] = {}

    def take_up(self) -> None:
        """Keeps what the file holds. Raises ValueError if its figures do not belong beside this machine's."""
        if not self.path.exists():
            return
        try:
            earlier = json.loads(self.path.read_text("utf-8"))
            same = all(earlier[name] == value for name, value in self.machine.items())
            self.pieces, self.cases = earlier.get("pieces", {}), earlier["cases"]
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{self.path} is not a report of this check. Name another --output.") from None
        if not same:
            raise ValueError(f"{self.path} is of another GPU or other versions. Name another --output.")

    def save(self) -> None:
        content = {
            "date": time.strftime("%Y-%m-%d"),
            **self.machine,
            "pieces": self.pieces,
            "cases": self.cases,
        }
        self.path.write_text(json.dumps(content, indent=1, default=str) + "\n", "utf-8")


def summarise(name: str, result: Result) -> str:
    parts = [f"{name}: {result['status']} after {result.get('seconds', 0):.0f} s"]
    parts.append(result.get("why", "").partition("\n")[0])
    if memory := result.get("measured"):
        measured, estimated = memory["allocated_gib"], result["estimated"]["allocated_gib"]
        parts.append(f"{measured:.2f} GiB of tensors at most, against an estimate of {estimated:.2f}")
    parts += [f"{figure} {value:.3g}" for figure, value in result.get("figures", {}).items()]
    if "speed" in result and "speed_ratio" in result["speed"]:
        parts.append(f"{result['speed']['speed_ratio']:.2f} times the speed of the faster plain script")
    return "; ".join(filter(None, parts))
