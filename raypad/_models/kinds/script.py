"""`kind: script`: a command that turns a list of files into a table of scores, as in PAD-IDCard 2024."""

import shlex
from collections.abc import Collection
from typing import Annotated

from pydantic import BeforeValidator, Field

from raypad._models.protocol import ModelConfig, Profile, require_file

Command = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: shlex.split(given) if isinstance(given, str) else given)
]


class ProgramConfig(ModelConfig):
    """A model that runs as a process of its own. With no `environment`, it gets raypad's Python."""

    command: Command = ()
    environment: str | None = None

    def check(self, files: Collection[str], place: str) -> None:
        if self.environment:
            require_file(self.environment, files, place)

    def within(self, profile: Profile) -> Profile:
        """It gets the files themselves, in either mode."""
        return Profile.reference(profile.device)


class ScriptConfig(ProgramConfig):
    """raypad adds `--evaluation LIST.csv --output SCORES.csv` to the command."""

    command: Command = Field(min_length=1)

    def default_batch_size(self, profile: Profile) -> int:
        return 1000
