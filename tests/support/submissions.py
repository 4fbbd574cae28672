"""Submissions that behave as a test tells them to. `body` scores one image from its grey `level`."""

import textwrap
from contextlib import closing, contextmanager

import psutil

from raypad._images.samples import ImageSample
from raypad._models.folder import content_digest, open_model
from raypad._models.protocol import Profile
from raypad._scoring.options import LimitOptions
from raypad._scoring.runners.isolated import IsolatedModel
from raypad._scoring.runners.workspace import Workspace
from raypad._store.fingerprints import ResolvedModel
from tests.support.data import function_of_level, grey, write_files

_IMPORTS = "import csv, io, json, os, random, socket, subprocess, sys, time\nfrom PIL import Image\n\n"
_SCRIPT = """
listing, output = sys.argv[sys.argv.index("--evaluation") + 1], sys.argv[sys.argv.index("--output") + 1]
names = [row["filename"] for row in csv.DictReader(open(listing))]
rows = []
try:
    for name in names:
        score = one(Image.open(name).getpixel((0, 0))[0])
        if score is not None:
            rows.append([name, score, int(score >= 90)])
except StopIteration:
    pass
{after}
with open(output, "w") as file:
    csv.writer(file).writerows([["filename", "score", "class"], *rows])
"""
_SERVER = """
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        head = f"Content-Type: {self.headers['Content-Type']}\\r\\n\\r\\n".encode()
        (part,) = message_from_bytes(head + self.rfile.read(int(self.headers["Content-Length"]))).get_payload()
        assert (self.path, part.get_param("name", header="content-disposition")) == ("/v1/pad", "card")
        score = one(Image.open(io.BytesIO(part.get_payload(decode=True))).getpixel((0, 0))[0])
        self.send_response(400 if score is None else 200)
        self.end_headers()
        self.wfile.write(json.dumps({"result": {"live": score}}).encode())

ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
SERVICE_SETTINGS = "kind: service\nroute: /v1/pad\nfield: card\nscore: result.live\n"


def script(folder, body="return level", after="", **files):
    """Write a script submission, with any further `files`.

    `body` returns None to leave an image out, or raises StopIteration to leave out the rest. `after` runs just before
    the `rows` are written.
    """
    code = _IMPORTS + function_of_level(body) + _SCRIPT.format(after=textwrap.dedent(after))
    return write_files(folder, {"run.py": code, **files})


def service(folder, body="return level", port=8000, higher="attack"):
    """Write a submission that is an HTTP server. `body` returns None to refuse an image."""
    code = _IMPORTS + function_of_level(body) + _SERVER
    config = f"{SERVICE_SETTINGS}command: python serve.py {port}\nport: {port}\nhigher: {higher}"
    return write_files(folder, {"serve.py": code, "model.yaml": config})


def photos(*levels):
    return [ImageSample(grey(level), name=f"{level}.png") for level in levels]


@contextmanager
def running(folder, *, hidden=(), trusted=False, proven=True, **limits):
    """The model in `folder`, ready to be called with images. A `proven` one is taken to have scored before."""
    model = open_model("team", str(folder), content_digest, trusted=trusted)
    resolved = ResolvedModel(model, Profile.reference("cpu"), LimitOptions(**limits)._limits(trusted=trusted))
    with closing(IsolatedModel(Workspace(resolved, hidden), 1000, has_scored=proven)) as isolated:
        yield isolated


def scores(folder, *levels, **options):
    """A score, or else the kind of failure, for each level."""
    with running(folder, **options) as isolated:
        return [_score_or_failure(outcome) for outcome in isolated(photos(*levels))]


def _score_or_failure(outcome):
    if outcome.failure:
        kind, _, _ = outcome.failure.partition(":")
        return kind
    return outcome.score


def alive(marker):
    """The processes that have `marker` as an argument."""
    return [process for process in psutil.process_iter(["cmdline"]) if marker in (process.info["cmdline"] or ())]
