"""A store's record of earlier ticks. A tick is recorded once its run is stored, tracked and announced."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import raypad
from raypad._metrics.detail import Past
from raypad._metrics.ranking import has_scores
from raypad._models.protocol import Profile
from raypad._pipeline.options import ModelOptions
from raypad._reporting.formatting import HEADLINE
from raypad._runtime import files
from raypad._store.layout import read_record, write_record
from raypad._store.usage import usage_of
from raypad.results import Result, Run

# Runs that differ in one of these count other images, or count them otherwise, so their rates do not compare.
_RATE_DEFINING_OPTIONS = ("where", "label_map", "column", "convention", "on_failure")
# So do these, where they are given.
_LATER_RATE_DEFINING_OPTIONS = ("labels_column", "species", "per")
# These change how a tick runs, and nothing that it finds.
_INCIDENTAL_OPTIONS = {
    "actors",
    "address",
    "batch_size",
    "cpus_per_actor",
    "engine",
    "executor",
    "max_new_images",
    "node_timeout",
    "retry_failed",
}
# Options that the first release lacked. They count only where they are given, so that its ticks stay in the history.
_LATER_OPTIONS = {
    "fuse",
    "header",
    "join",
    "labels_column",
    "labels_header",
    "labels_sheet",
    "per",
    "perturb",
    "reencode",
    "sheet",
    "species",
}
_MOST_TICKS_SHOWN = 100
_PROFILE_FILE = "profile.json"


def rate_defining_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Of a run's options as JSON values."""
    given = [name for name in _LATER_RATE_DEFINING_OPTIONS if options.get(name)]
    return {name: options.get(name) for name in (*_RATE_DEFINING_OPTIONS, *given)}


@dataclass(frozen=True)
class History:
    """The ticks whose rates compare with those of the present one, which are those with its `rates_fingerprint`.

    The ones that have its `options_fingerprint` too had the same options in everything that shapes a result.
    A tick's file is named `<run>.<rates fingerprint>.<options fingerprint>.json`.
    """

    store: str
    rates_fingerprint: str
    options_fingerprint: str

    @classmethod
    def for_options(cls, options: ModelOptions) -> Self:
        not_at_default = options.model_dump(exclude_defaults=True).keys()
        left_out = _INCIDENTAL_OPTIONS | (_LATER_OPTIONS - not_at_default)
        relevant_options = options.model_dump(mode="json", exclude=left_out)
        return cls(
            store=files.output(options.out),
            rates_fingerprint=files.fingerprint(rate_defining_options(relevant_options))[:12],
            options_fingerprint=files.fingerprint(relevant_options, raypad.__version__)[:12],
        )

    def last_run_of(self, plan_fingerprint: str) -> str | None:
        """The run of the latest tick with these very options, if that tick had the same input too."""
        names = [name for name in self._file_names if f".{self.options_fingerprint}." in name]
        if not names:
            return None
        tick = self._read(names[-1])
        return tick["run"] if tick.get("state") == plan_fingerprint else None

    def past_rates(self, result: Result) -> list[Past]:
        """Of this model on this dataset, oldest first."""
        past = []
        for tick in self._recent_ticks:
            for cell in tick["cells"]:
                if cell["model"] == result.model and cell["dataset"] == result.dataset:
                    past.append(
                        Past(run=tick["run"], created=tick["created"], images=cell["images"], rates=cell["rates"])
                    )
        return past

    def was_read_before(self, shard_location: str) -> bool:
        """Whether the last tick read a shard at this location."""
        if not self._file_names:
            return False
        last_run = self._file_names[-1].partition(".")[0]
        usage = usage_of(self.store, last_run)
        return usage is not None and any(shard_location in shards for shards in usage.shards.values())

    def add(self, run: Run, plan_fingerprint: str | None) -> None:
        """With no `plan_fingerprint`, the next tick is done in full even if nothing is new."""
        cells = [
            {
                "model": result.model,
                "dataset": result.dataset,
                "images": result.images.total,
                "rates": headline_rates(result),
            }
            for result in run.results
            if has_scores(result) and result.perturbation is None
        ]
        tick = {"run": run.run, "created": run.created, "state": plan_fingerprint or "", "cells": cells}
        write_record(self._uri(f"{run.run}.{self.rates_fingerprint}.{self.options_fingerprint}.json"), tick)

    def stored_profile(self) -> Profile | None:
        """The device and the decoder of the last tick."""
        record = self._read(_PROFILE_FILE)
        return Profile(**record["profile"]) if record else None

    def store_profile(self, profile: Profile) -> None:
        write_record(self._uri(_PROFILE_FILE), {"profile": asdict(profile)})

    @cached_property
    def _file_names(self) -> list[str]:
        """Oldest first."""
        return [name for name in files.list_files(f"{self.store}/history") if f".{self.rates_fingerprint}." in name]

    @cached_property
    def _recent_ticks(self) -> list[dict[str, Any]]:
        ticks = files.in_threads(self._read, self._file_names[-_MOST_TICKS_SHOWN:])
        return [tick for tick in ticks if tick]

    def _read(self, name: str) -> dict[str, Any]:
        return read_record(self._uri(name)) or {}

    def _uri(self, name: str) -> str:
        return f"{self.store}/history/{name}"


def headline_rates(result: Result) -> dict[str, float]:
    pooled = result.overall.pooled
    if pooled is None:
        return {}
    return {name: getattr(pooled, name) for name in HEADLINE}
