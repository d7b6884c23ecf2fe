"""What the stand-in Hub holds: users, repositories and their commits."""

import hashlib
import json
import math
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import yaml

LFS_SUFFIXES = (".safetensors", ".parquet", ".bin", ".pt", ".pth", ".gguf", ".zip")


class Refusal(Exception):
    """An error response, with the headers that huggingface_hub reads."""

    def __init__(self, status, message, code=None, **body):
        self.status = status
        self.body = {"error": message, **body}
        self.headers = {"X-Error-Message": message} | ({"X-Error-Code": code} if code else {})


@dataclass
class User:
    name: str
    write: bool
    approved: list
    orgs: list

    def owns(self, repo_id):
        return repo_id.split("/")[0] in (self.name, *self.orgs)


@dataclass
class Blob:
    content: bytes
    lfs: bool

    @cached_property
    def git_oid(self):
        return hashlib.sha1(b"blob %d\0" % len(self.content) + self.content).hexdigest()

    @cached_property
    def etag(self):
        return hashlib.sha256(self.content).hexdigest() if self.lfs else self.git_oid


@dataclass
class Repo:
    id: str
    gated: bool = False
    private: bool = False
    commits: dict = field(default_factory=dict)  # sha -> {path: Blob}
    refs: dict = field(default_factory=dict)  # branch -> sha
    configs: dict = field(default_factory=dict)  # data sets only: config -> {split: Arrow table}

    def commit(self, files, branch="main", squash=False):
        blobs = {
            path: content if isinstance(content, Blob) else Blob(content, path.endswith(LFS_SUFFIXES))
            for path, content in sorted(files.items())
        }
        identity = [self.id, self.refs.get(branch), {path: blob.etag for path, blob in blobs.items()}]
        sha = hashlib.sha1(json.dumps(identity).encode()).hexdigest()
        self.commits[sha], self.refs[branch] = blobs, sha
        if squash:
            self.commits = {kept: self.commits[kept] for kept in self.refs.values()}
        return sha

    def at(self, revision):
        """The commit id and files of a branch or commit."""
        sha = self.refs.get(revision, revision)
        if sha not in self.commits:
            raise Refusal(404, f"Invalid rev id: {revision}", "RevisionNotFound")
        return sha, self.commits[sha]

    def info(self, revision, with_sizes):
        sha, files = self.at(revision)
        card = card_data(files["README.md"].content.decode()) if "README.md" in files else {}
        info = {
            "id": self.id,
            "author": self.id.split("/")[0],
            "sha": sha,
            "lastModified": "2026-01-01T00:00:00.000Z",
            "private": self.private,
            "gated": "manual" if self.gated else False,
            "disabled": False,
            "downloads": 0,
            "likes": 0,
            "tags": [f"license:{card['license']}"] if "license" in card else [],
            "siblings": [sibling(path, blob, with_sizes) for path, blob in files.items()],
        }
        if card:
            info["cardData"] = card
        if "config.json" in files:
            config = json.loads(files["config.json"].content)
            # The Hub shows only this much of a config; the rest needs the file.
            info["config"] = {key: config[key] for key in ("architectures", "model_type") if key in config}
        if parameters := count_parameters(files):
            info["safetensors"] = {"parameters": parameters, "total": sum(parameters.values())}
        return info

    def entries(self, revision):
        """Every folder and file, as the tree and paths-info routes describe them."""
        sha, files = self.at(revision)
        folders = {path[:at] for path in files for at, character in enumerate(path) if character == "/"}
        listed = [{"type": "directory", "oid": sha, "size": 0, "path": path} for path in sorted(folders)]
        for path, blob in files.items():
            entry = {"type": "file", "oid": blob.git_oid, "size": len(blob.content), "path": path}
            if blob.lfs:
                entry["lfs"] = {"oid": blob.etag, "size": len(blob.content), "pointerSize": 134}
            listed.append(entry)
        return listed


def sibling(path, blob, with_sizes):
    entry = {"rfilename": path}
    if with_sizes:
        entry |= {"blobId": blob.git_oid, "size": len(blob.content)}
        if blob.lfs:
            entry["lfs"] = {"sha256": blob.etag, "size": len(blob.content), "pointerSize": 134}
    return entry


def card_data(text):
    if not text.startswith("---\n"):
        return {}
    return yaml.safe_load(text[4:].split("\n---")[0]) or {}


def count_parameters(files):
    counts = Counter()
    for path, blob in files.items():
        if path.startswith("model") and path.endswith(".safetensors"):
            length = int.from_bytes(blob.content[:8], "little")
            if length > len(blob.content):
                continue
            for name, tensor in json.loads(blob.content[8 : 8 + length]).items():
                if name != "__metadata__":
                    counts[tensor["dtype"]] += math.prod(tensor["shape"])
    return dict(counts)
