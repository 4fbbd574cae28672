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
from tests.support.data import grey, write_files

_HEAD = "import csv, io, json, os, random, socket, subprocess, sys, time\nfrom PIL import Image\n\n"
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


def _one(body):
    return _HEAD + "def one(level):\n" + textwrap.indent(textwrap.dedent(body), "    ") + "\n"


def script(folder, body="return level", after="", **files):
    return write_files(folder, {"run.py": _one(body) + _SCRIPT.format(after=textwrap.dedent(after)), **files})


def service(folder, body="return level", port=8000, higher="attack"):
    description = f"{SERVICE_SETTINGS}command: python serve.py {port}\nport: {port}\nhigher: {higher}"
    return write_files(folder, {"serve.py": _one(body) + _SERVER, "model.yaml": description})


def photos(*levels):
    return [ImageSample(grey(level), name=f"{level}.png") for level in levels]


@contextmanager
def running(folder, *, hidden=(), trusted=False, proven=True, **limits):
    model = open_model("team", str(folder), content_digest, trusted=trusted)
    resolved = ResolvedModel(model, Profile.reference("cpu"), LimitOptions(**limits)._limits(trusted=trusted))
    with closing(IsolatedModel(Workspace(resolved, hidden), 1000, has_scored=proven)) as apart:
        yield apart


def scores(folder, *levels, **options):
    """A score, or else the kind of failure, for each level."""
    with running(folder, **options) as apart:
        return [each.failure.partition(":")[0] if each.failure else each.score for each in apart(photos(*levels))]


def alive(marker):
    """The processes that have `marker` as an argument."""
    return [each for each in psutil.process_iter(["cmdline"]) if marker in (each.info["cmdline"] or ())]
