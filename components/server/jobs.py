"""What workers do with a recipe: preview it, check it, or build it."""

import contextlib
import os
import threading
from bisect import bisect_left
from collections.abc import Callable, Collection, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import lru_cache

from notebook_builder.api import gather_facts, make_plan
from notebook_builder.catalog.hub_models import reading_folders
from notebook_builder.catalog.patience import waiting_at_most
from notebook_builder.data.records import Progress
from notebook_builder.plan.facts import Facts
from notebook_builder.plan.kaggle_size import within_kaggle_size
from notebook_builder.plan.plan import Plan
from notebook_builder.recipe import Problem, Recipe, RecipeError
from notebook_builder.recipe.file_options import FILE_OPTIONS
from notebook_builder.recipe.presets import SAMPLES
from notebook_builder.recipe.problems import raise_errors
from notebook_builder.render.bundle import Bundle, render_bundle
from notebook_builder.render.notebook import Notebook, render_notebook
from notebook_builder.render.script import Script, render_script
from notebook_builder.suggest.readings import Reading, readings_of

from ..advice import advise
from ..panels import data
from ..panels.choices import choices_panel
from ..panels.memory import memory_panel, memory_parts_panel, refusal_panel, verdict_panel
from ..panels.notebook import notebook_panel
from ..panels.problems import field_errors, problems_panel
from ..panels.reading import reading_panel
from ..panels.recipe import command_panel, file_name
from ..panels.steps import main_download, steps_panel
from ..showing import column_hints, source_views
from ..state.form_state import FormState
from .publishing import without_files
from .search import model_suggestions, source_suggestions
from .workers import report_progress

PATIENCE_SECONDS = 0.05
DOWNLOAD_SECONDS = 8  # After that the plan does without the tokenizer, which the notebook has anyway.
MAX_ANSWER = 20_000  # Characters of an answer to try the rewards on.
FORMATS: dict[str, tuple[str, Callable[[Plan], Notebook | Script | Bundle]]] = {
    "notebook": (".ipynb", render_notebook),
    "script": (".py", render_script),
    "bundle": (".zip", render_bundle),
}
DOWNLOADS = (*FORMATS, "main", "data")


@dataclass(frozen=True)
class Order:
    recipe: Recipe  # As the visitor sees it.
    located: Recipe  # With the server's paths in place of the files' names.
    reads_files: bool
    reads_folders: bool = False  # Only for the user of this very machine.
    state: FormState | None = None  # What the recipe was made from, when the page sent that.


class _HubFacts:
    """Once the Hub has answered, later edits use that answer while a slow Hub is asked again."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._asking: Future[Facts] | None = None
        self._last: Facts | None = None

    def get(self, recipe: Recipe) -> Facts:
        if not self._last:  # In the job's own thread, so that it waits behind no other look-up.
            self._last = _gather(recipe)
            return self._last
        with self._lock:
            if self._asking and self._asking.done() and not self._asking.exception():
                self._last = self._asking.result()
            if not self._asking or self._asking.done():
                self._asking = _askers.submit(copy_context().run, _gather, recipe)
            asking, last = self._asking, self._last
        with contextlib.suppress(TimeoutError):
            return asking.result(PATIENCE_SECONDS)
        return last


def _gather(recipe: Recipe, progress: Progress | None = None) -> Facts:
    with waiting_at_most(DOWNLOAD_SECONDS):
        return gather_facts(recipe, progress)


_askers = ThreadPoolExecutor(16)
_reading = threading.Lock()  # An edit made while a file is parsed waits for it, and does not parse it again.


@lru_cache(maxsize=32)
def _hub_facts(subject: Hashable, reads_folders: bool) -> _HubFacts:
    return _HubFacts()


def _plan(order: Order) -> Plan:
    with reading_folders(order.reads_folders):
        plan = make_plan(order.recipe, _facts(order))
    origin = order.state.origin() if order.state else None
    return replace(plan, origin=origin, script_name=file_name(order.recipe, ".py"))


def _facts(order: Order) -> Facts:
    recipe = order.located
    if not order.reads_files:
        general = (recipe.method, recipe.model, recipe.data)
        of_tasks = (recipe.rewards, recipe.generation, recipe.media, recipe.documents, recipe.classify)
        folder = recipe.output.output_dir if order.reads_folders else None  # Looked for on this disk.
        return _hub_facts((general, of_tasks, folder), order.reads_folders).get(recipe)
    with _reading:
        try:
            facts = _gather(recipe, report_progress)
            facts.data.selection.packed  # noqa: B018 (computed once, under the lock)
        finally:
            report_progress(0)
    return facts


def check(order: Order, notices: Sequence[Problem]) -> dict[str, object]:
    plan = _plan(order)
    return replace(plan, problems=(*plan.problems, *notices)).to_dict()


def build(order: Order, what: str = "notebook") -> tuple[str, bytes]:
    """The name and content of one of DOWNLOADS. main is the notebook, or the bundle where none can run."""
    plan = _plan(order)
    raise_errors(plan.problems)
    if what == "data":
        apart = plan.data.selection.in_second_file()  # A published notebook asks for it, however small.
        if not (apart.second_file and apart.packed):
            raise RecipeError.about("", "This notebook needs no second file.", code="no_second_file")
        return apart.second_file, apart.packed.content
    ending, render = FORMATS[main_download(plan) if what == "main" else what]
    return file_name(order.recipe, ending), render(plan).content


def build_to_publish(order: Order) -> tuple[bytes, str | None]:
    """A notebook with nothing of the user's files, and the name of the download that it asks for instead."""
    plan = _plan(order)
    raise_errors(plan.problems)
    samples = set(map(str, SAMPLES.values()))
    read = {key: order.located.get(key) for key in FILE_OPTIONS}
    own = [key for key, place in read.items() if place != order.recipe.get(key) and place not in samples]
    if own:
        plan = without_files(plan, own)
    notebook = render_notebook(replace(plan, data=within_kaggle_size(plan.data, plan.recipe)))
    return notebook.content, notebook.plan.data.selection.second_file


