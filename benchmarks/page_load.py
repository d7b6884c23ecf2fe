"""The page under load, on loopback against the stand-in Hub: `python -m benchmarks.page_load`.

The visitors and the browser run on the same machine as the app, and take their share of its cores.
"""

import argparse
import json
import random
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import psutil
from playwright.sync_api import Page, sync_playwright

from notebook_builder.catalog.models import catalog_configs
from tests.page.app import launch_browser, running_app, settle
from tests.page.stocked_hub import MODELS, stock
from tests.support.hub import StandInHub

VISITORS = 50
LOOK_UPS = 100
# From the keystroke to the frame in which the notebook's preview shows the new rank.
TIME_A_CHANGE = """async (rank) => {
    const box = document.querySelector("#lora-r input"), started = performance.now();
    box.value = rank;
    box.dispatchEvent(new Event("input", { bubbles: true }));
    const shown = () => [...document.querySelectorAll("#cells > div > pre")]
        .some((cell) => cell.textContent.includes(`r=${rank},`));
    while (!shown() && performance.now() - started < 60000) await new Promise(requestAnimationFrame);
    return (performance.now() - started) / 1000;
}"""


class App:
    def __init__(self, address: str, process_id: int) -> None:
        self.address, self._process = address, psutil.Process(process_id)
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        self._client = httpx.Client(base_url=address, timeout=900, limits=limits, trust_env=False)

    def post(self, route: str, visitor: str, **content: Any) -> httpx.Response:
        return self._client.post(
            f"page/{route}", headers={"X-Visitor": visitor}, **content
        ).raise_for_status()

    def upload(self, visitor: str, content: Any) -> dict[str, Any]:
        """As a drop on a fresh page. Returns the form's state."""
        upload = self.post("upload?name=rows.csv", visitor, content=content).json()
        return self.post("change", visitor, json={"event": {"kind": "file", **upload}}).json()["state"]

    def download(self, visitor: str, name: str, form: dict[str, Any] | None = None) -> str:
        form = form or {"values": {}}
        values = form["values"] | {"output.output_dir": name}
        return self.post("notebook", visitor, json={"state": form | {"values": values}}).text

    def build_by_api(self, visitor: str, name: str) -> str:
        recipe = f"output: {{output_dir: {name}}}"
        event = self._client.post("gradio_api/call/build", json={"data": [recipe]}).json()["event_id"]
        stream = self._client.get(f"gradio_api/call/build/{event}").text
        return json.loads(stream.rpartition("event: complete\ndata: ")[2])[0]

    def cpu_seconds(self) -> float:
        """Of the server and its living workers."""
        return sum(
            sum(each.cpu_times()[:2]) for each in (self._process, *self._process.children(recursive=True))
        )

    def mebibytes(self) -> list[float]:
        """Of the server and each of its workers. Pages that they share are divided among them."""
        sizes = []
        for process in (self._process, *self._process.children(recursive=True)):
            with suppress(psutil.Error):
                memory = process.memory_full_info()
                sizes.append(getattr(memory, "pss", memory.rss) / 2**20)
        return sizes


def spread(seconds: list[float]) -> str:
    p95 = statistics.quantiles(seconds, n=20, method="inclusive")[-1]
    return (
        f"median {statistics.median(seconds) * 1000:,.0f} ms, p95 {p95 * 1000:,.0f} ms, of {len(seconds):,}"
    )


@contextmanager
def open_page(app: App) -> Iterator[Page]:
    with sync_playwright() as playwright:
        page = launch_browser(playwright).new_page(viewport={"width": 1440, "height": 900})
        page.goto(app.address)
        settle(page)
        page.get_by_role("tab", name="Notebook").click()
        page.locator("#group-lora > button").click()
        page.wait_for_selector("#cells > div > pre")
        yield page


def time_changes(page: Page, go_on: Callable[[int], bool]) -> list[float]:
    seconds: list[float] = []
    while go_on(len(seconds)):
        seconds.append(page.evaluate(TIME_A_CHANGE, 17 + len(seconds) % 40))
        page.wait_for_timeout(200)
    return seconds


