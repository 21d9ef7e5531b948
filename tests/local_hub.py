"""A stand-in for the Hugging Face Hub on this machine, with a cache of its own."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from huggingface_hub import constants, hf_api

COMMIT = "c0ffee" + "0" * 34


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        self.server.requests.append(path)
        owner, name, *rest = path.removeprefix("/api/models").strip("/").split("/")
        repository = f"{owner}/{name}"
        files = self.server.repositories.get(repository)
        if files is None:
            self.answer(404, headers={"X-Error-Code": "RepoNotFound"})
        elif rest[1:2] not in ([], ["main"], [COMMIT]):
            self.answer(404, headers={"X-Error-Code": "RevisionNotFound"})
        elif path.startswith("/api/"):
            siblings = [{"rfilename": name} for name in files]
            info = {"id": repository, "sha": COMMIT, "siblings": siblings}
            self.answer(200, json.dumps(info).encode())
        elif owner == "gated":
            self.answer(403, headers={"X-Error-Code": "GatedRepo"})
        elif (content := files["/".join(rest[2:])]) is None:
            self.answer(400)
        else:
            etag = hashlib.sha1(content).hexdigest()
            self.answer(200, content, {"ETag": f'"{etag}"', "X-Repo-Commit": COMMIT})

    do_HEAD = do_GET

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def local_hub(monkeypatch, folder):
    """Gives a server with `requests`, and `repositories`: bytes by name, or None to fail."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.repositories, server.requests = {}, []
        address = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(folder / "hub"),
            "HF_ASSETS_CACHE": str(folder / "assets"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(hf_api.api, "endpoint", address)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
