"""Runs cases one after another, within a time limit, and saves the report after each."""

import signal
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from notebook_builder import RecipeError

from .card import Card
from .cases import CASES
from .models import Models
from .notebook_process import NotebookError
from .records import Result
from .report import Report, summarise
from .trial import Case, SkippedError, Trial


class OutOfTime(BaseException):
    """Not an Exception, which a library might catch."""


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """subprocess.run kills its child when this interrupts it."""
    if seconds is None:
        yield
        return

    def interrupt(*_: object) -> None:
        raise OutOfTime

    earlier = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


def attempt(work: Callable[[Result], None], seconds: float | None = None) -> Result:
    result: Result = {"status": "passed"}
    began = time.monotonic()
    try:
        with time_limit(seconds):
            work(result)
    except OutOfTime:
        result["status"], result["why"] = (
            "out of time",
            "The piece's time ended. Run the piece again with --only and this case.",
        )
    except SkippedError as error:
        result["status"], result["why"] = "skipped", str(error)
    except RecipeError as error:
        result["status"], result["why"] = "refused", str(error)
    except (NotebookError, AssertionError) as error:
        result["status"], result["why"] = "failed", str(error)
    except Exception as error:
        result["status"], result["why"] = "failed", f"{type(error).__name__}: {error}"
        result["details"] = traceback.format_exc()[-6000:]
    result["seconds"] = round(time.monotonic() - began, 1)
    return result


@dataclass(frozen=True)
class Runner:
    report: Report
    card: Card
    models: Models
    as_t4: bool
    rounds: int

    def run(self, names: list[str], seconds: float | None) -> None:
        began = time.monotonic()
        for name in names:
            left = None if seconds is None else began + seconds - time.monotonic()
            if left is not None and left <= 0:
                print(f"{name}: not reached", flush=True)
                continue
            print(f"Running {name} on {self.card['name']}.", flush=True)
            self.report.cases[name] = attempt(partial(self._run_case, CASES[name]), left)
            self.report.save()
            print(summarise(name, self.report.cases[name]), flush=True)

    def _run_case(self, case: Case, result: Result) -> None:
        if not case.dtype_on_t4 and 0 < self.card["compute_capability"] < 8:
            raise SkippedError("This needs a newer GPU.")
        result["as_t4"] = self.as_t4 and bool(case.dtype_on_t4)
        result["model"] = self.models.id_of(case.model)
        model, result["weights"] = self.models.find(result["model"])
        # Beside the models: /tmp may be small, or in memory.
        with tempfile.TemporaryDirectory(dir=self.models.folder) as folder:
            tiny = result["weights"] == "tiny"
            trial = Trial(case, Path(folder), model, self.card, result, result["as_t4"], tiny, self.rounds)
            try:
                case.steps(trial)
            except SkippedError:
                if not trial.faults:
                    raise
        if trial.faults:
            raise AssertionError(" ".join(trial.faults))
