"""The hardware that a run can be planned for."""

import json
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Gpu:
    name: str
    capacity_gib: float  # what PyTorch can use; for the CPU a nominal figure that no run is held to
    compute_capability: float  # 0 for the CPU
    colab_type: str | None
    half_tflops: float  # the maker's peak figures, for the estimate of time
    single_tflops: float
    known: bool = True  # False for a card given only by its size

    @property
    def bf16(self) -> bool:
        return self.compute_capability >= 8

    @property
    def is_cpu(self) -> bool:
        return self.name == "cpu"

    def holds(self, gib: float, margin: float = 1) -> bool:
        """A CPU's memory is unknown, so it is taken to hold any run."""
        return self.is_cpu or gib <= margin * self.capacity_gib


@cache
def catalog_gpus() -> tuple[Gpu, ...]:
    rows = json.loads(Path(__file__).with_name("gpus.json").read_text(encoding="utf-8"))
    return tuple(Gpu(**row) for row in rows)


def look_up_gpu(gpu: str | float) -> Gpu:
    """A card by name, or by its size in GiB. One given by size is taken to be otherwise like an L4."""
    by_name = {card.name: card for card in catalog_gpus()}
    if isinstance(gpu, str):
        return by_name[gpu]
    return replace(by_name["L4"], name=f"{gpu:g} GiB GPU", capacity_gib=gpu, colab_type=None, known=False)
