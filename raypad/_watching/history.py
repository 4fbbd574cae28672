"""A store's record of earlier ticks. One is written when its run is stored, tracked and announced."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from raypad import _storage
from raypad._metrics.detail import Past
from raypad._models.protocol import Profile
from raypad._reporting.wording import HEADLINE
from raypad._store.layout import read_record, write_record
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
        return [name for name in _storage.list_files(f"{self.store}/history") if f".{self.rules}." in name]

    def _read(self, name: str) -> dict[str, Any]:
        return read_record(f"{self.store}/history/{name}") or {}

    @cached_property
    def last(self) -> dict[str, Any]:
        """The latest tick with these very options."""
        return next((self._read(name) for name in reversed(self._names) if f".{self.ask}." in name), {})

    @cached_property
    def _recent(self) -> list[dict[str, Any]]:
        return list(filter(None, _storage.in_threads(self._read, self._names[-_MOST_SHOWN:])))

    def profile(self) -> Profile | None:
        record = self.last or (self._read(self._names[-1]) if self._names else {})
        return Profile(**record["profile"]) if record else None

    def of(self, result: Result) -> list[Past]:
        """This model on this dataset, oldest first."""
        return [
            Past(run=record["run"], created=record["created"], images=cell["images"], rates=cell["rates"])
            for record in self._recent
            for cell in record["cells"]
            if (cell["model"], cell["dataset"]) == (result.model, result.dataset)
        ]

    def add(self, run: Run, state: str, profile: Profile) -> None:
        cells: Sequence[dict[str, Any]] = [
            {"model": each.model, "dataset": each.dataset, "images": each.images.total, "rates": headline(each)}
            for each in run.results
            if each.overall.labels
        ]
        record = {"run": run.run, "created": run.created, "state": state, "profile": asdict(profile), "cells": cells}
        write_record(f"{self.store}/history/{run.run}.{self.rules}.{self.ask}.json", record)


def headline(result: Result) -> dict[str, float]:
    return {name: getattr(result.overall.pooled, name) for name in HEADLINE} if result.overall.pooled else {}
