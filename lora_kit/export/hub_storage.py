"""Keep a run's checkpoints on the Hub, fetch them on a fresh runtime, and publish the result."""

import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

import huggingface_hub

from ..runtime.library import library_files
from ..train.files import list_files_under
from ..train.runs import SEAL, read_manifest
from .hub_repositories import PROJECT_FILE, claim_repository

# What a model is made of. Nothing else is published, so rows and sample answers stay with you.
PUBLISHED_FILES = (
    r".+\.(safetensors|safetensors\.index\.json|jinja|model|tiktoken)|(\w+_)?config\.json"
    r"|(head|tokenizer|vocab|added_tokens|special_tokens_map|tekken)\.json|(merges|vocab)\.txt"
    r"|(modules|config_sentence_transformers)\.json"
)
PUBLISHED_PLACES = r"(\d+_\w+/)?[^/]+|.+\.jinja"  # A SentenceTransformer has folders such as 1_Pooling.


def list_content(repo_id: str) -> set[str]:
    """A repository's files, less those that only describe it."""
    return set(huggingface_hub.list_repo_files(repo_id)) - {".gitattributes", "README.md", PROJECT_FILE}


def commit_to_hub(repo_id: str, files: dict[str, Path], stale: Iterable[str], message: str) -> None:
    """One commit, so that the Hub holds all of the change or none of it."""
    removed = [huggingface_hub.CommitOperationDelete(name) for name in stale if name not in files]
    added = [huggingface_hub.CommitOperationAdd(name, path) for name, path in files.items()]
    huggingface_hub.create_commit(repo_id, [*removed, *added], commit_message=message)


def choose_hub_checkpoints(newest: Path) -> set[Path]:
    """This checkpoint and the one before it, of the same run."""
    owners = {path: read_manifest(path / SEAL).get("identity") for path in newest.parent.glob("checkpoint-*")}
    steps = {path: path.name.removeprefix("checkpoint-") for path in owners if owners[path] == owners[newest]}
    by_step = sorted((path for path in steps if steps[path].isdigit()), key=lambda path: int(steps[path]))
    return set(by_step[: by_step.index(newest) + 1][-2:])


def worth_uploading(folder: Path) -> list[Path]:
    """What belongs on the Hub beside a checkpoint. None of it holds rows."""
    checkpoints = [seal.parent for seal in folder.glob(f"earlier/*/checkpoint-*/{SEAL}")]
    return [
        path.resolve() for path in (folder / "run.json", *folder.glob("earlier/*/run.json"), *checkpoints)
    ]


def upload_checkpoint(
    repo_id: str,
    output_dir: str | Path,
    checkpoint_folder: str | Path,
    extra_files: Iterable[str | Path] = (),
) -> bool:
    """Add a checkpoint to the Hub and drop the older ones beside it. A failure only warns.

    `extra_files` are files or folders in `output_dir`. One that is gone here is deleted there too.
    """
    root = Path(output_dir).resolve()

    def locate(path: str | Path) -> Path:
        return Path(path).resolve() if Path(path).resolve().is_relative_to(root) else root / path

    newest = locate(checkpoint_folder)
    try:
        sent = [newest, *map(locate, extra_files)]
        files = {file.relative_to(root).as_posix(): file for path in sent for file in list_files_under(path)}
        kept, on_hub = choose_hub_checkpoints(newest), huggingface_hub.list_repo_files(repo_id)
        stale = []
        for name in on_hub:
            path = root / name
            holder = next((folder for folder in path.parents if folder.parent == newest.parent), path)
            dropped = re.fullmatch(r"checkpoint-\d+", holder.name) and holder not in kept
            if dropped or any(path.is_relative_to(replaced) for replaced in sent):
                stale.append(name)
        # After a failed upload, what the Hub has under an older name may be missing or another run's.
        # Files that it already holds are not sent again.
        for folder in kept - {newest}:
            files |= {file.relative_to(root).as_posix(): file for file in list_files_under(folder)}
        commit_to_hub(repo_id, files, stale, f"Save {newest.name}")
    except Exception as error:  # whatever went wrong, it is not worth the run
        print(f"Warning: {newest.name} did not reach the Hub. Training goes on. {error}")
        return False
    # Deleted files count against your storage until history forgets them. A published model's history stays.
    if not {"config.json", "adapter_config.json"} & set(on_hub):
        try:
            huggingface_hub.super_squash_history(repo_id, commit_message=f"Save {newest.name}")
        except Exception as error:
            print(
                f"Warning: {newest.name} is on the Hub, but older ones still take up storage there. {error}"
            )
    return True


def download_run(repo_id: str, output_dir: str | Path) -> bool:
    """On a fresh runtime, fetch the run that the Hub holds. Returns whether anything came."""
    root = Path(output_dir)
    try:
        names = list_content(repo_id)
        # Whatever is on this disk is at least as new as its upload, and must not be mixed with older files.
        if not names or any((root / name).exists() and (root / name).stat().st_size for name in names):
            return False
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root, prefix=".download-") as staging:
            huggingface_hub.snapshot_download(repo_id, local_dir=staging)
            for name in names:
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                Path(staging, name).replace(root / name)
    except Exception as error:
        raise RuntimeError(
            f"The checkpoints in {repo_id} could not be fetched, and starting over would replace them. "
            f"Run again in a few minutes. {error}"
        ) from None
    return True


def push_folder(repo_id: str, folder: str | Path, card_path: str | Path | None = None) -> str:
    """Publish the adapter or merged model in `folder`, with its card and this library. Returns the address."""
    present = {path.relative_to(folder).as_posix(): path for path in list_files_under(Path(folder))}
    files = {name: path for name, path in present.items() if re.fullmatch(PUBLISHED_FILES, path.name)}
    files = {name: path for name, path in files.items() if re.fullmatch(PUBLISHED_PLACES, name)}
    if not any(name.endswith(".safetensors") for name in files):
        raise RuntimeError(f"{folder} holds no weights to upload. Run the cell that saves the model first.")
    try:
        # Weights or an adapter config left from an earlier push would be loaded in place of the new ones.
        on_hub = huggingface_hub.list_repo_files(repo_id)
        stale = [name for name in on_hub if "/" not in name and re.fullmatch(PUBLISHED_FILES, name)]
        stale += [name for name in on_hub if name.startswith("lora_kit/")]
        commit_to_hub(
            repo_id,
            files | library_files() | ({"README.md": Path(card_path)} if card_path else {}),
            stale,
            "Upload the fine-tuned model",
        )
    except Exception as error:
        raise RuntimeError(
            f"The upload to {repo_id} failed. The model is still in {folder}, so try again. {error}"
        ) from None
    if left_out := sorted(present.keys() - files.keys() - {"README.md", SEAL}):
        print(f"Not part of the model, so not uploaded: {', '.join(left_out)}")
    return f"{huggingface_hub.constants.ENDPOINT}/{repo_id}"


def upload_exports(folder: Path, exports: Iterable[str], name: str, project: str) -> None:
    """Upload each export to a private Hub repository of its own.

    It is private since an export may hold the rows' system prompt.
    """
    for export in filter(Path.exists, (folder / each for each in exports)):
        repo_id = claim_repository(f"{name}-{export.name}", project, private=True)
        files = {path.relative_to(export).as_posix(): path for path in list_files_under(export)}
        try:
            commit_to_hub(repo_id, files, list_content(repo_id), "Upload the exported model")
        except Exception as error:
            raise RuntimeError(f"The upload to {repo_id} failed. Run this cell again. {error}") from None
        print(f"Uploaded {export.name} to {huggingface_hub.constants.ENDPOINT}/{repo_id}")
