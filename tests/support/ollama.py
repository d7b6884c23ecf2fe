"""Real Ollama and llama.cpp servers on loopback, each with a home of its own."""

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
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scripts.environments import KEPT

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def find_ollama() -> str:
    return os.environ.get("OLLAMA_BINARY") or _find_program("ollama", "ollama=0.24.*=cpu*")


def find_llama_server() -> str:
    return os.environ.get("LLAMA_SERVER_BINARY") or _find_program("llama-server", "llama.cpp=9222=cpu*")


def _find_program(name: str, package: str) -> str:
    """From the PATH, or else from conda-forge."""
    kept = KEPT / name / "bin" / name
    if not (shutil.which(name) or kept.exists()):
        conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
        if not conda:
            raise RuntimeError(f"This needs {name} on the PATH, or micromamba, mamba or conda to fetch it.")
        channel = ["--override-channels", "--channel", "conda-forge"]
        subprocess.run(
            [conda, "create", "--yes", "--quiet", "--prefix", KEPT / name, *channel, package], check=True
        )
    return shutil.which(name) or str(kept)


def _free_port() -> int:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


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
        try:
            with DIRECT.open(request, timeout=600) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            raise RuntimeError(f"Ollama refused /api/{endpoint}: {error.read().decode()}") from None


@contextmanager
def serve_ollama(binary: str) -> Iterator[Ollama]:
    port = _free_port()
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


@contextmanager
def serve_llama_cpp(gguf_file: Path, *arguments: str | Path) -> Iterator[Callable[..., dict]]:
    """llama-server, through which Ollama 0.30 and later run a GGUF's template. Gives ask(endpoint, **body)."""
    port = _free_port()

    def ask(endpoint: str, **body: object) -> dict:
        content = json.dumps(body).encode() if body else None
        with DIRECT.open(f"http://127.0.0.1:{port}/{endpoint}", content, timeout=600) as response:
            return json.load(response)

    command = [find_llama_server(), "--model", gguf_file, "--jinja", "--offline", "--no-warmup", *arguments]
    command += ["--host", "127.0.0.1", "--port", str(port), "--threads", "1", "--ctx-size", "2048"]
    with tempfile.TemporaryDirectory() as home, Path(home, "log").open("w") as log:
        server = subprocess.Popen(command, env={"HOME": home}, stdout=log, stderr=log)
        try:
            while True:
                try:
                    ask("health")
                    break
                except OSError:
                    if server.poll() is not None:
                        raise RuntimeError(Path(home, "log").read_text(errors="replace")[-2000:]) from None
                    time.sleep(0.1)
            yield ask
        finally:
            server.terminate()
            server.wait()
