"""For gated and private repositories, and for uploads: finding a token that works, or why none does."""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import httpx2
import huggingface_hub
from huggingface_hub import errors as hub_errors

from .hosts import hosted_platform, how_to_add_secret, read_notebook_secret
from .hub import pin_revision

HUB_OUTAGES = (httpx2.HTTPError, hub_errors.OfflineModeIsEnabled)


def how_to_add_hub_token(role: str) -> str:
    page = "https://huggingface.co/settings/tokens"
    return f"Create a {role} token at {page}, {how_to_add_secret('HF_TOKEN')}, then run again."


def saved_hub_token() -> str | None:
    """The token in the environment or from a login. With neither, get_token() would open Colab's dialog."""
    saved = os.environ.get("HF_TOKEN", "").strip() or Path(huggingface_hub.constants.HF_TOKEN_PATH).is_file()
    return huggingface_hub.get_token() if saved or not hosted_platform() else None


def hub_tokens_to_try() -> Iterator[str]:
    if saved := saved_hub_token():
        yield saved
    # Also after a saved token was refused: the secret may have been replaced since.
    if (secret := read_notebook_secret("HF_TOKEN")) and secret != saved:
        yield secret


def use_hub_token(token: str | None) -> None:
    """Make every library send this token, or send none and look for none."""
    if token and token != saved_hub_token():  # a login's token stays in its file, where it is renewed
        os.environ["HF_TOKEN"] = token
    os.environ["HF_HUB_DISABLE_IMPLICIT_TOKEN"] = "0" if token else "1"
    huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN = not token


def hub_refusal(ask: Callable[[str | bool], object], token: str | bool) -> str | None:
    """Why the Hub turns this token away: "gated", "unseen" or "token". None if it does not."""
    if isinstance(token, str) and not (token.isascii() and token.isprintable()):
        return "token"  # no header can carry it, and the client's error would print it
    try:
        ask(token)
    except hub_errors.HfHubHTTPError as error:
        if token and error.response.status_code == 401:
            return "token"
        if isinstance(error, hub_errors.GatedRepoError):
            return "gated"
        if isinstance(error, hub_errors.RepositoryNotFoundError):
            return "unseen"
        if token and error.response.status_code == 403:  # a fine-grained token without the permission
            return "gated"
        raise
    return None


def gain_hub_access(ask: Callable[[str | bool], object], what: str, page: str) -> None:
    """Settle on a token that the Hub accepts, or on none. Else say which of the causes it is."""
    saved = saved_hub_token()
    refusal = hub_refusal(ask, saved or False)
    if not refusal:
        use_hub_token(saved)
        return
    if refusal == "token" and not hub_refusal(ask, False):
        use_hub_token(None)  # An expired token would get even an open download refused.
        return
    secret = read_notebook_secret("HF_TOKEN")
    if secret and secret != saved and not (refusal := hub_refusal(ask, secret)):
        use_hub_token(secret)
        return
    if not (saved or secret):
        advice = {
            "gated": f"{what} is gated, and no token was found. Accept its terms at {page}.",
            "unseen": f"{what} does not exist, or is private and no token was found. Check its name: {page}.",
        }
        raise RuntimeError(f"{advice[refusal]} {how_to_add_hub_token('read')}")
    advice = {
        "token": f"{what} needs a token, and yours is invalid or expired. {how_to_add_hub_token('read')}",
        "gated": f"{what} is gated, and your token is not approved for it. Ask for access at {page} and "
        "run again once it is granted. A fine-grained token also needs the permission for gated repos.",
        "unseen": f"{what} does not exist, or your token may not see it. Check the name at {page}.",
    }
    raise RuntimeError(advice[refusal])


def describe_hub_outage(what: str, error: Exception) -> str:
    status = getattr(getattr(error, "response", None), "status_code", None)
    cause = f"it answered {status}" if status else type(error).__name__
    remedy = "Turn on Internet under Settings" if hosted_platform() == "kaggle" else "Check the connection"
    return f"The Hub could not be reached for {what} ({cause}). {remedy}, or run again in a few minutes."


def cached_model_file(model_id: str, name: str, revision: str | None) -> Path | None:
    path = huggingface_hub.try_to_load_from_cache(model_id, name, revision=revision)
    return Path(path) if isinstance(path, str) else None


def model_is_cached(model_id: str, revision: str | None) -> bool:
    weights = ["model.safetensors"]
    if index := cached_model_file(model_id, "model.safetensors.index.json", revision):
        weights = list(set(json.loads(index.read_text())["weight_map"].values()))
    return all(cached_model_file(model_id, name, revision) for name in ["config.json", *weights])


