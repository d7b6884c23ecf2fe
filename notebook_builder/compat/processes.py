"""The released `helpers.processes`, where making a Run opened its folder."""

from collections.abc import Callable
from typing import cast

from torch import distributed

from ..helpers.training.processes import WORKER, is_main, join_processes, launch, leave_processes, share_step
from ..helpers.training.runs import read_mark
from .runs import Run

__all__ = ["WORKER", "is_main", "join_processes", "launch", "leave_processes", "open_together", "share_step"]


def open_together(open_run: Callable[[], Run]) -> Run:
    """The first process opens the run's folder, which all of them must see."""
    if not distributed.is_initialized():
        return open_run()
    distributed.barrier()
    # Not Accelerate's gather_object: no trainer has set Accelerate up yet.
    shared = [open_run() if is_main() else None]
    distributed.broadcast_object_list(shared)
    run = cast(Run, shared[0])
    if read_mark(run.folder / "run.json").get("identity") != run.identity:
        raise RuntimeError(f"{run.folder} is not on a disk that all machines share. Set another OUTPUT_DIR.")
    return run
