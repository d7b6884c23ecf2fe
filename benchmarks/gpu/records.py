"""What gpu-report.json holds of each case."""

from typing import Literal, NotRequired, TypedDict

from .card import Memory


class Used(TypedDict):
    """What the trainer ended with. The notebook lowers the batch where the plan's does not fit."""

    dtype: str
    loss_scale: float | None  # None without a gradient scaler
    per_device_train_batch_size: int
    gradient_accumulation_steps: int
    activation_checkpointing: bool
    attention_kernels: list[str]


class Estimate(TypedDict):
    allocated_gib: float
    peak_gib: float
    minutes: list[float]


class NotebookReport(TypedDict):
    """The part of the notebook's own report.json that is read here."""

    after: dict[str, float | None]
    steps: int
    finished: bool
    resumed_from_step: int | None
    train_seconds: float
    tokens_per_second: float


class Seen(TypedDict, total=False):
    """Of one run of a notebook."""

    last_cell: str
    cells: dict[str, dict[str, float]]  # seconds, and the memory's peaks so far
    measured: Memory | None  # by the time of the notebook's report, so without the exports
    used: Used
    hub_kernels: list[str]
    speedups: str | None  # what their check printed
    computed_positions: int  # in one epoch, with the padding
    report: NotebookReport
    why: str
    details: str


class Speed(TypedDict):
    steps: float
    seconds: float
    tokens_per_second: float
    padding: float
    loss: float


class Comparison(TypedDict):
    planned: dict[str, object]
    runs: dict[str, Speed]
    out_of_memory: list[str]
    speed_ratio: NotRequired[float]
    loss_ratio: NotRequired[float]


class Result(Seen, total=False):
    status: Literal["passed", "failed", "refused", "skipped", "out of time", "not reached"]
    seconds: float
    model: str
    weights: Literal["real", "random", "tiny"]
    as_t4: bool
    planned: dict[str, object]
    estimated: Estimate
    figures: dict[str, float]  # what only this case measures
    speed: Comparison
