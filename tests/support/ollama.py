"""A real Ollama server on loopback, with a home and a model store of its own."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any


def find_ollama() -> str | None:
    return os.environ.get("OLLAMA_BINARY") or shutil.which("ollama")


@dataclass
class Ollama:
    binary: str
    environment: dict[str, str]

    def run(self, command: str, folder: Path) -> None:
        """Run an `ollama ...` command line as a user would paste it."""
        done = subprocess.run(
            [self.binary, *shlex.split(command)[1:]],
            cwd=folder,
            env=self.environment,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"{command} failed: {done.stderr[done.stderr.rfind('Error') :]}")

    def ask(self, endpoint: str, **body: Any) -> Any:
        request = urllib.request.Request(
            f"http://{self.environment['OLLAMA_HOST']}/api/{endpoint}",
            data=json.dumps({"stream": False, **body}).encode() if body else None,
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(request, timeout=600) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            raise RuntimeError(f"Ollama refused /api/{endpoint}: {error.read().decode()}") from None


@contextmanager
def serve_ollama(binary: str) -> Iterator[Ollama]:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as home:
        settings = {"HOME": home, "OLLAMA_MODELS": f"{home}/models", "OLLAMA_HOST": f"127.0.0.1:{port}"}
        ollama = Ollama(binary, {"PATH": os.environ["PATH"], "OLLAMA_NO_CLOUD": "1", **settings})
        server = subprocess.Popen(
            [binary, "serve"], env=ollama.environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        try:
            while True:
                try:
                    ollama.ask("version")
                    break
                except OSError:
                    if server.poll() is not None:
                        raise RuntimeError(f"{binary} serve exited with {server.returncode}") from None
                    time.sleep(0.2)
            yield ollama
        finally:
            server.terminate()
            server.wait()
