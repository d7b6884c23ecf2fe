"""Fail first: check tokens, access and disk space before anything large is downloaded."""

import fnmatch
import functools
import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import httpx2
import huggingface_hub
from huggingface_hub import errors as hub_errors
from huggingface_hub.utils import _http as hub_http

HUB_OUTAGES = (httpx2.HTTPError, hub_errors.OfflineModeIsEnabled)
TOKEN_ADVICE = (
    "Create one at https://huggingface.co/settings/tokens, add it as HF_TOKEN (Colab: Secrets, the key icon; "
    "Kaggle: Add-ons > Secrets; elsewhere: an environment variable), then run again."
)


def hosted_platform() -> str | None:
    if "KAGGLE_KERNEL_RUN_TYPE" in os.environ:  # First, since Kaggle's image is built on Colab's.
        return "kaggle"
    return "colab" if "COLAB_RELEASE_TAG" in os.environ or "google.colab" in sys.modules else None


def read_notebook_secret(name: str) -> str | None:
    with suppress(Exception):  # Missing, withheld, or Colab's dialog went unanswered and timed out.
        if hosted_platform() == "kaggle":
            return import_module("kaggle_secrets").UserSecretsClient().get_secret(name).strip() or None
        if hosted_platform() == "colab":
            return import_module("google.colab.userdata").get(name).strip() or None
    return None


class RetryRefusals(httpx2.Auth):
    """Drops a bad token and waits out a 429. The libraries wait only for files, and hide some failures."""

    def auth_flow(self, request: httpx2.Request) -> Generator[httpx2.Request, httpx2.Response, None]:
        for tries_left in (2, 1, 0):
            response = yield request
            from_hub = str(request.url).startswith(huggingface_hub.constants.ENDPOINT)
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
    hub_http.set_client_factory(lambda: client(event_hooks={"request": [hub_http.hf_request_event_hook]}))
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


def count_bytes_to_download(model_id: str, revision: str | None) -> int:
    sizes: dict[str, int] = {}
    if not Path(model_id).is_dir():
        with suppress(httpx2.HTTPError, hub_errors.OfflineModeIsEnabled):  # Then the cached copy is used.
            info = huggingface_hub.model_info(model_id, revision=revision, files_metadata=True, timeout=30)
            sizes = {file.rfilename: file.size or 0 for file in info.siblings or []}
    # Many repositories hold the weights in several formats; transformers fetches one.
    weights = fnmatch.filter(sizes, "model[.-]*safetensors") or fnmatch.filter(sizes, "pytorch_model*")
    cached = functools.partial(huggingface_hub.try_to_load_from_cache, model_id, revision=revision)
    return sum(sizes[name] for name in weights if not cached(name))


def find_secret(name: str) -> str | None:
    return os.environ.get(name, "").strip() or read_notebook_secret(name)


def how_to_add_secret(name: str) -> str:
    if hosted_platform() == "kaggle":
        return f"add it as {name} under Add-ons > Secrets and tick it for this notebook"
    if hosted_platform() == "colab":
        return f"add it as {name} under Secrets (the key icon on the left) and turn on Notebook access"
    return f"set it as the environment variable {name}"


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


def check_model_access(model_id: str, revision: str | None = None) -> int:
    """For a model that needs a token: tells the causes of a refusal apart. Returns the bytes to download."""
    if Path(model_id).is_dir():
        return 0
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
        return 0
    return count_bytes_to_download(model_id, revision)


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


def open_hub_repo(repo_id: str, private: bool, token: str) -> str:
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
    if private and not api.model_info(repo_id, timeout=30).private:
        raise RuntimeError(
            f"{repo_id} already exists and is public, but this upload is meant to be private. "
            f"Choose another name, or make it private at https://huggingface.co/{repo_id}/settings."
        )
    return repo_id


def check_write_access(repo_id: str, private: bool) -> str:
    """Stop now if an upload would be refused later. Creates the repository and returns its full id."""
    problem = f"No token was found. {how_to_add_hub_token('write')}"
    try:
        huggingface_hub.utils.validate_repo_id(repo_id)
        for token in hub_tokens_to_try():
            try:
                full_id = open_hub_repo(repo_id, private, token)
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


def nearest_existing(folder: str | Path) -> Path:
    path = Path(folder).expanduser().resolve()
    return next(place for place in (path, *path.parents) if place.exists())


