"""Posting images to an HTTP server: one that is started here, or the user's own at a URL."""

import json
import os
import secrets
import socket
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit

from urllib3 import encode_multipart_formdata

from raypad._images.decode import ending_of
from raypad._images.samples import ImageSample
from raypad._models.kinds.service import ServiceConfig
from raypad._models.protocol import Outcome, scored
from raypad._scoring.runners.attempts import StartError
from raypad._scoring.runners.workspace import Workspace
from raypad._scoring.sandbox.processes import Child

_MOST_ANSWER_BYTES = 1 << 20
_MEDIA = {"jpg": "jpeg", "tif": "tiff"}


class Service:
    """The server starts when it is first needed, and again after it crashed or hung."""

    def __init__(self, workspace: Workspace, description: ServiceConfig) -> None:
        self._workspace, self._description, self._limits = workspace, description, workspace.resolved.limits
        self._child: Child | None = None
        self._ready = False
        self._socket = str(workspace.path / "relay")

    def __call__(self, samples: Sequence[ImageSample]) -> list[Outcome]:
        """An image that fails beside others is posted again alone, since the fault may be theirs."""
        self._start()
        outcomes: list[Outcome] = []
        with ThreadPoolExecutor(self._description.concurrency) as pool:
            seconds = self._limits.image_seconds * min(len(samples), self._description.concurrency)
            self._allow(seconds)
            for outcome in pool.map(lambda sample: self._post(sample, seconds), samples):
                self._allow(seconds)
                outcomes.append(outcome)
        self._allow(None)
        if not self._ready:
            ending = self._child and self._child.ending(1)
            self._workspace.log(ending or "it stopped answering", self.close())
            outcomes = [each._replace(failure=ending) if each.failure and ending else each for each in outcomes]
        if len(samples) == 1:
            return outcomes
        return [self([sample])[0] if each.failure else each for sample, each in zip(samples, outcomes, strict=True)]

    def _allow(self, seconds: float | None) -> None:
        """A socket's own timeout does not stop an answer that drips."""
        if self._child:
            self._child.allow(seconds)

    def _post(self, sample: ImageSample, seconds: float) -> Outcome:
        if not self._ready:
            return Outcome(failure="not sent: the server was down")
        ending = ending_of(data := sample.data)
        part = f"{secrets.token_hex(12)}.{ending}", data, f"image/{_MEDIA.get(ending, ending)}"
        body, kind = encode_multipart_formdata({self._description.field: part})
        started = time.monotonic()
        try:
            status, answer = self._request("POST", self._description.route, seconds, body, {"Content-Type": kind})
        except (OSError, HTTPException) as error:
            self._ready = False
            late = isinstance(error, TimeoutError)
            return Outcome(
                failure=f"timed out: no answer in {seconds:g} s" if late else "crashed: the connection broke"
            )
        outcome = self._read(answer) if status == 200 else Outcome(failure=f"refused: HTTP {status}")
        if outcome.failure:
            self._workspace.log(outcome.failure, answer[:2000].decode(errors="replace"))
        return outcome._replace(seconds=time.monotonic() - started)

    def _read(self, answer: bytes) -> Outcome:
        try:
            value = json.loads(answer)
            for key in self._description.score.split(".") if isinstance(value, dict) else ():
                value = value[key]
            return scored(float("nan" if value is None else value))
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            return Outcome(failure="bad output: not JSON with a number where model.yaml says")

    def _request(
        self, method: str, route: str, seconds: float, body: bytes | None = None, headers: dict[str, str] | None = None
    ) -> tuple[int, bytes]:
        url = urlsplit(self._description.url or f"http://localhost:{self._description.port}")
        with closing(
            (HTTPSConnection if url.scheme == "https" else HTTPConnection)(url.netloc, timeout=seconds)
        ) as connection:
            if not self._description.url:
                connection.sock = socket.socket(socket.AF_UNIX)
                connection.sock.settimeout(seconds)
                connection.sock.connect(self._socket)
            connection.request(method, url.path.rstrip("/") + route, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read(_MOST_ANSWER_BYTES)

    def _start(self) -> None:
        if self._ready:
            return
        if not self._description.url:
            self._launch()
        deadline = time.monotonic() + self._limits.start_seconds
        self._allow(self._limits.start_seconds + 1)
        while not self._answers():
            ending = self._child and self._child.ending()
            if ending is not None or time.monotonic() > deadline:
                how = f"ended ({ending or 'exit code 0'})" if ending is not None else "did not answer in time"
                where = self._description.url or f"port {self._description.port}"
                raise StartError(f"Its server {how}, and was not ready at {where}.", self.close())
            time.sleep(0.1)
        self._ready = True

    def _answers(self) -> bool:
        try:
            status, _ = self._request("GET", self._description.ready or "/", 2)
        except (OSError, HTTPException):
            return False
        return status == 200 if self._description.ready else status not in (502, 503)

    def _launch(self) -> None:
        port = self._description.port
        with socket.socket() as probe:
            if not self._limits.confined and probe.connect_ex(("127.0.0.1", port)) == 0:
                raise StartError(f"Port {port} is taken by another program, which would be sent the images.")
        with socket.socket(socket.AF_UNIX) as listener:
            Path(self._socket).unlink(missing_ok=True)
            listener.bind(self._socket)
            listener.listen(128)
            relay = [sys.executable, "-I", "-S", os.fspath(Path(__file__).with_name("relay.py"))]
            command = [*relay, str(listener.fileno()), str(port), *self._description.command]
            self._child = self._workspace.start(command, descriptors=[listener.fileno()])

    def close(self) -> str:
        """End the server, and give the end of what it printed."""
        child, self._child, self._ready = self._child, None, False
        return child.stop() if child else ""
