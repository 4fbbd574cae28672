"""`raypad report`: a page, figures and tables from runs that are already stored."""

from collections.abc import Sequence
from typing import Literal

from raypad._reporting import exports, page
from raypad._reporting.escaping import as_key
from raypad._reporting.leaderboard import Leaderboard, entries_of, leaderboards_of
from raypad._reporting.public import made_public
from raypad._reporting.thumbnails import thumbnails
from raypad._runtime import files
from raypad._runtime.options import Location, Many, Options, Statement, option
from raypad._store.layout import read_record, write_record
from raypad._store.runs import load_run
from raypad.errors import InputError

__all__ = ["ReportConfig", "report"]


class ReportConfig(Options):
    """Write the report of one run, or of several together, with figures and tables for papers."""

    runs: Many[Location] = option(..., "RUN", "A run's folder, or a store for its latest run.", min_length=1)
    out: Location = option(..., "FOLDER", "Where report.html and the other files go.")
    public: bool = option(False, "", "Aggregates only: no filename, subject or location.")
    thumbnails: bool = option(False, "", "Show the worst-scored images. They are identity documents.")
    axes: Literal["normal", "log"] = option("normal", "", "Of DET curves: normal-deviate or logarithmic.")
    figures: Many[Literal["pdf", "svg", "png"]] = option(("pdf", "png"), "", "The formats of the figures.")
    report: Statement = Statement()


def report(config: ReportConfig) -> str:
    """Gives the location of `report.html`."""
    if config.public and config.thumbnails:
        raise InputError("--public shows no images, so it contradicts --thumbnails. Leave one out.")
    out = files.output(config.out)
    entries = entries_of([load_run(location) for location in config.runs])
    boards = leaderboards_of(list(map(made_public, entries)) if config.public else entries)
    pictures = thumbnails(entries) if config.thumbnails else None
    statement = config.report.model_dump(exclude_none=True)
    written = {
        "report.html": page.render(
            boards, axes=config.axes, statement=statement, thumbnails=pictures, public=config.public
        )
    }
    written |= _for_papers(boards, config)

    # What an earlier report left must not be published with this one.
    for name in (read_record(f"{out}/.raypad-report.json") or {}).get("files", ()):
        if name not in written and ".." not in name.split("/"):
            files.remove(f"{out}/{name}")
    write_record(f"{out}/.raypad-report.json", {"files": list(written)})
    for name, data in written.items():
        files.write(f"{out}/{name}", data)
    return f"{files.redacted(out)}/report.html"


def _for_papers(boards: Sequence[Leaderboard], config: ReportConfig) -> exports.Files:
    if len(boards) > 1:
        yield "matrix.csv", exports.matrix(boards)
    for board in boards:
        folder = f"{as_key(board.title)}/" if len(boards) > 1 else ""
        for made in (
            exports.figure_files(board, config.axes, config.figures),
            exports.table_files(board),
            exports.score_files(board),
        ):
            yield from ((folder + name, data) for name, data in made)
