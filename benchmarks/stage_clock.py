"""Splits a notebook's CPU time into stages. It is imported in the notebook's kernel, before the first cell."""

import builtins
import functools
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SECONDS = defaultdict[str, float](float)
STAGES = ["between cells"]  # The last is running, and the others wait for it.
LAST = [time.process_time()]


def book() -> None:
    now = time.process_time()
    SECONDS[STAGES[-1]] += now - LAST[0]
    LAST[0] = now


def switch(name: str) -> None:
    """Names the stage of the next cell."""
    book()
    STAGES[0] = name


@contextmanager
def stage(name: str) -> Iterator[None]:
    book()
    STAGES.append(name)
    try:
        yield
    finally:
        book()
        STAGES.pop()


def count_as(name: str, owner: object, function: str) -> None:
    """Calls of `owner.function` belong to that stage, whichever cell makes them."""
    plain: Callable[..., object] = getattr(owner, function)

    @functools.wraps(plain)
    def counted(*given: object, **named: object) -> object:
        if STAGES[-1] == name or threading.current_thread() is not threading.main_thread():
            return plain(*given, **named)
        with stage(name):
            return plain(*given, **named)

    setattr(owner, function, counted)


def count_imports() -> None:
    import importlib

    count_as("import", builtins, "__import__")
    count_as("import", importlib, "import_module")


def count_measuring(task: object) -> None:
    from transformers import Trainer

    for owner, function in ((task, "measure_before"), (task, "measure"), (Trainer, "evaluate")):
        count_as("measure", owner, function)
