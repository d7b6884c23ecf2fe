"""Processes that run jobs under limits of time and memory, so that no input can stop the page."""

import asyncio
import contextlib
import itertools
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from ctypes import c_longlong
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

import psutil

from notebook_builder.recipe import Problem, RecipeError

WORKER_BYTES = 4 * 2**30
ALL_WORKERS_BYTES = 10 * 2**30
MAX_WORKERS = 64
MAX_JOBS = 200  # In one worker at a time. So many, since a job that waits for the Hub must hold up no other.
IDLE_SECONDS = 1800
OUT_OF_MEMORY = Problem(
    "error",
    "",
    "This needs more memory than the page allows. Use a part of the file, or another model; "
    "the command line has no such limit.",
    code="out_of_memory",
)
CRASHED = Problem("error", "", "The page failed on this recipe. Undo the last change.", code="internal_error")
DROPPED = Problem("error", "", "The page had to drop this work. Try again.", code="job_dropped")
TOO_SLOW = (
    "Try again; if it stays, use a part of the file, or another model: its chat template can be at fault."
)

Result = TypeVar("Result")

if sys.platform == "win32":
    _context = multiprocessing.get_context("spawn")
else:
    _context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload([f"{__package__}.preload"])
_rows_read: c_longlong | None = None  # In a worker: the counter that the page reads.


def report_progress(rows: int) -> None:
    if _rows_read is not None:
        _rows_read.value = rows


def _work(connection: Connection, rows_read: c_longlong, folder: Path, yielding: bool) -> None:
    global _rows_read
    _rows_read = rows_read
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.chdir(folder)
    if sys.platform == "linux":  # Elsewhere only Workers.sweep holds the limit.
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (WORKER_BYTES, WORKER_BYTES))
        os.nice(5 * yielding)
    sending = threading.Lock()

    def run(number: int, job: Callable[..., object], arguments: tuple[object, ...]) -> None:
        result, problems = None, None
        try:
            result = job(*arguments)
        except RecipeError as error:
            problems = error.problems
        except MemoryError:
            problems = (OUT_OF_MEMORY,)
        except BaseException:  # The tokenizers library panics with one that is no Exception.
            traceback.print_exc()
            problems = (CRASHED,)
        with sending:
            connection.send((number, result, problems))

    threads = ThreadPoolExecutor(MAX_JOBS)
    with contextlib.suppress(EOFError, OSError):
        while True:
            threads.submit(run, *connection.recv())
    os._exit(0)


class Worker:
    """One process. It keeps its caches between jobs, so a file is parsed once."""

    def __init__(self, folder: Path, shared: bool = False) -> None:
        self.shared, self.alive, self.last_used = shared, True, time.monotonic()
        self.waiting: dict[int, Future[Any]] = {}
        self.rows_read = _context.RawValue(c_longlong, 0)
        self._numbers = itertools.count()
        self._connection, far_end = _context.Pipe()
        arguments = (far_end, self.rows_read, folder, not shared)
        self._process = _context.Process(target=_work, args=arguments, daemon=True)
        self._process.start()
        far_end.close()
        self._cause = OUT_OF_MEMORY  # What a process that ends by itself has most likely run into.
        self._sender = ThreadPoolExecutor(1)  # A stuck process stops reading, and must not block the server.
        threading.Thread(target=self._listen, daemon=True).start()

    def submit(self, job: Callable[..., Result], *arguments: object) -> Future[Result]:
        number, future = next(self._numbers), Future[Result]()
        future.set_running_or_notify_cancel()
        self.waiting[number], self.last_used = future, time.monotonic()
        try:
            self._sender.submit(self._connection.send, (number, job, arguments))
        except RuntimeError:
            raise RecipeError([self._cause]) from None
        return future

    async def run(
        self, seconds: float, job: Callable[..., Result], *arguments: object, advice: str = TOO_SLOW
    ) -> Result:
        try:
            return await asyncio.wait_for(asyncio.wrap_future(self.submit(job, *arguments)), seconds)
        except TimeoutError:
            if self.shared:  # It runs nothing of a stranger's, so the recipe is not at fault.
                message = "The page or the Hub is very slow. Try again in a minute."
                raise RecipeError.about("", message, code="server_slow") from None
            message = f"This was stopped after {seconds:.0f} seconds. {advice}"
            cause = Problem("error", "", message, code="timed_out")
            self.stop(cause)
            raise RecipeError([cause]) from None

    def _listen(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                number, result, problems = self._connection.recv()
                if problems:
                    self.waiting.pop(number).set_exception(RecipeError(problems))
                else:
                    self.waiting.pop(number).set_result(result)
        self.alive = False
        self._sender.shutdown()
        self._connection.close()
        while self.waiting:
            self.waiting.popitem()[1].set_exception(RecipeError([self._cause]))

    def resident_bytes(self) -> int:
        try:
            return psutil.Process(self._process.pid).memory_info().rss
        except psutil.Error:
            return 0

    def stop(self, cause: Problem = DROPPED) -> None:
        self._cause, self.alive = cause, False
        self._process.kill()


class Workers:
    """A few shared workers for the catalog's recipes, and one for each visitor who brings something else."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self.common = [Worker(folder, shared=True) for _ in range(min(2, os.cpu_count() or 1))]
        self.own: dict[str, Worker] = {}

    def shared(self) -> Worker:
        self.common = [
            worker if worker.alive else Worker(self._folder, shared=True) for worker in self.common
        ]
        return min(self.common, key=lambda worker: len(worker.waiting))

    def of(self, visitor: str) -> Worker:
        with self._lock:
            if not (visitor in self.own and self.own[visitor].alive):
                if len(self.own) >= MAX_WORKERS:
                    if not (idle := self._idle()):
                        message = "The page is very busy. Try again in a minute."
                        raise RecipeError.about("", message, code="server_busy")
                    self.own.pop(idle[0]).stop()
                self.own[visitor] = Worker(self._folder)
            self.own[visitor].last_used = time.monotonic()
            return self.own[visitor]

    def _idle(self) -> list[str]:
        """Longest unused first."""
        idle = (visitor for visitor, worker in self.own.items() if not worker.waiting)
        return sorted(idle, key=lambda visitor: self.own[visitor].last_used)

    def sweep(self) -> None:
        for worker in self.common:  # Full of tokenizers, it is replaced before it reaches its limit.
            if not worker.waiting and worker.resident_bytes() > WORKER_BYTES / 2:
                worker.stop()
        with self._lock:
            sizes = {visitor: worker.resident_bytes() for visitor, worker in self.own.items()}
            for visitor in self._idle():
                unused = time.monotonic() - self.own[visitor].last_used > IDLE_SECONDS
                if unused or not self.own[visitor].alive or sum(sizes.values()) > ALL_WORKERS_BYTES:
                    self.own.pop(visitor).stop()
                    del sizes[visitor]
            for visitor in sorted(sizes, key=sizes.__getitem__, reverse=True):
                if sizes[visitor] > WORKER_BYTES or sum(sizes.values()) > ALL_WORKERS_BYTES:
                    self.own.pop(visitor).stop(OUT_OF_MEMORY)
                    del sizes[visitor]

    def close(self) -> None:
        for worker in (*self.common, *self.own.values()):
            worker.stop()
