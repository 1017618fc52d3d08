"""A Hub in this process, which answers the Hub client's every request. No socket is opened."""

import json
import re
import sys
from base64 import b64decode
from dataclasses import dataclass, field
from hashlib import sha1, sha256
from pathlib import Path

import huggingface_hub

# The client's HTTP library differs between its versions.
http = sys.modules[type(huggingface_hub.get_session()).__module__.partition(".")[0]]


@dataclass
class Hub:
    # By repository and commit, the latest last: each file's content.
    commits: dict = field(default_factory=dict)
    private: set = field(default_factory=set)
    requests: list = field(default_factory=list)
    may_write: bool = True
    may_squash: bool = True
    tags: list = field(default_factory=list)
    # The status with which every request fails.
    failing: int | None = None
    made: int = 0

    def publish(self, name, folder):
        files = (path for path in Path(folder).rglob("*") if path.is_file())
        return self.commit(name, {path.relative_to(folder).as_posix(): path.read_bytes() for path in files})

    def commit(self, name, files):
        history = self.commits.setdefault(name, {})
        self.made += 1
        history[commit := sha1(f"{name} {self.made}".encode()).hexdigest()] = files
        return commit

    def files(self, name):
        return [*self.commits[name].values()][-1]

    def client(self):
        return http.Client(transport=http.MockTransport(self.answer), follow_redirects=True)

    def answer(self, request):
        self.requests.append(request.url.path)
        if self.failing:
            return http.Response(self.failing, json={"error": "Not today"})
        if request.method == "POST":
            return self.write(request) if self.may_write else http.Response(401, json={"error": "Invalid token"})
        pattern = r"(/api/models)?/([^/]+/[^/]+)(?:/(resolve|revision|tree|commits|refs)/?([^/]+)?/?(.*))?"
        if not (asked := re.fullmatch(pattern, request.url.path)) or asked[2] not in self.commits:
            return http.Response(404, headers={"X-Error-Code": "RepoNotFound"})
        _, name, kind, revision, file = asked.groups()
        commit = [*self.commits[name]][-1] if revision in (None, "main") else revision
        if (files := self.commits[name].get(commit)) is None:
            return http.Response(404, headers={"X-Error-Code": "RevisionNotFound"})
        if kind == "commits":
            about = {"authors": [], "date": "2026-01-01T00:00:00.000Z", "title": "", "message": ""}
            return http.Response(200, json=[{"id": each, **about} for each in reversed(self.commits[name])])
        if kind == "refs":
            refs = {"branches": ["heads/main"], "tags": [f"tags/{tag}" for tag in self.tags]}
            refs = {k: [{"name": r, "ref": f"refs/{r}", "targetCommit": commit} for r in v] for k, v in refs.items()}
            return http.Response(200, json={**refs, "converts": [], "pullRequests": []})
        if kind == "tree":
            inside = [(path, content) for path, content in files.items() if path.startswith(file)]
            listed = [{"type": "file", "path": p, "size": len(c), "oid": sha1(c).hexdigest()} for p, c in inside]
            return http.Response(200, json=listed)
        if kind != "resolve":
            about = {"id": name, "sha": commit, "private": name in self.private}
            return http.Response(200, json={**about, "siblings": [{"rfilename": path} for path in files]})
        if (content := files.get(file)) is None:
            return http.Response(404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        headers = {"X-Repo-Commit": commit, "ETag": sha256(content).hexdigest(), "Content-Length": str(len(content))}
        return http.Response(200, headers=headers, content=content if request.method == "GET" else b"")

    def write(self, request):
        """Every file is sent inside the commit. The live Hub takes large ones another way."""
        path, site = request.url.path, huggingface_hub.constants.ENDPOINT
        body, *changes = map(json.loads, request.read().splitlines())
        if path == "/api/repos/create":
            name = f"{body['organization']}/{body['name']}"
            if name in self.commits:
                return http.Response(409, json={"url": f"{site}/{name}"})
            self.commit(name, {".gitattributes": b""})
            self.private |= {name} if body.get("private") or body.get("visibility") == "private" else set()
            return http.Response(200, json={"url": f"{site}/{name}"})
        if path == "/api/validate-yaml":
            return http.Response(200, json={})
        name, kind = re.fullmatch("/api/models/(.+)/(preupload|commit|super-squash)/main", path).groups()
        if kind == "super-squash":
            if self.may_squash:
                self.commit(name, [*self.commits.pop(name).values()][-1])
            return http.Response(200 if self.may_squash else 500, json={})
        if kind == "preupload":
            modes = [{"path": each["path"], "uploadMode": "regular", "shouldIgnore": False} for each in body["files"]]
            return http.Response(200, json={"files": modes})
        files = dict(self.files(name))
        for change in changes:
            if change["key"] == "file":
                files[change["value"]["path"]] = b64decode(change["value"]["content"])
            else:
                del files[change["value"]["path"]]
        commit = self.commit(name, files)
        return http.Response(200, json={"commitUrl": f"{site}/{name}/commit/{commit}", "commitOid": commit})
