"""The stand-in Hub's routes: one request in, one response out."""

import base64
import json
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qs, unquote

import yaml

from tests.support.hub_datasets import viewer_answer
from tests.support.hub_store import LFS_SUFFIXES, Blob, Refusal, Repo, card_data

REPO_API = r"/api/(model|dataset)s/([^/]+/[^/]+)"
NEW_REPO_FILES = {".gitattributes": b"*.safetensors filter=lfs diff=lfs merge=lfs -text\n"}


@dataclass
class Request:
    method: str
    path: str
    query: dict
    token: str | None
    status: int | None = None
    headers: dict = field(default_factory=dict, repr=False)
    body: bytes = field(default=b"", repr=False)


@dataclass
class Response:
    body: object  # bytes, or anything that JSON can hold
    status: int = 200
    headers: dict = field(default_factory=dict)


class Routes:
    def __init__(self, url):
        self.url = url
        self.repos = {}  # (kind, id) -> Repo
        self.users = {}  # token -> User
        self.uploads = {}  # sha256 -> bytes sent through LFS

    def answer(self, request):
        for methods, pattern, route in [
            ("GET", r"/api/whoami-v2", self.whoami),
            ("POST", r"/api/repos/create", self.create_repo),
            ("POST", r"/api/validate-yaml", self.validate_card),
            ("GET", r"/api/(model|dataset)s", self.search),
            ("GET", REPO_API + r"(?:/revision/(.+))?", self.info),
            ("GET", REPO_API + r"/auth-check(/write)?", self.auth_check),
            ("GET", REPO_API + r"/refs", self.refs),
            ("GET", REPO_API + r"/tree/([^/]+)(?:/(.*))?", self.tree),
            ("POST", REPO_API + r"/paths-info/(.+)", self.paths_info),
            ("POST", REPO_API + r"/preupload/(.+)", self.preupload),
            ("POST", REPO_API + r"/commit/(.+)", self.commit),
            ("POST", REPO_API + r"/super-squash/(.+)", self.squash),
            ("POST", r"/(?:(dataset)s/)?([^/]+/[^/]+)\.git/info/lfs/objects/batch", self.lfs_batch),
            ("PUT", r"/lfs/(\w+)", self.lfs_upload),
            ("GET HEAD", r"/(?:(dataset)s/)?([^/]+/[^/]+)/resolve/([^/]+)/(.+)", self.resolve),
            ("GET", r"/(splits|first-rows|rows|size)", self.viewer),
        ]:
            if request.method in methods.split() and (match := re.fullmatch(pattern, request.path)):
                answer = route(request, *(part and unquote(part) for part in match.groups()))
                return answer if isinstance(answer, Response) else Response(answer)
        raise Refusal(404, "Sorry, we can't find the page you are looking for.")

    def user(self, request, required=False):
        if request.token and request.token not in self.users:
            raise Refusal(401, "Invalid credentials in Authorization header")
        if required and not request.token:
            raise Refusal(401, "Invalid username or password.")
        return self.users.get(request.token)

    def visible(self, request, kind, repo_id):
        user, repo = self.user(request), self.repos.get((kind or "model", repo_id))
        if repo and (not repo.private or (user and user.owns(repo_id))):
            return repo
        # The Hub answers alike for a private repository and for none. The client takes its bare 401
        # for "not found" only over https, so here the error code has to say it.
        if not user:
            raise Refusal(401, "Invalid username or password.", "RepoNotFound")
        raise Refusal(404, "Repository not found", "RepoNotFound")

    def readable(self, request, kind, repo_id):
        user, repo = self.user(request), self.visible(request, kind, repo_id)
        restricted = f"Access to {kind or 'model'} {repo_id} is restricted"
        if repo.gated and not user:
            raise Refusal(401, f"{restricted}. Please log in.", "GatedRepo")
        if repo.gated and not (repo_id in user.approved or user.owns(repo_id)):
            raise Refusal(403, f"{restricted} and you are not in the authorized list.", "GatedRepo")
        return repo

    def writable(self, request, kind, repo_id):
        user, repo = self.user(request, required=True), self.visible(request, kind, repo_id)
        if not (user.write and user.owns(repo_id)):
            raise Refusal(403, "You have read access but not the required permissions for this operation")
        return repo

    def search(self, request, kind):
        text = request.query.get("search", "").lower()
        public = [id for (its_kind, id), repo in self.repos.items() if its_kind == kind and not repo.private]
        return [{"id": id, "downloads": 0} for id in public if text in id.lower()]

    def whoami(self, request):
        user = self.user(request, required=True)
        token = {"displayName": "test", "role": "write" if user.write else "read"}
        return {
            "type": "user",
            "name": user.name,
            "orgs": [{"type": "org", "name": name} for name in user.orgs],
            "auth": {"type": "access_token", "accessToken": token},
        }

    def create_repo(self, request):
        user, asked = self.user(request, required=True), json.loads(request.body)
        kind, namespace = asked.get("type", "model"), asked.get("organization") or user.name
        repo_id = f"{namespace}/{asked['name']}"
        if not (user.write and user.owns(repo_id)):
            raise Refusal(403, f"You don't have the rights to create a {kind} under this namespace")
        url = f"{self.url}/{'datasets/' if kind == 'dataset' else ''}{repo_id}"
        if (kind, repo_id) in self.repos:
            raise Refusal(409, f"You already created this {kind} repo", url=url)
        repo = self.repos[kind, repo_id] = Repo(repo_id, private=asked.get("visibility") == "private")
        repo.commit(NEW_REPO_FILES)
        return {"url": url, "name": repo_id}

    def validate_card(self, request):
        try:
            card_data(json.loads(request.body)["content"])
        except yaml.YAMLError as error:
            raise Refusal(400, "Invalid YAML in README.md", errors=[{"message": str(error)}]) from None
        return {"errors": [], "warnings": []}

    def info(self, request, kind, repo_id, revision):
        with_sizes = request.query.get("blobs", "").lower() in ("true", "1")
        return self.visible(request, kind, repo_id).info(revision or "main", with_sizes)

    def auth_check(self, request, kind, repo_id, write):
        (self.writable if write else self.readable)(request, kind, repo_id)
        return b"OK"

    def refs(self, request, kind, repo_id):
        refs = self.visible(request, kind, repo_id).refs
        branches = [{"name": name, "ref": f"refs/heads/{name}", "targetCommit": refs[name]} for name in refs]
        return {"branches": branches, "tags": [], "converts": []}

    def tree(self, request, kind, repo_id, revision, folder):
        prefix = folder.rstrip("/") + "/" if folder else ""
        entries = self.visible(request, kind, repo_id).entries(revision)
        entries = [entry for entry in entries if entry["path"].startswith(prefix)]
        if folder and not entries:
            raise Refusal(404, "Entry not found", "EntryNotFound")
        if request.query.get("recursive", "").lower() in ("true", "1"):
            return entries
        return [entry for entry in entries if "/" not in entry["path"].removeprefix(prefix)]

    def paths_info(self, request, kind, repo_id, revision):
        paths = parse_qs(request.body.decode()).get("paths", [])
        entries = self.visible(request, kind, repo_id).entries(revision)
        return [entry for entry in entries if entry["path"] in paths]

    def resolve(self, request, kind, repo_id, revision, path):
        # A gated repository's card is public.
        repo = (self.visible if path == "README.md" else self.readable)(request, kind, repo_id)
        sha, files = repo.at(revision)
        if path not in files:
            refusal = Refusal(404, "Entry not found", "EntryNotFound")
            refusal.headers["X-Repo-Commit"] = sha
            raise refusal
        content = files[path].content
        headers = {"X-Repo-Commit": sha, "ETag": f'"{files[path].etag}"', "Accept-Ranges": "bytes"}
        if not (wanted := re.fullmatch(r"bytes=(\d*)-(\d*)", request.headers.get("range", ""))):
            return Response(content, 200, headers)
        first, last = wanted.groups()
        start = int(first) if first else max(len(content) - int(last), 0)
        end = min(int(last) + 1, len(content)) if first and last else len(content)
        if start >= len(content):
            return Response(b"", 416, {"Content-Range": f"bytes */{len(content)}"})
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(content)}"
        return Response(content[start:end], 206, headers)

    def preupload(self, request, kind, repo_id, revision):
        _, files = self.writable(request, kind, repo_id).at(revision)
        return {
            "files": [
                {
                    "path": path,
                    "uploadMode": "lfs" if path.endswith(LFS_SUFFIXES) else "regular",
                    "shouldIgnore": False,
                    "oid": files[path].etag if path in files else None,
                }
                for path in (item["path"] for item in json.loads(request.body)["files"])
            ]
        }

    def lfs_batch(self, request, kind, repo_id):
        self.writable(request, kind, repo_id)
        objects = json.loads(request.body)["objects"]
        for item in objects:
            if item["oid"] not in self.uploads:
                item["actions"] = {"upload": {"href": f"{self.url}/lfs/{item['oid']}"}}
        return {"transfer": "basic", "objects": objects}

    def lfs_upload(self, request, oid):
        if Blob(request.body, lfs=True).etag != oid:
            raise Refusal(400, "The content does not match its checksum")
        self.uploads[oid] = request.body
        return b""

    def commit(self, request, kind, repo_id, branch):
        repo = self.writable(request, kind, repo_id)
        files = dict(repo.at(branch)[1])
        for line in request.body.splitlines()[1:]:
            change = json.loads(line)
            key, value, path = change["key"], change["value"], change["value"]["path"]
            if key == "file":
                files[path] = Blob(base64.b64decode(value["content"]), lfs=False)
            elif key == "lfsFile":
                files[path] = Blob(self.uploads[value["oid"]], lfs=True)
            else:
                inside = [name for name in files if name.startswith(path.rstrip("/") + "/")]
                deleted = inside if key == "deletedFolder" else files.keys() & {path}
                if not deleted:
                    raise Refusal(404, "A file with this name doesn't exist", "EntryNotFound")
                files = {name: blob for name, blob in files.items() if name not in deleted}
        sha = repo.commit(files, branch)
        return {"success": True, "commitOid": sha, "commitUrl": f"{self.url}/{repo_id}/commit/{sha}"}

    def squash(self, request, kind, repo_id, branch):
        repo = self.writable(request, kind, repo_id)
        return {"commitId": repo.commit(repo.at(branch)[1], branch, squash=True)}

    def viewer(self, request, route):
        if "dataset" not in request.query:
            raise Refusal(422, "Parameter 'dataset' is required", "MissingRequiredParameter")
        try:
            repo = self.readable(request, "dataset", request.query["dataset"])
        except Refusal:
            message = "The dataset does not exist, or is not accessible (private or gated)."
            if request.token in self.users:
                raise Refusal(404, message, "ExternalAuthenticatedError") from None
            raise Refusal(401, message, "ExternalUnauthenticatedError") from None
        return viewer_answer(route, repo, request.query)
