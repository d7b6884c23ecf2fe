"""Requests to the Hub's data set viewer. They carry no token: the host's must not serve its visitors."""

import json
import os
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

from ..catalog.recent import Recent

PUBLIC_HUB = "https://huggingface.co"
PUBLIC_VIEWER = "https://datasets-server.huggingface.co"
TIMEOUT_SECONDS = 5
MOST_BYTES = 20_000_000
KEEP_SECONDS = 600
RETRY_SECONDS = 30


@dataclass(frozen=True)
class Answer:
    status: int = 0  # 0 when no usable answer came.
    body: dict[str, Any] = field(default_factory=dict)
    error_code: str = ""

    @property
    def ok(self) -> bool:
        return self.status == 200


_answers: Recent[Answer] = Recent(64, lambda answer: KEEP_SECONDS if answer.ok else RETRY_SECONDS)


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
    url = f"{endpoint}/{route}?{urlencode(query)}"
    return _answers.get(url, lambda: _request(url))


def _request(url: str) -> Answer:
    from http.client import HTTPException
    from urllib.error import HTTPError
    from urllib.request import Request, build_opener

    try:
        try:
            request = Request(url, headers={"User-Agent": "lora-notebook"})
            response = build_opener().open(request, timeout=TIMEOUT_SECONDS)
        except HTTPError as refusal:
            response = refusal
        with response:
            body = json.loads(response.read(MOST_BYTES))
    except (OSError, HTTPException, ValueError, RecursionError):
        return Answer()
    if not isinstance(body, dict):
        return Answer()
    return Answer(response.status, body, response.headers.get("X-Error-Code", ""))
