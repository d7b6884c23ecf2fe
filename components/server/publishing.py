"""Saves a notebook to a signed-in visitor's own Hub account, from where Colab and Kaggle can open it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import PurePath
from time import time

from notebook_builder.data.records import Source
from notebook_builder.plan.kaggle_size import KAGGLE_NOTEBOOK_BYTES
from notebook_builder.plan.plan import Plan
from notebook_builder.recipe import RecipeError
from notebook_builder.recipe.file_options import FILE_OPTIONS
from notebook_builder.recipe.outputs import HUB_NAME
from notebook_builder.recipe.problems import quote


def token_of(session: Mapping[str, Mapping[str, str | float]]) -> str:
    """The visitor's own token, as Gradio's sign-in leaves it in their cookie."""
    signed_in = session.get("oauth_info") or {}
    if not signed_in.get("access_token") or float(signed_in.get("expires_at", 0)) < time():
        message = "Sign in with Hugging Face first. The form stays as it is."
        raise RecipeError.about("", message, code="not_signed_in")
    return str(signed_in["access_token"])


def without_files(plan: Plan, keys: Collection[str]) -> Plan:
    """With the rows in the second file, and neutral names for the files of these options: a name can tell much."""
    names = {key: FILE_OPTIONS[key].part + PurePath(plan.recipe.get(key)).suffix for key in keys}

    def renamed(source: Source) -> Source:
        name = names.get(source.key if plan.recipe.get(source.key) else "data.source")
        return replace(source, name=name or source.name)

    selection = plan.data.selection
    selection = replace(
        selection,
        train=renamed(selection.train),
        evaluation=selection.evaluation and renamed(selection.evaluation),
        new_rows_name=names.get("predict.source", selection.new_rows_name),
        embeds=False,
    )
    return replace(plan, recipe=plan.recipe.override(names), data=replace(plan.data, selection=selection))


def publish(token: str, name: str, notebook: bytes) -> dict[str, str]:
    """Makes a new public repository, so nothing of the visitor's is overwritten or made public unasked."""
    from httpx2 import HTTPError
    from huggingface_hub import HfApi

    if not re.fullmatch(HUB_NAME, name):
        message = f"{quote(name)} will not do: use letters, digits, - _ and . in the name."
        raise RecipeError.about("", message, code="invalid_repository_name")
    hub = HfApi(token=token)
    try:
        repository = hub.create_repo(f"{hub.whoami()['name']}/{name}", private=False).repo_id
        hub.upload_file(path_or_fileobj=notebook, path_in_repo="notebook.ipynb", repo_id=repository)
    except (HTTPError, OSError) as error:
        status = getattr(getattr(error, "response", None), "status_code", 0)
        causes = {
            401: ("sign_in_expired", "The Hub no longer accepts your sign-in. Sign in again."),
            403: (
                "sign_in_read_only",
                "Your sign-in does not allow a new repository. Sign in again, and allow it.",
            ),
            409: ("repository_exists", f"You have a repository named {name} already. Choose another name."),
        }
        code, message = causes.get(status, ("publish_failed", "The Hub did not take it. Try again later."))
        raise RecipeError.about("", message, code=code) from None
    page = f"{hub.endpoint}/{repository}"
    links = {"Open in Colab": f"{page}/colab"}
    if len(notebook) < KAGGLE_NOTEBOOK_BYTES:
        links["Open in Kaggle"] = f"{page}/kaggle"
    return links | {"See it on the Hub": page}
