"""The requests that the page's script makes."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import quote

from pydantic import BaseModel, Field, ValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route

from notebook_builder.recipe import OPTIONS, RecipeError
from notebook_builder.recipe.presets import SAMPLES

from ..panels.memory import refusal_panel
from ..panels.problems import field_errors, in_plain_text, problems_panel
from ..state.events import Event
from ..state.form_state import FormState
from . import jobs
from .places import Places
from .publishing import publish, token_of
from .search import search_hub
from .service import Service
from .workers import Result

MAX_FORM_BYTES = 1_000_000
VISITOR = "x-visitor"  # Another site's page cannot send a header of its own making here.
LOOPBACK = ("localhost", "127.0.0.1", "::1")
Handler = Callable[[Request], Awaitable[object]]


class Form(BaseModel):
    state: FormState = FormState()
    event: Event | None = None  # What the user did to that state.
    values: dict[str, str | bool | list[str] | None] = Field({}, max_length=len(OPTIONS))  # Rewards to try.
    row: int | None = None
    cells: list[str] | None = None  # The fingerprints of those on screen; None until their tab is opened.
    text: str = ""  # An answer to score, a search, or the name of a repository.
    answer: str = ""  # The reference to score against.


class Routes:
    def __init__(self, service: Service, can_publish: bool) -> None:
        self._service, self._can_publish = service, can_publish
        self._hub_threads = ThreadPoolExecutor(16)  # Apart, so that a slow Hub holds up nothing else.

    def table(self) -> list[Route]:
        handlers = [self.preview, self.rewards, self.upload, self.progress, self.change, self.search]
        if self._can_publish:
            handlers.append(self.publish)
        named: dict[str, Handler] = {each.__name__: each for each in handlers}
        named |= {what: partial(self.download, what) for what in jobs.DOWNLOADS}
        routes = [Route(f"/page/{name}", _answering(each), methods=["POST"]) for name, each in named.items()]
        return [*routes, Route("/page/samples/{name}", _sample)]

    async def change(self, request: Request) -> object:
        form = await _read_form(request)
        return await self._service.change(request.headers[VISITOR], form.state, form.event)

    async def preview(self, request: Request) -> object:
        form = await _read_form(request)
        return await self._run(request, form, jobs.preview, form.row, form.cells)

    async def download(self, what: str, request: Request) -> object:
        return _attachment(*await self._run(request, await _read_form(request), jobs.build, what))

    async def rewards(self, request: Request) -> object:
        visitor, form = request.headers[VISITOR], await _read_form(request)
        recipe = await self._service.read_form(visitor, form.values)
        return {"scores": await self._service.try_rewards(visitor, recipe, form.text, form.answer)}

    async def upload(self, request: Request) -> object:
        uploads, name = self._service.uploads, request.query_params.get("name", "")
        if request.headers.get("content-type", "").startswith("multipart/form-data"):
            path = await uploads.receive_several(name, request.headers, request.stream())
        else:
            path = await uploads.receive(name, request.stream())
        return {"name": path.name, "token": path.parent.name}

    async def progress(self, request: Request) -> object:
        worker = self._service.workers.own.get(request.headers[VISITOR])
        return {"rows": worker.rows_read.value if worker else 0}

    async def search(self, request: Request) -> object:
        models, text = request.query_params.get("key") == "model.id", (await _read_form(request)).text[:100]
        return await asyncio.wrap_future(self._hub_threads.submit(search_hub, models, text))

    async def publish(self, request: Request) -> object:
        token, form = token_of(request.session), await _read_form(request)
        notebook, second_file = await self._run(request, form, jobs.build_to_publish)
        links = await asyncio.wrap_future(self._hub_threads.submit(publish, token, form.text, notebook))
        return {"links": links, "secondFile": second_file}

    async def _run(self, request: Request, form: Form, job: Callable[..., Result], *more: object) -> Result:
        service, visitor, state = self._service, request.headers[VISITOR], form.state
        recipe = await service.read_form(visitor, state.document())
        places = Places(service.find_uploads(state, recipe), self._is_local(request))
        return await service.run(visitor, recipe, places, job, *more, state=state)

    def _is_local(self, request: Request) -> bool:
        """A proxy or a tunnel in front of a loopback server brings strangers."""
        forwarded = any("forwarded" in name or name == "x-real-ip" for name in request.headers)
        same_site = request.headers.get("sec-fetch-site", "same-origin") == "same-origin"
        return not self._service.hosted and request.url.hostname in LOOPBACK and same_site and not forwarded


def _answering(handler: Handler) -> Handler:
    async def answer(request: Request) -> Response:
        if not request.headers.get(VISITOR):
            return Response("Only the page asks here. Programs use /build and /check.", 400)
        try:
            result = await handler(request)
        except ClientDisconnect:
            return Response(status_code=400)
        except RecipeError as error:
            return JSONResponse(refusal(error), 422)
        return result if isinstance(result, Response) else JSONResponse(result)

    return answer


def refusal(error: RecipeError) -> dict[str, object]:
    problems = error.problems
    return {
        "message": in_plain_text(problems),
        "codes": [problem.code for problem in problems],
        "errors": [problem.key for problem in problems],
        "fields": field_errors(problems),
        "panels": {"verdict": refusal_panel(len(problems)), "problems": problems_panel(problems)},
    }


async def _read_form(request: Request) -> Form:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_FORM_BYTES:
            message = "The form holds over 1 MB of text. Put long texts in the data file."
            raise RecipeError.about("", message, code="form_too_large")
    try:
        return Form.model_validate_json(body)
    except ValidationError:
        message = "The form could not be read. Choose Start over."
        raise RecipeError.about("", message, code="unreadable_form") from None


def _attachment(name: str, content: bytes) -> Response:
    headers = {"X-File-Name": quote(name), "Cache-Control": "no-store"}
    return Response(content, media_type="application/octet-stream", headers=headers)


async def _sample(request: Request) -> Response:
    name = request.path_params["name"]
    return FileResponse(SAMPLES[name], filename=name) if name in SAMPLES else Response(status_code=404)
