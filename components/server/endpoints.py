"""The named API: /build and /check. They never read a path, on any machine."""

from typing import Any

import gradio as gr

from notebook_builder.api import describe_refusal
from notebook_builder.recipe import RecipeError

from . import jobs
from .places import Places
from .service import Service


def add_endpoints(service: Service) -> None:
    async def build(recipe: str) -> str:
        """Takes a recipe as YAML, and returns the text of its notebook."""
        try:
            parsed, _ = await service.read(_caller(), str(recipe))
            return (await service.run(_caller(), parsed, Places(), jobs.build))[1].decode()
        except RecipeError as error:
            raise gr.Error(str(error), print_exception=False) from None

    async def check(recipe: str) -> dict[str, Any]:
        """Takes a recipe as YAML, and returns what `lora-notebook check --json` prints."""
        try:
            parsed, notices = await service.read(_caller(), str(recipe))
            return await service.run(_caller(), parsed, Places(), jobs.check, notices)
        except RecipeError as error:
            return describe_refusal(error.problems)

    gr.api(build, api_name="build", concurrency_limit=None)
    gr.api(check, api_name="check", concurrency_limit=None)


def _caller() -> str:
    request = gr.context.LocalContext.request.get(None)
    return f"api {request and request.session_hash}"
