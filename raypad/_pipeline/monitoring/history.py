"""A store's record of earlier ticks. One is written when its run is stored, tracked and announced."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from raypad._metrics.detail import Past
from raypad._models.protocol import Profile
from raypad._reporting.formatting import HEADLINE
from raypad._runtime import files
from raypad._store.layout import read_record, write_record
from raypad._store.usage import usage_of
from raypad.results import Result, Run

_MOST_SHOWN = 100


@dataclass(frozen=True)
class History:
    """Ticks with the same `rules` give comparable rates. Those with the same `ask` had the same options in all."""

    store: str
    rules: str
    ask: str

    @cached_property
    def _names(self) -> list[str]:
        return [name for name in files.list_files(f"{self.store}/history") if f".{self.rules}." in name]

    def _read(self, name: str) -> dict[str, Any]:
        return read_record(f"{self.store}/history/{name}") or {}

    @cached_property
    def last(self) -> dict[str, Any]:
        """The latest tick with these very options."""
        return next((self._read(name) for name in reversed(self._names) if f".{self.ask}." in name), {})

    @cached_property
    def _recent(self) -> list[dict[str, Any]]:
        return list(filter(None, files.in_threads(self._read, self._names[-_MOST_SHOWN:])))

    def profile(self) -> Profile | None:
        return Profile(**record["profile"]) if (record := self._read("profile.json")) else None

    def keep_profile(self, profile: Profile) -> None:
        write_record(f"{self.store}/history/profile.json", {"profile": asdict(profile)})

    def was_whole(self, shard: str) -> bool:
        """Whether the last tick read a shard at this location."""
        usage = usage_of(self.store, self._names[-1].partition(".")[0]) if self._names else None
        return usage is not None and any(shard in versions for versions in usage.shards.values())

    def of(self, result: Result) -> list[Past]:
        """This model on this dataset, oldest first."""
        return [
            Past(run=record["run"], created=record["created"], images=cell["images"], rates=cell["rates"])
            for record in self._recent
            for cell in record["cells"]
            if (cell["model"], cell["dataset"]) == (result.model, result.dataset)
        ]

    def add(self, run: Run, state: str) -> None:
        cells: Sequence[dict[str, Any]] = [
            {"model": each.model, "dataset": each.dataset, "images": each.images.total, "rates": headline(each)}
            for each in run.results
            if each.overall.labels
        ]
        record = {"run": run.run, "created": run.created, "state": state, "cells": cells}
        write_record(f"{self.store}/history/{run.run}.{self.rules}.{self.ask}.json", record)


def headline(result: Result) -> dict[str, float]:
    return {name: getattr(result.overall.pooled, name) for name in HEADLINE} if result.overall.pooled else {}
