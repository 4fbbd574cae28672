"""Each command's face: what it prints and how it exits. A command imports its module only when it is chosen."""

import json as json_module
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from functools import partial
from typing import Any

import click

from raypad._cli.exits import exit_codes
from raypad._cli.flags import command
from raypad._cli.repeating import repeat, seconds_in
from raypad._reporting import terminal
from raypad._reporting.formatting import HEADLINE, percent, rate_name, resampling
from raypad._runtime.console import counted, say
from raypad._store.runs import results_json
from raypad.errors import TrackingError
from raypad.results import Run

_GATE_FAILED = 3


def _finish(compute: Callable[[], Run], json: bool, *, detail: bool = True) -> None:
    untracked = None
    try:
        with redirect_stdout(sys.stderr):  # Ray prints there when a worker dies.
            run = compute()
    except TrackingError as error:
        run, untracked = error.run, error
    if json:
        sys.stdout.buffer.write(results_json(run))
    else:
        terminal.show_run(run, detail=detail)
    if run.status == "ok" and untracked:
        raise untracked
    if run.status != "ok":
        say("\n".join(map(str, filter(None, [untracked, "A gate failed. The results are written."]))))
        sys.exit(_GATE_FAILED)


def _print_json(record: dict[str, Any]) -> None:
    print(json_module.dumps({"format": 1} | record, indent=1))


def _show_pending(pending: Sequence[Any], json: bool) -> None:
    if json:
        _print_json({"kind": "dry_run", "pending": list(map(asdict, pending))})
    else:
        rows = [[each.model, each.dataset, each.reason, f"{each.images:,}", f"{each.total:,}"] for each in pending]
        terminal.table("Dry run", ["model", "dataset", "why", "to score", "of"], rows, left=3)


def demo() -> click.Command:
    from raypad.demo import DemoConfig, _where_next, demo

    def action(config: DemoConfig) -> None:
        with redirect_stdout(sys.stderr):
            run = demo(config)
        terminal.show_run(run)
        terminal.line(f"\n{_where_next(config, run)}")

    return command(DemoConfig, action)


def ingest() -> click.Command:
    from raypad.ingest import IngestConfig, ingest

    def action(config: IngestConfig) -> None:
        done = ingest(config)
        terminal.line(
            f"Added {counted(done.added, 'image')} in {counted(done.shards, 'shard')}; {done.known:,} already there."
        )
        terminal.show_composition(done.composition)

    return command(IngestConfig, action, "source")


def evaluate() -> click.Command:
    from raypad import evaluate

    def action(config: evaluate.EvaluateConfig, json: bool, dry_run: bool) -> None:
        if dry_run:
            _show_pending(evaluate.dry_run(config), json)
        else:
            _finish(lambda: evaluate.evaluate(config), json)

    return command(evaluate.EvaluateConfig, action, switches=("dry_run", "json"))


def sweep() -> click.Command:
    from raypad import sweep

    def action(config: sweep.SweepConfig, json: bool, dry_run: bool) -> None:
        if dry_run:
            _show_pending(sweep.dry_run(config), json)
        else:
            _finish(lambda: sweep.sweep(config), json, detail=False)

    return command(sweep.SweepConfig, action, switches=("dry_run", "json"))


def _tick(config: Any, json: bool) -> None:
    from raypad.rescore import rescore

    with exit_codes():
        _finish(lambda: rescore(config), json, detail=False)


def rescore() -> click.Command:
    from raypad import rescore

    def action(config: rescore.RescoreConfig, json: bool, dry_run: bool, every: str | None) -> None:
        if dry_run:
            _show_pending(rescore.dry_run(config), json)
        elif every:
            repeat(seconds_in(every), partial(_tick, config, json))
        else:
            _tick(config, json)

    return command(rescore.RescoreConfig, action, switches=("every", "dry_run", "json"))


def store() -> click.Command:
    from rich.filesize import decimal

    from raypad.store import StoreConfig, store

    def action(config: StoreConfig) -> None:
        sizes = [(each.part, each.files, each.bytes, each.unused_files, each.unused_bytes) for each in store(config)]
        sizes.append(("total", *(sum(each[at] for each in sizes) for at in (1, 2, 3, 4))))  # type: ignore[arg-type, misc]
        rows = [
            [part, f"{files:,}", decimal(size), f"{unused:,}", decimal(spare)]
            for part, files, size, unused, spare in sizes
        ]
        terminal.table("Store", ["", "files", "size", "removed" if config.prune else "unused", "of size"], rows)
        if sizes[-1][3] and not config.prune:
            terminal.line("Add --prune to remove the unused score tables.")

    return command(StoreConfig, action, "store")


def metrics() -> click.Command:
    from raypad.metrics import MetricsConfig, metrics

    return command(MetricsConfig, lambda config, json: _finish(lambda: metrics(config), json), "scores", ("json",))


def matching() -> click.Command:
    from raypad._matching import report_tables
    from raypad.matching import MatchingConfig, matching

    def action(config: MatchingConfig, json: bool) -> None:
        with redirect_stdout(sys.stderr):
            run = matching(config)
        if json:
            sys.stdout.buffer.write(results_json(run))
            return
        for result in run.results:
            terminal.line(f"\n{result.model}: a higher score means {result.higher}", "bold underline")
            for sheet in report_tables.details(result):
                terminal.show_sheet(sheet)
            for note in result.overall.notes:
                terminal.line(note, "yellow")
        terminal.show_sheet(report_tables.overview(run.results))
        terminal.line(resampling(run.results[0]), "dim")

    return command(MatchingConfig, action, "scores", ("json",))


def report() -> click.Command:
    from raypad.report import ReportConfig, report

    return command(ReportConfig, lambda config: terminal.line(report(config)), "runs")


def check() -> click.Command:
    from raypad.check import CheckConfig, check

    def action(config: CheckConfig, json: bool) -> None:
        checked = check(config)
        if checked.log and not checked.passed:
            say(f"What it printed:\n{checked.log}")
        if json:
            verdicts = list(map(asdict, checked.verdicts))
            _print_json({"kind": "check", "passed": checked.passed, "verdicts": verdicts})
        else:
            for each in checked.verdicts:
                terminal.line(
                    f"{'yes' if each.passed else 'NO '}  {each.question}  {each.detail}", "" if each.passed else "red"
                )
        sys.exit(0 if checked.passed else _GATE_FAILED)

    return command(CheckConfig, action, "submission", ("json",))


def train() -> click.Command:
    from raypad.train import TrainConfig, train

    def action(config: TrainConfig) -> None:
        with redirect_stdout(sys.stderr):
            trained = train(config)
        rates = [percent(trained.rates.get(name)) for name in HEADLINE]
        terminal.table("Validation (%)", ["best epoch", *map(rate_name, HEADLINE)], [[str(trained.epoch), *rates]])
        terminal.line(f"\nThe model is in {trained.folder}")

    return command(TrainConfig, action)


def crops() -> click.Command:
    from raypad.crops import CropsConfig, crops

    return command(CropsConfig, lambda config: terminal.line(crops(config)))
