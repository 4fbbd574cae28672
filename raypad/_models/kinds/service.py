"""`kind: service`: an HTTP server that scores one posted image at a time."""

import json
import math
import secrets
import socket
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from raypad._images.decode import ending_of
from raypad._images.samples import ImageSample
from raypad._models.programs import Host, Process, ProgramConfig, Runner, StartError
from raypad._models.protocol import Outcome, Profile, scored
from raypad._runtime.failures import FailureKind
from raypad.errors import InputError

_ROUTE = r"^/[!-~]*$"
_MOST_ANSWER_BYTES = 1 << 20
_MEDIA_TYPES = {"jpg": "jpeg", "tif": "tiff"}


class ServiceConfig(ProgramConfig):
    """Either `command` starts it on `port`, or it already runs at `url`, and `version` stands for its weights.

    `field` is the image's in the form, and `score` the score's in the JSON answer, with dots between nested keys.
    """

    port: int = Field(8000, ge=1024, le=65535)
    url: str | None = Field(None, pattern=r"^https?://[^/@?]+(/[!-~]*)?$")
    version: str | None = None
    route: str = Field("/detect", pattern=_ROUTE)
    ready: str | None = Field(None, pattern=_ROUTE)
    field: str = "image"
    score: str = "score"
    concurrency: int = Field(4, ge=1, le=64)

    @model_validator(mode="after")
    def _started_or_running(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("a service needs either a command or a url")
        if self.url and not self.version:
            raise ValueError("a url needs a version, to be changed whenever the model behind it changes")
        return self

    def check_as_submission(self, place: str) -> None:
        if self.url:
            raise InputError(
                f"{place} names a url, which would send the images out of the sandbox. It needs a command."
            )

    def most_workers(self, *, confined: bool) -> int | None:
        """Outside a sandbox, two servers on a node would want one port."""
        return 1 if self.command and not confined else None

    def default_batch_size(self, profile: Profile) -> int:
        return 16 * self.concurrency

    def runner(self, host: Host) -> Runner:
        return ServiceRunner(host, self)


class ServiceRunner:
    """The server starts when it is first needed, and again after it crashed or hung."""

    def __init__(self, host: Host, config: ServiceConfig) -> None:
        self._host = host
        self._config = config
        self._server: Process | None = None
        self._socket: Path | None = None
        self._is_ready = False

    def __call__(self, samples: Sequence[ImageSample]) -> list[Outcome]:
        """An image that fails beside others is posted again alone, since the fault may be theirs."""
        self._start()
        outcomes = self._post_all(samples)
        if not self._is_ready:
            outcomes = self._blame_the_servers_end(outcomes)
        if len(samples) > 1:
            for position, sample in enumerate(samples):
                if outcomes[position].failure:
                    (outcomes[position],) = self([sample])
        return outcomes

    def _post_all(self, samples: Sequence[ImageSample]) -> list[Outcome]:
        seconds = self._host.image_seconds * min(len(samples), self._config.concurrency)
        outcomes = []
        self._allow(seconds)
        with ThreadPoolExecutor(self._config.concurrency) as pool:
            for outcome in pool.map(lambda sample: self._post(sample, seconds), samples):
                self._allow(seconds)
                outcomes.append(outcome)
        self._allow(None)
        return outcomes

    def _blame_the_servers_end(self, outcomes: list[Outcome]) -> list[Outcome]:
        """How the server ended says more than a broken connection does."""
        ending = self._server.wait(1) if self._server else None
        self._host.log(ending or "it stopped answering", self.close())
        if not ending:
            return outcomes
        return [outcome._replace(failure=ending) if outcome.failure else outcome for outcome in outcomes]

    def _allow(self, seconds: float | None) -> None:
        """A socket's own timeout does not stop an answer that drips."""
        if self._server:
            self._server.allow(seconds)

    def _post(self, sample: ImageSample, seconds: float) -> Outcome:
        if not self._is_ready:
            return Outcome(failure=FailureKind.NOT_SENT.reason("the server was down"))
        body, content_type = _form(self._config.field, sample.data)
        started = time.monotonic()
        try:
            status, answer = self._request("POST", self._config.route, seconds, body, {"Content-Type": content_type})
        except TimeoutError:
            self._is_ready = False
            return Outcome(failure=FailureKind.TIMED_OUT.reason(f"no answer in {seconds:g} s"))
        except (OSError, HTTPException):
            self._is_ready = False
            return Outcome(failure=FailureKind.CRASHED.reason("the connection broke"))

        if status == 200:
            outcome = self._parse(answer)
        else:
            outcome = Outcome(failure=FailureKind.REFUSED.reason(f"HTTP {status}"))
        if outcome.failure:
            self._host.log(outcome.failure, answer[:2000].decode(errors="replace"))
        return outcome._replace(seconds=time.monotonic() - started)

    def _parse(self, answer: bytes) -> Outcome:
        try:
            value = json.loads(answer)
            if isinstance(value, dict):
                for key in self._config.score.split("."):
                    value = value[key]
            return scored(math.nan if value is None else float(value))
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            return Outcome(failure=FailureKind.BAD_OUTPUT.reason("not JSON with a number where model.yaml says"))

    def _request(
        self, method: str, route: str, seconds: float, body: bytes | None = None, headers: dict[str, str] | None = None
    ) -> tuple[int, bytes]:
        url = urlsplit(self._config.url or f"http://localhost:{self._config.port}")
        connection_class = HTTPSConnection if url.scheme == "https" else HTTPConnection
        with closing(connection_class(url.netloc, timeout=seconds)) as connection:
            if self._socket:
                connection.sock = socket.socket(socket.AF_UNIX)
                connection.sock.settimeout(seconds)
                connection.sock.connect(str(self._socket))
            connection.request(method, url.path.rstrip("/") + route, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read(_MOST_ANSWER_BYTES)

    def _start(self) -> None:
        if self._is_ready:
            return
        if self._config.command:
            self._server, self._socket = self._host.start_server(self._config.command, self._config.port)
        deadline = time.monotonic() + self._host.start_seconds
        self._allow(self._host.start_seconds + 1)
        while not self._answers():
            ending = self._server.wait() if self._server else None
            if ending is not None:
                raise self._not_ready(f"ended ({ending or 'exit code 0'})")
            if time.monotonic() > deadline:
                raise self._not_ready("did not answer in time")
            time.sleep(0.1)
        self._is_ready = True

    def _not_ready(self, how: str) -> StartError:
        where = self._config.url or f"port {self._config.port}"
        return StartError(f"Its server {how}, and was not ready at {where}.", self.close())

    def _answers(self) -> bool:
        try:
            status, _ = self._request("GET", self._config.ready or "/", 2)
        except (OSError, HTTPException):
            return False
        return status == 200 if self._config.ready else status not in (502, 503)

    def close(self) -> str:
        log = self._server.stop() if self._server else ""
        self._server = None
        self._is_ready = False
        return log


def _form(field: str, image: bytes) -> tuple[bytes, str]:
    """A multipart body that holds the image under a random name, and its content type."""
    from urllib3 import encode_multipart_formdata

    ending = ending_of(image)
    filename = f"{secrets.token_hex(12)}.{ending}"
    return encode_multipart_formdata({field: (filename, image, f"image/{_MEDIA_TYPES.get(ending, ending)}")})