def check_model_access(model_id: str, revision: str | None = None) -> None:
    """For a model that needs a token: tells the causes of a refusal apart."""
    if Path(model_id).is_dir():
        return
    what, page = f"The model {model_id}", f"https://huggingface.co/{model_id}"
    try:
        url = huggingface_hub.hf_hub_url(model_id, "config.json", revision=revision)
        gain_hub_access(lambda token: huggingface_hub.get_hf_file_metadata(url, token=token), what, page)
    except (hub_errors.HFValidationError, hub_errors.RevisionNotFoundError, hub_errors.EntryNotFoundError):
        pin_revision(model_id, revision)  # It raises, in plain words.
    except HUB_OUTAGES as error:
        if not model_is_cached(model_id, revision):
            raise RuntimeError(describe_hub_outage(f"the model {model_id}", error)) from None
        print(f"The Hub is out of reach, so the copy of {model_id} on this disk is used.")


def check_file_access(place: str, name: str) -> None:
    """Stop now if an adapter's or a tokenizer's file cannot be had. A private one gets your token."""
    if Path(place).expanduser().is_dir():
        return
    try:
        url = huggingface_hub.hf_hub_url(place, name)
        page = f"https://huggingface.co/{place}"
        gain_hub_access(lambda token: huggingface_hub.get_hf_file_metadata(url, token=token), place, page)
        return
    except hub_errors.HFValidationError:
        problem = f"{place!r} is neither a folder here nor a Hub id such as owner/name."
    except hub_errors.RemoteEntryNotFoundError:
        problem = f"{place} has no {name}."
    except HUB_OUTAGES as error:
        if cached_model_file(place, name, None):
            return
        problem = describe_hub_outage(place, error)
    raise RuntimeError(problem) from None


def dataset_is_cached(dataset_id: str) -> bool:
    from datasets import config, naming

    *owner, name = dataset_id.split("/")
    folder = Path(config.HF_DATASETS_CACHE, "___".join([*owner, naming.camelcase_to_snakecase(name)]))
    return any(folder.glob("*/*/*/dataset_info.json"))


def check_dataset_access(dataset_id: str) -> None:
    """Stop now if the data set cannot be had."""
    if Path(dataset_id).is_dir():
        return
    what, page = f"The data set {dataset_id}", f"https://huggingface.co/datasets/{dataset_id}"
    try:
        huggingface_hub.utils.validate_repo_id(dataset_id)
        gain_hub_access(
            lambda token: huggingface_hub.auth_check(dataset_id, repo_type="dataset", token=token), what, page
        )
        return
    except hub_errors.HFValidationError:
        problem = f"{dataset_id!r} is neither a folder here nor a Hub id such as owner/name."
    except HUB_OUTAGES as error:
        if isinstance(error, hub_errors.HfHubHTTPError) and error.response.status_code in (403, 404):
            return  # a mirror that offers no access check: the download itself will tell
        if dataset_is_cached(dataset_id):
            print(f"The Hub is out of reach, so the copy of {dataset_id} on this disk is used.")
            return
        problem = describe_hub_outage(f"the data set {dataset_id}", error)
    raise RuntimeError(problem) from None


def open_hub_repo(repo_id: str, private: bool, named: bool, token: str) -> str:
    """Create the repository if need be. Raises PermissionError if this token cannot write to it."""
    api = huggingface_hub.HfApi(token=token)
    if hub_refusal(lambda token: api.whoami(cache=True), token):
        raise PermissionError(f"Your token is invalid or expired. {how_to_add_hub_token('write')}")
    account = api.whoami(cache=True)
    if account.get("auth", {}).get("accessToken", {}).get("role") == "read":
        raise PermissionError(f"Your token can only read. {how_to_add_hub_token('write')}")
    repo_id = repo_id if "/" in repo_id else f"{account['name']}/{repo_id}"
    try:
        api.create_repo(repo_id, private=private, exist_ok=True)
        api.auth_check(repo_id, write=True)  # create_repo passes for any repository that it can see
    except hub_errors.HfHubHTTPError as error:
        if error.response.status_code not in (401, 403, 404):
            raise
        owners = ", ".join([account["name"], *(group["name"] for group in account.get("orgs", []))])
        raise PermissionError(
            f"Your token may not write there. Name a repository under one of yours ({owners}), "
            "or give the token write permission for this one."
        ) from None
    if named and private and not api.model_info(repo_id, timeout=30).private:
        raise RuntimeError(
            f"{repo_id} already exists and is public, but this upload is meant to be private. "
            f"Choose another name, or make it private at https://huggingface.co/{repo_id}/settings."
        )
    return repo_id


def check_write_access(repo_id: str, private: bool, named: bool = True) -> str:
    """Stop now if an upload would be refused later. Creates the repository and returns its full id.

    One that the user has not `named` may be public, since claim_repository then takes another.
    """
    problem = f"No token was found. {how_to_add_hub_token('write')}"
    try:
        huggingface_hub.utils.validate_repo_id(repo_id)
        for token in hub_tokens_to_try():
            try:
                full_id = open_hub_repo(repo_id, private, named, token)
            except PermissionError as error:
                problem = str(error)
            else:
                use_hub_token(token)
                return full_id
    except hub_errors.HFValidationError:
        problem = "Use a name or owner/name made of letters, digits, '-', '_' and '.'."
    except HUB_OUTAGES as error:
        problem = describe_hub_outage("a check", error)
    raise RuntimeError(f"Cannot upload to {repo_id}. {problem}") from None
