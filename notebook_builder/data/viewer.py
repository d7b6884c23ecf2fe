"""Requests to the Hub's data set viewer. They carry no token: the host's must not serve its visitors."""

import json
import os
import ssl
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cache
from urllib.parse import urlencode

from cachetools import TLRUCache

from .cache import remembered

PUBLIC_HUB = "https://huggingface.co"
PUBLIC_VIEWER = "https://datasets-server.huggingface.co"
TIMEOUT_SECONDS = 5
MAX_BYTES = 20_000_000
KEEP_SECONDS = 600
RETRY_SECONDS = 30


@dataclass(frozen=True)
class Answer:
    status: int = 0  # 0 when no usable answer came.
    body: dict[str, object] = field(default_factory=dict)
    error_code: str = ""

    @property
    def ok(self) -> bool:
        return self.status == 200


_answers: TLRUCache[Hashable, Answer] = TLRUCache(
    64, lambda _, answer, now: now + (KEEP_SECONDS if answer.ok else RETRY_SECONDS)
)


def viewer_endpoint() -> str | None:
    """None when offline, or when another Hub is in use: its names must not reach the public one."""
    offline = os.environ.get("HF_HUB_OFFLINE") or os.environ.get("TRANSFORMERS_OFFLINE") or ""
    if offline.upper() in ("1", "ON", "YES", "TRUE"):
        return None
    if endpoint := os.environ.get("HF_DATASETS_SERVER_ENDPOINT"):
        return endpoint.rstrip("/")
    return PUBLIC_VIEWER if (os.environ.get("HF_ENDPOINT") or PUBLIC_HUB).rstrip("/") == PUBLIC_HUB else None


def ask_viewer(route: str, **query: str | int) -> Answer:
    if not (endpoint := viewer_endpoint()):
        return Answer()
    return _request(f"{endpoint}/{route}?{urlencode(query)}")


@cache
def tls_context() -> ssl.SSLContext:
    """Loading the certificates takes longer than most requests, so it is done once."""
    import httpx2

    return httpx2.create_ssl_context()


@remembered(_answers)
def _request(url: str) -> Answer:
    import httpx2

    headers = {"User-Agent": "lora-notebook"}
    try:
        with httpx2.stream(
            "GET", url, headers=headers, timeout=TIMEOUT_SECONDS, follow_redirects=True, verify=tls_context()
        ) as response:
            body = json.loads(next(response.iter_bytes(MAX_BYTES), b""))
    except Exception:  # Refused, slow, garbled or badly configured: the app works without the viewer.
        return Answer()
    if not isinstance(body, dict):
        return Answer()
    return Answer(response.status_code, body, response.headers.get("X-Error-Code", ""))
