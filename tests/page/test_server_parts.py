import asyncio
import io
import os
import threading
import time
import zipfile

from starlette.datastructures import UploadFile

from components.page import is_hosted
from components.server import jobs, uploads, workers
from components.values import DEFAULTS, form_values
from notebook_builder import Recipe
from notebook_builder.page_loader import import_page
from notebook_builder.recipe import parse_recipe
from tests.recipe.refusals import refused


def receive(store, name, *chunks):
    async def stream():
        for chunk in chunks:
            yield chunk

    return asyncio.run(store.receive(name, stream()))


def test_values_survive_the_widgets():
    assert parse_recipe(DEFAULTS)[0] == Recipe()
    recipe = Recipe().override(
        {
            "optimizer.learning_rate": 1.25e-4,
            "training.packing": False,
            "lora.target_modules": ["q_proj", "v_proj"],
            "output.report_to": ["wandb"],
            "hardware.gpu": 10.0,
            "extra": {"data_seed": 7, "run_name": "007", "label_names": ["a", "b"]},
            "model.tokenizer_kwargs": {"chat_template": "{{ a }}, b"},
        }
    )
    assert parse_recipe(form_values(recipe.changes()))[0] == recipe
    assert DEFAULTS["optimizer.learning_rate"] == "2e-4"


def test_uploads_go_when_unused_or_over_the_bounds(tmp_path, monkeypatch):
    store = uploads.Uploads(tmp_path / "uploads")
    used, unused = (receive(store, "rows.csv", b"x" * 100_000) for _ in range(2))
    for path in (used, unused):
        os.utime(path.parent, (0, time.time() - uploads.KEEP_SECONDS - 1))
    assert store.find(used.parent.name, "rows.csv") == used
    store.sweep()
    assert used.exists() and not unused.exists()

    os.utime(used.parent, (0, time.time() - 5))
    newest = receive(store, "rows.csv", b"x" * 100_000)
    monkeypatch.setattr(uploads, "MAX_STORED_BYTES", 150_000)
    store.sweep()
    assert newest.exists() and not used.exists()


def test_an_upload_over_the_limit_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_UPLOAD_BYTES", 10)
    with refused("upload_too_large"):
        receive(uploads.Uploads(tmp_path / "uploads"), "rows.csv", b"x" * 8, b"x" * 8)
    assert list((tmp_path / "uploads").iterdir()) == []


def test_files_that_are_sent_together_keep_their_folders(tmp_path):
    names = ["/pets/cat/1.png", "pets\\dog\\1.png", "C:\\scans\\a.pdf", "../b.pdf"]
    files = [UploadFile(io.BytesIO(b"x"), filename=name) for name in names]
    with zipfile.ZipFile(uploads._zip_files(files, tmp_path / "all.zip")) as sent:
        assert sent.namelist() == ["pets/cat/1.png", "pets/dog/1.png", "scans/a.pdf", "b.pdf"]


def test_workers_are_bounded_and_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "MAX_WORKERS", 2)
    pool = workers.Workers(tmp_path)
    try:
        first = pool.of("ann").submit(os.getpid).result()
        assert pool.of("ann").submit(os.getpid).result() == first != pool.of("bob").submit(os.getpid).result()
        pool.of("cy")
        assert list(pool.own) == ["bob", "cy"]
        with refused("out_of_memory"):
            pool.of("bob").submit(os._exit, 1).result()
        assert pool.of("bob").submit(abs, -1).result() == 1

        busy = pool.of("bob").submit(time.sleep, 600)
        monkeypatch.setattr(workers, "ALL_WORKERS_BYTES", 0)
        pool.sweep()
        assert not pool.own
        with refused("out_of_memory"):
            busy.result()
    finally:
        pool.close()


def test_the_page_is_that_of_the_running_checkout():
    """An editable install may point at another."""
    assert import_page().is_hosted is is_hosted


def test_any_address_but_loopback_counts_as_hosted():
    assert [is_hosted(host) for host in ("127.0.0.1", "localhost", "::1")] == [False] * 3
    assert [is_hosted(host) for host in ("0.0.0.0", "192.168.1.5", "my-server")] == [True] * 3


def test_an_edit_does_not_wait_while_a_slow_hub_is_asked_again(monkeypatch):
    hub_answers = threading.Event()
    monkeypatch.setattr(jobs, "gather_facts", lambda *_: "earlier")
    facts = jobs._HubFacts()
    assert facts.get(Recipe()) == "earlier"
    monkeypatch.setattr(jobs, "gather_facts", lambda *_: hub_answers.wait(60) and "later")
    assert facts.get(Recipe()) == "earlier"
    hub_answers.set()
    facts._asking.result()
    assert facts.get(Recipe()) == "later"
