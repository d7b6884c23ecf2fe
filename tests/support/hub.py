"""A stand-in for the Hugging Face Hub and its data set viewer, on loopback, for the real clients.

with StandInHub() as hub:
    hub.add_model("Qwen/Qwen3-4B-Instruct-2507", make_tiny_model(folder, "qwen3_2507"))
    hub.add_dataset("org/chats", {"train": rows})
    subprocess.run(command, env=os.environ | hub.environment(cache_dir))  # another process
    hub.connect(monkeypatch, cache_dir)  # this process
"""

import json
import os
import re
import sys
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from tests.support.hub_datasets import repository_files, to_table
from tests.support.hub_routes import Request, Response, Routes
from tests.support.hub_store import Refusal, Repo, User


@dataclass
class ForcedFailure:
    status: int
    pattern: str
    times: float
    headers: dict


@dataclass
class Delay:
    seconds: float
    pattern: str
    methods: tuple
    trickle: bool


class StandInHub:
    """`requests` logs what the Hub was asked; `outside_requests` what it refused to forward."""

    def __init__(self):
        self.requests = []
        self.outside_requests = []
        self._failures = []
        self._delays = []
        self._lock = threading.Lock()
        self._server = Server(("127.0.0.1", 0), Handler)
        self._server.hub = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self._routes = Routes(self.url)
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *error):
        self.stop()

    def stop(self):
        """From here on connections are refused, as when the Hub is out of reach."""
        self._server.shutdown()
        self._server.server_close()

    def environment(self, cache_dir):
        """Variables to lay over os.environ for a process that must know this Hub only."""
        home = Path(cache_dir)
        return {
            "HF_ENDPOINT": self.url,
            # huggingface_hub has no variable for the viewer; the app reads this one.
            "HF_DATASETS_SERVER_ENDPOINT": self.url,
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_DATASETS_CACHE": str(home / "datasets"),
            "HF_TOKEN_PATH": str(home / "token"),
            "HF_TOKEN": "",
            "HUGGING_FACE_HUB_TOKEN": "",
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            # Some addresses ignore HF_ENDPOINT. As their proxy, the stand-in logs and refuses them.
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), self.url),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1,localhost"),
        }

    def connect(self, monkeypatch, cache_dir):
        """Point this process's clients here for one test. They read their variables at import."""
        from huggingface_hub import constants, hf_api
        from huggingface_hub.utils import _http

        for name, value in self.environment(cache_dir).items():
            monkeypatch.setenv(name, value)
        for name, value in {
            "ENDPOINT": self.url,
            "DATASETS_SERVER_ENDPOINT": self.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": self.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_URL_HOSTS": constants.HF_URL_HOSTS | {"127.0.0.1"},
            "HF_HOME": str(cache_dir),
            "HF_HUB_CACHE": os.environ["HF_HUB_CACHE"],
            "HF_TOKEN_PATH": os.environ["HF_TOKEN_PATH"],
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_XET": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(hf_api.api, "endpoint", self.url)
        # A client reads the proxy variables when it is made, so this test gets its own.
        monkeypatch.setattr(_http, "_GLOBAL_CLIENT", None)
        monkeypatch.setattr(_http, "_GLOBAL_CLIENT_FACTORY", _http.default_client_factory)
        if datasets := sys.modules.get("datasets"):
            for name, value in {
                "HF_ENDPOINT": self.url,
                "HUB_DATASETS_URL": self.url + "/datasets/{repo_id}/resolve/{revision}/{path}",
                "HF_DATASETS_CACHE": Path(os.environ["HF_DATASETS_CACHE"]),
                "HF_UPDATE_DOWNLOAD_COUNTS": False,
                "HF_HUB_OFFLINE": False,
            }.items():
                monkeypatch.setattr(datasets.config, name, value)

    def add_user(self, name, token, write=True, approved=(), orgs=()):
        self._routes.users[token] = User(name, write, list(approved), list(orgs))

    def add_model(self, id, folder, gated=False, private=False, revision="main"):
        """Serve the folder's files as they are now; returns the commit id. A card is added if it has none."""
        files = {"README.md": b"---\nlicense: apache-2.0\npipeline_tag: text-generation\n---\n"}
        for path in Path(folder).rglob("*"):
            if path.is_file():
                files[path.relative_to(folder).as_posix()] = path.read_bytes()
        repo = self._repo("model", id, gated, private)
        sha = repo.commit(files, revision)
        repo.refs.setdefault("main", sha)
        return sha

    def add_dataset(self, id, splits, config="default", gated=False, private=False):
        """`splits` maps a name to a list of rows or an Arrow table. Call again to add a config."""
        repo = self._repo("dataset", id, gated, private)
        repo.configs[config] = {split: to_table(rows) for split, rows in splits.items()}
        return repo.commit(repository_files(repo.configs))

    def add_script_dataset(self, id):
        """A data set made by a loading script, which neither `datasets` nor the viewer runs."""
        files = {"README.md": b"A script.\n", f"{id.split('/')[-1]}.py": b"import datasets\n"}
        return self._repo("dataset", id, gated=False, private=False).commit(files)

    def repo(self, id, kind="model"):
        """The repository (`.private`, `.commits`), or None."""
        return self._routes.repos.get((kind, id))

    def files(self, id, kind="model"):
        """Path to content, on the main branch."""
        return {path: blob.content for path, blob in self.repo(id, kind).at("main")[1].items()}

    def fail(self, status, path="", times=float("inf"), headers=None):
        """Answer `status` to the next `times` requests whose path holds the regular expression `path`."""
        self._failures.append(ForcedFailure(status, path, times, headers or {}))

    def limit(self, seconds, path="", times=float("inf")):
        """Answer as the Hub does to an address that has used up its requests for the next `seconds`."""
        self.fail(429, path, times, {"RateLimit": f'"api";r=0;t={seconds}'})

    def delay(self, seconds, path="", methods=("GET", "HEAD"), trickle=False):
        """Answer such requests late. With `trickle` the headers come at once, and the body over that time."""
        self._delays.append(Delay(seconds, path, methods, trickle))

    def delay_for(self, method, path):
        fitting = (each for each in self._delays if method in each.methods and re.search(each.pattern, path))
        return next(fitting, Delay(0, "", (), False))

    def recover(self):
        self._failures.clear()
        self._delays.clear()

    def _repo(self, kind, id, gated, private):
        repo = self._routes.repos.setdefault((kind, id), Repo(id))
        repo.gated, repo.private = gated, private
        return repo

    def answer(self, request):
        with self._lock:
            try:
                for failure in self._failures:
                    if failure.times > 0 and re.search(failure.pattern, request.path):
                        failure.times -= 1
                        forced = Refusal(failure.status, "A failure that the test asked for")
                        forced.headers |= failure.headers
                        raise forced
                response = self._routes.answer(request)
            except Refusal as refusal:
                response = Response(refusal.body, refusal.status, refusal.headers)
            request.status = response.status
            self.requests.append(request)
            return response


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # a killed client is no fault of the server
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        hub, address = self.server.hub, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path.startswith("/"):
            headers = {name.lower(): value for name, value in self.headers.items()}
            token = headers.get("authorization", "").removeprefix("Bearer ") or None
            query = dict(parse_qsl(address.query))
            response = hub.answer(Request(self.command, address.path, query, token, None, headers, body))
        else:
            # `datasets` looks for optional metadata at "datasets-server." + this Hub's own host.
            if address.hostname != "datasets-server.127.0.0.1":
                hub.outside_requests.append(self.path)
            response = Response({"error": "The stand-in Hub forwards nothing"}, 403)

        raw = isinstance(response.body, bytes)
        content = response.body if raw else json.dumps(response.body, default=str).encode()
        delay = hub.delay_for(self.command, self.path)
        if delay.seconds and not delay.trickle:
            time.sleep(delay.seconds)
        self.send_response(response.status)
        self.send_header("Content-Type", "application/octet-stream" if raw else "application/json")
        self.send_header("Content-Length", str(len(content)))
        for name, value in response.headers.items():
            self.send_header(name, value.encode("ascii", "replace").decode())
        self.end_headers()
        if self.command != "HEAD":
            for at in range(int(delay.seconds) if delay.trickle else 0):
                self.wfile.write(content[at : at + 1])
                time.sleep(1)
            self.wfile.write(content[int(delay.seconds) if delay.trickle else 0 :])

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_CONNECT = respond

    def log_message(self, *details):
        """Quiet: tests read `StandInHub.requests`."""
