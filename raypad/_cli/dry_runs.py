"""What `--dry-run` prints."""

from collections.abc import Sequence
from dataclasses import asdict

from raypad._cli.output import print_json
from raypad._reporting import terminal
from raypad.evaluate import Pending


def print_pending(pending: Sequence[Pending], *, json: bool) -> None:
    if json:
        print_json({"kind": "dry_run", "pending": [asdict(work) for work in pending]})
        return
    rows = [[work.model, work.dataset, work.reason, f"{work.images:,}", f"{work.total:,}"] for work in pending]
    terminal.table("Dry run", ["model", "dataset", "why", "to score", "of"], rows, text_columns=3)
