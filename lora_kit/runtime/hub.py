"""The way to the Hub: the token, its limits on requests, and one commit of the model."""

import functools
import os
import threading
import time
from collections.abc import Generator, Iterable
from contextlib import suppress
from pathlib import Path

import httpx2
import huggingface_hub
from huggingface_hub import errors as hub_errors
from huggingface_hub.utils import _http as hub_http

from .hosts import hosted_platform, read_notebook_secret
from .weight_files import loaded_weight_files

DOWNLOAD: list[threading.Thread] = []  # The newest. An earlier one stops after its current file.
TOKEN_ADVICE = (
    "Create one at https://huggingface.co/settings/tokens, add it as HF_TOKEN (Colab: Secrets, the key icon; "
    "Kaggle: Add-ons > Secrets; elsewhere: an environment variable), then run again."
)


class RetryRefusals(httpx2.Auth):
    """Drops a bad token and waits out a 429. The libraries wait only for files, and hide some failures."""

    def auth_flow(self, request: httpx2.Request) -> Generator[httpx2.Request, httpx2.Response, None]:
        for tries_left in (2, 1, 0):
            response = yield request
            refused = response.status_code in (401, 429)
            from_hub = refused and str(request.url).startswith(huggingface_hub.constants.ENDPOINT)
            if from_hub and response.status_code == 401 and request.headers.pop("authorization", ""):
                print("Your Hugging Face token is invalid or expired, so it is not used.")
                huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN = True
            elif not from_hub or response.status_code != 429:
                return
            elif tries_left:
                limit = hub_http.parse_ratelimit_headers(response.headers)
                wait = limit.reset_in_seconds if limit else hub_http._parse_retry_after(response.headers)
                print(f"The Hub limits requests. Waiting {wait or 10} seconds.")
                time.sleep((wait or 10) + 1)
        raise RuntimeError(f"The Hub still limits requests. A free token lifts the limit. {TOKEN_ADVICE}")


def connect_to_hub() -> None:
    """Make every library send your token, if there is one, and none of them ask Colab for it again."""
    client = functools.partial(httpx2.Client, auth=RetryRefusals(), follow_redirects=True, timeout=None)
    hooks = {"request": [hub_http.hf_request_event_hook]}
    hub_http.set_client_factory(functools.partial(client, event_hooks=hooks))
    token = os.environ["HF_TOKEN"] = read_notebook_secret("HF_TOKEN") or os.getenv("HF_TOKEN", "").strip()
    found = token or Path(huggingface_hub.constants.HF_TOKEN_PATH).is_file() or not hosted_platform()
    usable = found and token.isascii() and token.isprintable()  # No header can carry other characters.
    huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN = not usable


def pin_revision(model_id: str, revision: str | None) -> str | None:
    """Stop now if the model cannot be had. The result knows its commit, so a cached file needs no request."""
    if Path(model_id).is_dir():
        return revision
    page = f"https://huggingface.co/{model_id}"
    try:
        config = huggingface_hub.hf_hub_download(model_id, "config.json", revision=revision)
        return huggingface_hub.ResolvedRevision(Path(config).parent.name, revision, model_id)
    except hub_errors.GatedRepoError:
        problem = f"is gated. It needs a token of an account that was approved at {page}. {TOKEN_ADVICE}"
    except (hub_errors.RepositoryNotFoundError, hub_errors.HFValidationError):
        problem = f"is neither a folder here nor at {page}. A private one needs a token. {TOKEN_ADVICE}"
    except hub_errors.RevisionNotFoundError:
        problem = f"has no revision '{revision}'. Choose a branch, tag or commit from {page}."
    except hub_errors.RemoteEntryNotFoundError:
        problem = f"has no config.json. If {page} is an adapter or GGUF files, name their base model."
    except (hub_errors.LocalEntryNotFoundError, httpx2.HTTPError) as error:
        problem = f"could not be reached. On Kaggle, turn on Internet.\n{error.__cause__ or error}"
    raise RuntimeError(f"The model {model_id} {problem}") from None


def weights_to_download(model_id: str, revision: str | None) -> dict[str, int]:
    """The size of each file of weights that transformers will load and that is not cached, by name."""

    def fetch(name: str) -> Path:
        return Path(huggingface_hub.hf_hub_download(model_id, name, revision=revision))

    sizes: dict[str, int] = {}
    weights: list[str] = []
    if not Path(model_id).is_dir():
        with suppress(httpx2.HTTPError, OSError):  # Then the cached copy is used.
            info = huggingface_hub.model_info(model_id, revision=revision, files_metadata=True, timeout=30)
            sizes = {file.rfilename: file.size or 0 for file in info.siblings or []}
            weights = loaded_weight_files(sizes, fetch)
    cached = functools.partial(huggingface_hub.try_to_load_from_cache, model_id, revision=revision)
    return {name: sizes[name] for name in weights if not cached(name)}


def count_bytes_to_download(model_id: str, revision: str | None) -> int:
    """The size of the model's weights that are not on this machine yet."""
    return sum(weights_to_download(model_id, revision).values())


def start_download(model_id: str, revision: str | None, names: Iterable[str]) -> threading.Thread:
    """Download the named files in the background. Join the result before loading the model."""

    def download() -> None:
        with suppress(Exception):  # Loading the model tries again, and says what is wrong.
            for name in filter(lambda _: [thread] == DOWNLOAD, names):
                huggingface_hub.hf_hub_download(model_id, name, revision=revision)

    DOWNLOAD[:] = [thread := threading.Thread(target=download, daemon=True)]
    thread.start()
    return thread