def crowd(app: App, title: str, rounds: int, build: Callable[[str, str], str]) -> None:
    """In each round all visitors ask at the same moment. An error, or another's notebook, ends the run."""
    together = threading.Barrier(VISITORS)

    def visit(turn: int, visitor: int) -> float:
        name = f"run-{turn}-{visitor}"
        together.wait()
        started = time.perf_counter()
        notebook = build(f"visitor {visitor}", name)
        seconds = time.perf_counter() - started
        assert json.loads(notebook)["metadata"]["lora_notebook"]["recipe"]["output"]["output_dir"] == name
        return seconds

    seconds: list[float] = []
    memory = []
    with ThreadPoolExecutor(VISITORS) as threads:
        for turn in range(1, rounds + 1):
            seconds += threads.map(partial(visit, turn), range(VISITORS))
            if turn in (max(1, rounds // 10), rounds // 2, rounds):
                memory.append(f"{sum(app.mebibytes()):,.0f} MiB after {len(seconds):,}")
    print(f"{title}: {spread(seconds)}; {', '.join(memory)}", flush=True)


def table_of(megabytes: float, seed: int) -> Iterator[bytes]:
    noise = random.Random(seed)
    words = ["".join(noise.choices("etaoinshrdlu", k=noise.randint(2, 9))) for _ in range(5000)]
    yield b"prompt,response\n"
    size = 0
    while size < megabytes * 1e6:
        line = f"{' '.join(noise.choices(words, k=30))},{' '.join(noise.choices(words, k=120))}\n".encode()
        size += len(line)
        yield line


def first_uploads(app: App) -> None:
    files = {f"visitor {n}": b"".join(table_of(0.05, n)) for n in range(VISITORS)}
    forms = {}

    def bring_and_download(visitor: str, name: str) -> str:
        if visitor not in forms:
            forms[visitor] = app.upload(visitor, files[visitor])
        return app.download(visitor, name, forms[visitor])

    before = app.cpu_seconds()
    crowd(app, f"{VISITORS} visitors, each from dropping a 50 kB file to the notebook", 1, bring_and_download)
    print(f"CPU seconds for each: {(app.cpu_seconds() - before) / VISITORS:.3f}")
    crowd(app, "The same visitors, once their files are read", 4, bring_and_download)


def large_uploads(app: App, hub: StandInHub, folder: Path, megabytes: int) -> None:
    def bring(visitor: str) -> float:
        started = time.perf_counter()
        with (folder / "large.csv").open("rb") as file:
            form = app.upload(visitor, file)
        assert (
            "second download"
            in app.post("preview", visitor, json={"state": form}).json()["panels"]["carrying"]
        )
        return time.perf_counter() - started

    with (folder / "large.csv").open("wb") as file:
        file.writelines(table_of(megabytes, 0))
    with open_page(app) as page, ThreadPoolExecutor() as threads:
        hub.fail(429)
        uploads = [threads.submit(bring, visitor) for visitor in ("first", "second")]
        seconds = time_changes(page, lambda count: count < 2 or not all(each.done() for each in uploads))
        hub.recover()
    took = " and ".join(f"{each.result():.0f}" for each in uploads)
    print(f"A change, during two {megabytes} MB uploads and 429s: {spread(seconds)}")
    print(f"The uploads were ready in {took} s; the largest process holds {max(app.mebibytes()):,.0f} MiB")


def slow_hub(app: App, hub: StandInHub) -> None:
    """Half of the look-ups are for the catalog's models, in shared workers, and half for others."""
    catalog = [name for name in catalog_configs() if name not in MODELS]

    def look_up(visitor: int) -> float:
        model = catalog[visitor // 2 % len(catalog)] if visitor % 2 else f"someone/model-{visitor}"
        started = time.perf_counter()
        state = {"values": {"model.id": model, "data.seed": str(visitor)}}
        app.post("preview", f"waiting {visitor}", json={"state": state})
        return time.perf_counter() - started

    def edit(rank: int) -> float:
        started = time.perf_counter()
        event = {"kind": "set", "values": {"lora.r": str(rank)}}
        state = app.post("change", "bystander", json={"event": event}).json()["state"]
        app.post("preview", "bystander", json={"state": state})
        return time.perf_counter() - started

    hub.delay(20)
    seconds: list[float] = []
    with ThreadPoolExecutor(LOOK_UPS) as threads:
        look_ups = [threads.submit(look_up, visitor) for visitor in range(LOOK_UPS)]
        while sum(each.done() for each in look_ups) < LOOK_UPS // 2:
            seconds.append(edit(1 + len(seconds) % 60))
            time.sleep(0.05)
    hub.recover()
    print(
        f"A bystander's edit beside {LOOK_UPS} slow look-ups: {spread(seconds)}; at most {max(seconds):.2f} s"
    )
    print(f"The look-ups themselves: {spread([each.result() for each in look_ups])}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20, help=f"of {VISITORS} builds each")
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--first-uploads", action="store_true", help="measure only those")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, StandInHub() as hub:
        folder = Path(name)
        stock(hub, folder)
        environment = hub.environment(folder / "hf") | {"LORA_NOTEBOOK_HOSTED": "1"}
        with running_app(environment, folder / "log") as (address, process):
            app = App(address, process.pid)
            if options.first_uploads:
                app.download("first", "warm")  # The workers have started, and the Hub's files are cached.
                first_uploads(app)
                return
            with open_page(app) as page:
                print(
                    f"A change shows in the preview: {spread(time_changes(page, lambda count: count < 40))}"
                )
            crowd(app, f"{VISITORS} visitors download at once", options.rounds, app.download)
            crowd(app, f"{VISITORS} callers of /build at once", options.rounds, app.build_by_api)
            first_uploads(app)
            large_uploads(app, hub, folder, options.megabytes)
            slow_hub(app, hub)  # Last, since the app leaves a Hub that timed out alone for a while.


if __name__ == "__main__":
    main()
