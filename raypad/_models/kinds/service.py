"""`kind: service`: an HTTP server that scores one posted image at a time."""

from typing import Self

from pydantic import Field, model_validator

from raypad._models.kinds.script import ProgramConfig
from raypad._models.protocol import Profile

_ROUTE = r"^/[!-~]*$"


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

    def default_batch_size(self, profile: Profile) -> int:
        return 16 * self.concurrency