def _readings(plan: Plan) -> tuple[Reading, ...]:
    train, path = plan.data.selection.train, dict(plan.data.paths).get("data.source")
    if train.kind != "file" or not (path and os.path.exists(path)):  # noqa: PTH110 (as in load_source)
        return ()
    with _reading:
        return readings_of(path, train.options.file_options)


def preview(order: Order, row: int | None, shown_cells: Collection[str] | None) -> dict[str, object]:
    plan = _plan(order)
    selection, main = plan.data.selection, main_download(plan)
    train, numbers = selection.train, selection.numbers
    at = 0 if row is None else bisect_left(numbers, row)
    found = at < len(numbers) and row in (None, numbers[at])
    unread = any(problem.level == "error" for problem in plan.model.problems)
    state, readings = order.state or FormState(), _readings(plan)
    problems = advise(plan, order.recipe, state, readings)
    errors = [problem for problem in problems if problem.level == "error"]
    upload = state.files.get("data.source")
    suits = not any("goal" in fix.changes for problem in errors for fix in problem.fixes)
    panels = {
        "verdict": refusal_panel(len(errors)) if errors else verdict_panel(plan),
        "reading": reading_panel(plan, state, readings) if suits else "",
        "memory": "" if errors else memory_panel(plan),
        "memory-parts": "" if unread else memory_parts_panel(plan),
        "problems": problems_panel(problems),
        "steps": steps_panel(plan, main),
        "carrying": data.carrying_panel(plan, main),
        "data-facts": data.facts_panel(plan, bool(upload and not upload.read_with)),
        "data-row": data.row_panel(plan, at if found else None),
        "data-lengths": data.lengths_panel(plan),
        "data-evaluation": data.evaluation_panel(plan),
        "data-new-rows": data.new_rows_panel(plan),
        "choices": choices_panel(plan),
        "command": command_panel(order.recipe, FORMATS[main][0], state),
    }
    return {
        "panels": panels,
        "cells": None if plan.errors or shown_cells is None else notebook_panel(plan, shown_cells),
        "main": main,
        "codes": [problem.code for problem in errors],
        "errors": [problem.key for problem in errors],
        "fields": field_errors(problems),
        "steps": {what: steps_panel(plan, what) for what in FORMATS},
        "views": source_views(train),
        "suggestions": source_suggestions(selection)
        | {"model.id": model_suggestions(state, order.recipe, train.shape)},
        "hints": column_hints(selection),
        "secondFile": selection.second_file,
        "row": {
            "unit": train.unit.capitalize(),
            "number": numbers[at] if found else row,
            "answer": selection.rows[at].get("answer", "")[-MAX_ANSWER:] if found else "",
            "before": numbers[max(0, at - 1)],
            "after": numbers[min(len(numbers) - 1, at + found)],
        }
        if numbers
        else None,
    }
