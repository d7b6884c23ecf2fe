"""Sends each recipe to the right worker, and keeps uploads, workers and caches within their bounds."""

import asyncio
import contextlib
import itertools
import math
import os
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

from notebook_builder.recipe import OPTIONS, Problem, Recipe, RecipeError, parse_recipe
from notebook_builder.recipe.documents import check_length
from notebook_builder.recipe.file_options import FILE_OPTIONS

from ..panels.rewards import scores_panel
from ..state.carried import stale_rows
from ..state.documents import read_recipe
from ..state.events import Event, File, Without, answer_event
from ..state.form_state import FormState
from . import jobs
from .folder import ServerFolder
from .places import MAPPING_KEYS, Places, missing_upload
from .uploads import MAX_UPLOAD_BYTES, Uploads, prune, sweep_uploads
from .workers import Result, Worker, Workers

MAX_SHARED_RECIPE_CHARACTERS = 4000
JOB_SECONDS = 30
FILE_SECONDS = 90
PATTERN_SECONDS = 5
SECONDS_PER_MEGABYTE = 2
MAX_FIRST_LOOK_UPS = 16  # New workers at a time that only ask the Hub.
MAX_HUB_CACHE_BYTES = 2_000_000_000
MAX_HUB_CACHE_MODELS = 500


class Service:
    def __init__(self, hosted: bool) -> None:
        self.hosted = hosted
        self._folder = ServerFolder()
        self.uploads = Uploads(self._folder.path / "uploads")
        # Workers read these as they start.
        os.environ |= {"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        os.environ |= {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "TOKENIZERS_PARALLELISM": "false"}
        # The host's own cache may hold private models. And in an empty folder, no Hub id is also a path.
        self._empty = self._folder.path / "empty"
        self._empty.mkdir()
        if hosted:
            os.environ["HF_HUB_CACHE"] = str(self._folder.path / "hub")
        self.workers = Workers(self._empty)
        self._closing = threading.Event()
        self._first_look_ups = asyncio.Semaphore(MAX_FIRST_LOOK_UPS)

    def __enter__(self) -> Self:
        for worker in self.workers.common:
            worker.submit(jobs.preview, jobs.Order(Recipe(), Recipe(), reads_files=False), None, ())
        threading.Thread(target=self._sweep, daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._closing.set()
        self.workers.close()
        self._folder.delete()

    async def run(
        self,
        visitor: str,
        recipe: Recipe,
        places: Places,
        job: Callable[..., Result],
        *more: object,
        state: FormState | None = None,
    ) -> Result:
        """Raises RecipeError."""
        located = places.locate(recipe)
        if places.can_share_worker(recipe):
            order = jobs.Order(recipe, located, False, places.any_path, state)
            return await self.workers.shared().run(JOB_SECONDS, job, order, *more)
        paths = [Path(located.get(key)) for key in FILE_OPTIONS if located.get(key) != recipe.get(key)]
        # A folder of this machine's own user is not measured, and counts as the largest upload.
        megabytes = sum(MAX_UPLOAD_BYTES if path.is_dir() else path.stat().st_size for path in paths) / 1e6
        seconds = FILE_SECONDS + SECONDS_PER_MEGABYTE * megabytes if paths else JOB_SECONDS
        order = jobs.Order(recipe, located, bool(paths or places.folders(recipe)), places.any_path, state)
        if paths or visitor in self.workers.own or not places.leaves_catalog(recipe):
            return await self.workers.of(visitor).run(seconds, job, order, *more)
        async with self._first_look_ups:  # So that a slow Hub cannot take up every worker.
            return await self.workers.of(visitor).run(seconds, job, order, *more)

    async def change(self, visitor: str, state: FormState, event: Event | None) -> dict[str, object]:
        """What the event makes of the state. Raises RecipeError."""
        if isinstance(event, File | Without):
            path = self.uploads.find(event.token, event.name) if isinstance(event, File) else None
            data = state.files.get("data.source")
            held = self.uploads.find(data.token, data.name) if data else None
            return await self.workers.of(visitor).run(FILE_SECONDS, answer_event, state, event, path, held)
        characters = sum(len(part.model_dump_json()) for part in (state, event) if part)
        return await self._reader(visitor, characters).run(JOB_SECONDS, answer_event, state, event, None)

    def find_uploads(self, state: FormState, recipe: Recipe) -> dict[str, Path]:
        """By option. Raises RecipeError for one that is missing: nothing else of its name stands in for it."""
        if recipe.data.read_in_notebook:
            return {}
        found, problems = {}, list(stale_rows(state, recipe))
        for key, upload in state.files.items():
            if path := self.uploads.find(upload.token, upload.name):
                found[key] = path
            else:
                problems.append(missing_upload(key, upload.name, upload.second_file))
        if problems:
            raise RecipeError(problems)
        return found

    async def read(self, visitor: str, text: str) -> tuple[Recipe, list[Problem]]:
        """The recipe in a YAML or JSON text. Raises RecipeError."""
        check_length(text)
        return await self._reader(visitor, len(text)).run(JOB_SECONDS, read_recipe, text)

    async def read_form(self, visitor: str, values: Mapping[str, object]) -> Recipe:
        """Raises RecipeError. Mappings come as YAML, which is too slow to parse in the server's own process."""
        values = {key: value for key, value in values.items() if key in OPTIONS or key == "goal"}
        if size := sum(len(str(values[key])) for key in MAPPING_KEYS if key in values):
            return (await self._reader(visitor, size).run(JOB_SECONDS, parse_recipe, values))[0]
        return parse_recipe(values)[0]

    def _reader(self, visitor: str, characters: int) -> Worker:
        return (
            self.workers.shared() if characters < MAX_SHARED_RECIPE_CHARACTERS else self.workers.of(visitor)
        )

    async def try_rewards(self, visitor: str, recipe: Recipe, answer: str, reference: str) -> str:
        """A pattern gets a worker apart, so that stopping it does not cost the visitor their parsed file."""
        if max(len(answer), len(reference)) > jobs.MAX_ANSWER:
            message = f"Try an answer of up to {jobs.MAX_ANSWER:,} characters."
            raise RecipeError.about("", message, code="answer_too_long")
        trial = (scores_panel, recipe, answer, reference)
        if "regex" not in recipe.rewards.use:
            return await self.workers.shared().run(JOB_SECONDS, *trial)
        advice = "Simplify the pattern: a repeat inside a repeat, as in (a+)+, can take for ever."
        return await self.workers.of(f"rewards of {visitor}").run(PATTERN_SECONDS, *trial, advice=advice)

    def _sweep(self) -> None:
        for second in itertools.count():
            if self._closing.wait(1):
                return
            self.workers.sweep()
            if second % 10 == 0:
                # A file may go while it is counted; the next round will do.
                with contextlib.suppress(OSError):
                    self.uploads.sweep()
                    prune(self._folder.path / "hub", math.inf, MAX_HUB_CACHE_BYTES, MAX_HUB_CACHE_MODELS)
                    for other in self._folder.others():
                        sweep_uploads(other / "uploads")
