"""A Hub in this process, which answers the Hub client's every request. No socket is opened."""

import re
import sys
from dataclasses import dataclass, field
from hashlib import sha1, sha256
from pathlib import Path

import huggingface_hub

# The client's HTTP library differs between its versions.
http = sys.modules[type(huggingface_hub.get_session()).__module__.partition(".")[0]]


@dataclass
class Hub:
    # By repository and commit, the latest last: the folder that holds its files.
    commits: dict = field(default_factory=dict)
    requests: list = field(default_factory=list)

    def publish(self, name, folder):
        commit = sha1(f"{name} {folder}".encode()).hexdigest()
        self.commits.setdefault(name, {})[commit] = Path(folder)
        return commit

    def client(self):
        return http.Client(transport=http.MockTransport(self.answer), follow_redirects=True)

    def answer(self, request):
        self.requests.append(request.url.path)
        pattern = r"(/api/models)?/([^/]+/[^/]+)(?:/(resolve|revision|tree)/([^/]+)/?(.*))?"
        if not (asked := re.fullmatch(pattern, request.url.path)) or asked[2] not in self.commits:
            return http.Response(404, headers={"X-Error-Code": "RepoNotFound"})
        _, name, kind, revision, file = asked.groups()
        commit = [*self.commits[name]][-1] if revision in (None, "main") else revision
        if commit not in self.commits[name]:
            return http.Response(404, headers={"X-Error-Code": "RevisionNotFound"})
        if kind != "resolve":
            return http.Response(200, json=[] if kind == "tree" else {"id": name, "sha": commit})
        if not (path := self.commits[name][commit] / file).is_file():
            return http.Response(404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        content = path.read_bytes()
        headers = {"X-Repo-Commit": commit, "ETag": sha256(content).hexdigest(), "Content-Length": str(len(content))}
        return http.Response(200, headers=headers, content=content if request.method == "GET" else b"")
