"""Models on the Hugging Face hub, which a small server on loopback plays."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from raypad.errors import InputError
from tests.models.scoring import opened, transformers_files
from tests.support.data import write_files

pytestmark = pytest.mark.slow

FIRST = "1" * 40
SECOND = "2" * 40


class Hub(BaseHTTPRequestHandler):
    """It has the one repository lab/pad. `server.commits` holds each commit's files, and the last is main."""

    def do_GET(self):
        match urlsplit(self.path).path.split("/")[1:]:
            case ["api", "models", "lab", "pad", "revision", revision]:
                commit = list(self.server.commits)[-1] if revision == "main" else revision
                self.answer(json.dumps({"id": "lab/pad", "sha": commit}))
            case ["api", "models", "lab", "pad", "tree", commit]:
                self.answer(json.dumps([entry(*file) for file in self.server.commits[commit].items()]))
            case ["lab", "pad", "resolve", commit, name]:
                text = self.server.commits[commit][name]
                if self.command == "GET":
                    self.server.downloads.append(name)
                self.answer(text, headers={"X-Repo-Commit": commit, "ETag": sha256(text)})
            case _:
                self.answer("", 404, {"X-Error-Code": "RepoNotFound"})

    do_HEAD = do_GET

    def answer(self, text, status=200, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(text), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def entry(name, text):
    listed = {"type": "file", "path": name, "size": len(text), "oid": sha256(text)}
    if name.endswith(".safetensors"):
        listed["lfs"] = {"oid": sha256(text), "size": len(text), "pointerSize": 130}
    return listed


@pytest.fixture
def hub(tmp_path, monkeypatch):
    from huggingface_hub import constants

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.commits = {FIRST: transformers_files()}
        server.downloads = []
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("RAYPAD_CACHE", str(tmp_path / "cache"))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_the_commit_is_in_the_digest_and_a_worker_gets_that_commits_files(hub, tmp_path):
    first = opened("hf://lab/pad")
    assert (first.name, first.resolved) == ("pad", f"hf://lab/pad@{FIRST}")
    assert "model.safetensors" not in hub.downloads

    hub.commits[SECOND] = transformers_files() | {"model.safetensors": "newer"}
    assert opened("hf://lab/pad").digest != first.digest == opened(f"hf://lab/pad@{FIRST}").digest
    for worker in ("a", "b"):
        first.copy_to(tmp_path / worker)
        assert (tmp_path / worker / "model.safetensors").read_text() == "weights"
    assert hub.downloads.count("model.safetensors") == 1


def test_a_raypad_folder_on_the_hub_has_the_digest_of_its_files(hub, tmp_path):
    files = {"model.yaml": "kind: timm\narchitecture: resnet18\nclasses: [real, fake]", "model.safetensors": "weights"}
    hub.commits[SECOND] = files
    assert opened("hf://lab/pad").digest == opened(write_files(tmp_path / "m", files)).digest


def test_offline_the_hubs_own_cache_gives_the_same_model(hub, tmp_path, monkeypatch):
    from huggingface_hub import constants

    online = opened("hf://lab/pad")
    online.copy_to(tmp_path / "worker")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert opened(online.resolved).digest == online.digest
    with pytest.raises(InputError, match="no copy of lab/other"):
        opened("hf://lab/other")


def test_a_name_that_the_hub_lacks_is_refused(hub):
    with pytest.raises(InputError, match=r"has no hf://lab/other.*HF_TOKEN"):
        opened("hf://lab/other")
