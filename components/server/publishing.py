"""Saves a notebook to a signed-in visitor's own Hub account, from where Colab and Kaggle can open it."""

import re
from collections.abc import Mapping
from time import time
from typing import Any

from notebook_builder.plan.kaggle_size import KAGGLE_NOTEBOOK_BYTES
from notebook_builder.recipe import RecipeError
from notebook_builder.recipe.outputs import HUB_NAME
from notebook_builder.recipe.problems import quote


def token_of(session: Mapping[str, Any]) -> str:
    """The visitor's own token, as Gradio's sign-in leaves it in their cookie."""
    signed_in = session.get("oauth_info") or {}
    if not signed_in.get("access_token") or signed_in.get("expires_at", 0) < time():
        raise RecipeError.about("", "Sign in with Hugging Face first. The form stays as it is.")
    return signed_in["access_token"]


def publish(
    token: str, name: str, notebook: bytes, rows: Mapping[str, bytes] | None = None
) -> dict[str, str]:
    """Makes a new public repository, so nothing of the visitor's is overwritten or made public unasked."""
    from httpx2 import HTTPError
    from huggingface_hub import HfApi

    if not re.fullmatch(HUB_NAME, name):
        raise RecipeError.about("", f"{quote(name)} will not do: use letters, digits, - _ and . in the name.")
    hub = HfApi(token=token)
    try:
        repository = hub.create_repo(f"{hub.whoami()['name']}/{name}", private=False).repo_id
        hub.upload_file(path_or_fileobj=notebook, path_in_repo="notebook.ipynb", repo_id=repository)
        for file, content in (rows or {}).items():
            hub.upload_file(path_or_fileobj=content, path_in_repo=file, repo_id=repository)
    except (HTTPError, OSError) as error:
        status = getattr(getattr(error, "response", None), "status_code", 0)
        causes = {
            401: "The Hub no longer accepts your sign-in. Sign in again.",
            403: "Your sign-in does not allow a new repository. Sign in again, and allow it.",
            409: f"You have a repository named {name} already. Choose another name.",
        }
        raise RecipeError.about("", causes.get(status, "The Hub did not take it. Try again later.")) from None
    page = f"{hub.endpoint}/{repository}"
    links = {
        f"Download {file}, the rows that it asks for": f"{page}/resolve/main/{file}?download=true"
        for file in rows or ()
    }
    links["Open in Colab"] = f"{page}/colab"
    if len(notebook) < KAGGLE_NOTEBOOK_BYTES:
        links["Open in Kaggle"] = f"{page}/kaggle"
    return links | {"See it on the Hub": page}