def check_disk_space(folder: str | Path, needed_bytes: float, download: float = 0) -> None:
    """The download counts only where it goes to the same disk. On Kaggle it does not."""
    place, cache = nearest_existing(folder), nearest_existing(huggingface_hub.constants.HF_HUB_CACHE)
    if place.stat().st_dev == cache.stat().st_dev:
        needed_bytes += download
    if (free := shutil.disk_usage(place).free) < needed_bytes:
        raise RuntimeError(
            f"{folder} needs {needed_bytes / 1e9:.2f} GB, but its disk has {free / 1e9:.2f} GB free. "
            "Delete files there (on Google Drive, empty the trash too) or choose a smaller model."
        )


def mount_drive() -> Path:
    """Ask for Google Drive, and return its My Drive folder."""
    if hosted_platform() != "colab":
        raise RuntimeError("Only Colab can mount Google Drive. Keep checkpoints on the Hub or on this disk.")
    from google.colab import drive

    mount_point = (Path("/content") if Path("/content").is_dir() else Path.cwd()) / "drive"
    try:
        drive.mount(str(mount_point))
    except Exception as error:  # a refused consent arrives as one of several errors
        raise RuntimeError(
            f"Google Drive was not mounted ({error}). Run again and allow everything that its window asks."
        ) from None
    return mount_point / "MyDrive"


def log_online_or_offline(tracker: str, key_name: str, offline: dict[str, str], folder: Path) -> None:
    if offline.items() <= os.environ.items():
        print(f"{tracker} logs offline, in {folder}.")
    elif key := find_secret(key_name):
        os.environ[key_name] = key
    else:
        os.environ.update(offline)
        print(
            f"{tracker} has no key, so it logs offline, in {folder}. "
            f"To log online, {how_to_add_secret(key_name)}, then restart the session."
        )


def prepare_trackers(
    report_to: list[str],
    output_dir: str | Path,
    project: str = "",
    logging_dir: str = "",
    wandb_entity: str = "",
    wandb_group: str = "",
    wandb_tags: Sequence[str] = (),
) -> None:
    """Set the trackers up so that none waits for a login. Call it before trl, which imports them."""
    folder = Path(output_dir).resolve()
    if report_to:
        folder.mkdir(parents=True, exist_ok=True)
    names = {
        **dict.fromkeys(("WANDB_PROJECT", "MLFLOW_EXPERIMENT_NAME", "COMET_PROJECT_NAME"), project),
        "WANDB_ENTITY": wandb_entity,
        "WANDB_RUN_GROUP": wandb_group,
        "WANDB_TAGS": ",".join(wandb_tags),
    }
    os.environ.update({name: value for name, value in names.items() if value})
    if "tensorboard" in report_to:
        # In a shared folder, each run needs one of its own to show as a curve of its own.
        logs = (
            Path(logging_dir).expanduser().resolve() / folder.name if logging_dir else folder / "tensorboard"
        )
        os.environ["TENSORBOARD_LOGGING_DIR"] = str(logs)
        print(f"TensorBoard logs in {logs}.")
    if "wandb" in report_to:
        os.environ.update(WANDB_DIR=str(folder), WANDB_ERROR_REPORTING="false")
        log_online_or_offline(
            "Weights & Biases", "WANDB_API_KEY", {"WANDB_MODE": "offline"}, folder / "wandb"
        )
    if "comet_ml" in report_to:
        os.environ.update(COMET_OFFLINE_DIRECTORY=str(folder / "comet"), COMET_ERROR_TRACKING_ENABLE="false")
        # Comet would otherwise keep the notebook's code and output, with your rows in them, and ask
        # the cloud's metadata service about this machine.
        for extra in ("CODE", "OUTPUT_LOGGER", "ENV_DETAILS"):
            os.environ[f"COMET_AUTO_LOG_{extra}"] = "false"
        log_online_or_offline("Comet", "COMET_API_KEY", {"COMET_START_ONLINE": "false"}, folder / "comet")
    if "mlflow" in report_to:
        os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_ALLOW_FILE_STORE="true")
        if os.environ.get("MLFLOW_TRACKING_URI", "file:").startswith("file:"):  # a server of yours is kept
            os.environ["MLFLOW_TRACKING_URI"] = (folder / "mlruns").as_uri()
            print(f"MLflow logs in {folder / 'mlruns'}.")
    if "trackio" in report_to:
        os.environ["TRACKIO_DIR"] = str(folder / "trackio")
        import trackio

        # On Colab and Kaggle its embedded dashboard would open a public link that can also write.
        trackio.init = functools.partial(trackio.init, embed=False)
        print(f"Trackio logs in {trackio.utils.TRACKIO_DIR}. To see the curves, run trackio.show().")
    if "azure_ml" in report_to and "AZUREML_RUN_ID" not in os.environ:
        print(
            "Azure ML keeps nothing here: AZUREML_RUN_ID is not set. Submit this as an Azure ML job for that."
        )
