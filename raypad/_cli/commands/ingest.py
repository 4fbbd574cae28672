from collections import Counter
from collections.abc import Mapping

import click

from raypad import ingest
from raypad._cli.flags import command
from raypad._datasets.labels import BONA_FIDE
from raypad._reporting import terminal
from raypad._runtime.console import counted


def build() -> click.Command:
    return command(ingest.IngestConfig, _run, argument="source")


def _run(config: ingest.IngestConfig) -> None:
    ingested = ingest.ingest(config)
    added = f"Added {counted(ingested.added, 'image')} in {counted(ingested.shards, 'shard')}"
    terminal.line(f"{added}; {ingested.known:,} already there.")
    _show_composition(ingested.composition)


def _show_composition(counts_by_country: Mapping[str, Mapping[str, int]]) -> None:
    totals = Counter[str]()
    for counts in counts_by_country.values():
        totals.update(counts)
    labels = sorted(totals, key=lambda label: (label != BONA_FIDE, label))

    def row(title: str, counts: Mapping[str, int]) -> list[str]:
        per_label = [f"{counts.get(label, 0):,}" for label in labels]
        return [title, *per_label, f"{sum(counts.values()):,}"]

    rows = [row(country, counts) for country, counts in counts_by_country.items()]
    rows.append(row("total", totals))
    terminal.table("Images", ["country", *labels, "total"], rows)
