"""Closes the parts of Gradio's server that this page does not use, and bounds the size of requests."""

import re

from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

MAX_GRADIO_BYTES = 2_000_000
# Gradio would store anyone's file and serve it to anyone, and fetch the address that a request names.
CLOSED = re.compile(r"/gradio_api/(file|proxy|upload|process_recording|component_server|deep_link)")


class Gate:
    def __init__(self, app: ASGIApp) -> None:
        self._app, self._bounded = app, RequestBodyLimitMiddleware(app, MAX_GRADIO_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        if CLOSED.search(path):
            await Response(status_code=404)(scope, receive, send)
        elif "/gradio_api/" in path:
            await self._bounded(scope, receive, send)
        else:  # The page's own routes hold their own limits.
            await self._app(scope, receive, send)
