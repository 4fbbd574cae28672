"""What a kind of model needs when it is a program of its own, and not code that raypad loads."""

import shlex
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import IO, Annotated, Protocol

from pydantic import BeforeValidator

from raypad._images.samples import ImageSample
from raypad._models.protocol import ModelConfig, Outcome, Profile, require_file

MOST_OUTPUT_BYTES = 16 << 20

Command = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: shlex.split(given) if isinstance(given, str) else given)
]


class BatchError(Exception):
    """A batch gave no scores. For a batch of one, the message is the image's failure reason."""


class StartError(Exception):
    """A model cannot be loaded or started. `log` is what its own code printed."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


def batch_seconds(image_seconds: float, images: int) -> float:
    """A batch that takes longer is only halved, so this can be far under the sum of its images' limits."""
    return image_seconds * (1 + (images - 1) / 10)


class Process(Protocol):
    """A running program, and every process that it starts."""

    def allow(self, seconds: float | None) -> None:
        """End it this long from now, unless this is called again."""

    def wait(self, seconds: float | None = 0) -> str | None:
        """A failure reason, "" for a clean exit, or None if it still runs after `seconds`."""

    def stop(self) -> str:
        """End it, and give the end of what it printed."""


class Host(Protocol):
    """Where a program runs. Only `home` can be written from inside, and only `path` from outside."""

    path: Path
    home: Path
    image_seconds: float
    start_seconds: float

    def start(self, command: Sequence[str], *, shown: Sequence[Path] = (), output: IO[bytes] | None = None) -> Process:
        """Run a command in the model's folder. It can read `shown` too, and its stdout goes to `output`."""

    def start_server(self, command: Sequence[str], port: int) -> tuple[Process, Path]:
        """Run a server, and give the Unix socket that leads to its port."""

    def log(self, heading: str, text: str) -> None:
        """Keep what the model itself wrote, for the run folder alone."""

    def note(self, message: str) -> None:
        """Add a sentence in raypad's own words to the results."""


class Runner(Protocol):
    """Scores undecoded images in another process."""

    def __call__(self, samples: Sequence[ImageSample]) -> Sequence[Outcome]:
        """Raises BatchError where a batch fails as a whole, and StartError where nothing would succeed."""

    def close(self) -> str:
        """End the process, and give the end of what it printed. A later call starts it again."""


class ProgramConfig(ModelConfig):
    """A model that runs as a process of its own. With no `environment`, it gets raypad's Python."""

    command: Command = ()
    environment: str | None = None

    @property
    def decodes_for_itself(self) -> bool:
        return True

    def check(self, files: Collection[str], place: str) -> None:
        if self.environment:
            require_file(self.environment, files, place)

    def within(self, profile: Profile) -> Profile:
        """It gets the files themselves, in either mode."""
        return Profile.reference(profile.device)

    def runner(self, host: Host) -> Runner:
        raise NotImplementedError
