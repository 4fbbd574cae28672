"""`raypad report`: a page, figures and tables from runs that are already stored."""

import os
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Literal

from raypad._reporting import exports, page
from raypad._reporting.escaping import as_key
from raypad._reporting.leaderboard import Leaderboard, entries_of, leaderboards_of
from raypad._reporting.public import made_public
from raypad._reporting.score_files import score_files
from raypad._reporting.thumbnails import thumbnails
from raypad._runtime import files
from raypad._runtime.options import Location, Many, Options, Statement, option
from raypad._store.layout import read_record, write_record
from raypad._store.runs import load_run
from raypad.errors import InputError
from raypad.results import Run, _Curves

__all__ = ["ReportConfig", "read_run", "report"]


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
    folder = files.output(config.out)
    entries = entries_of([load_run(location) for location in config.runs])
    if config.public:
        entries = [made_public(entry) for entry in entries]
    leaderboards = leaderboards_of(entries)

    html = page.render(
        leaderboards,
        axes=config.axes,
        statement=config.report.model_dump(exclude_none=True),
        thumbnails=thumbnails(entries) if config.thumbnails else None,
        public=config.public,
    )
    _replace_report(folder, {"report.html": html} | dict(_files_for_papers(leaderboards, config)))
    return f"{files.redacted(folder)}/report.html"


def read_run(location: str | os.PathLike[str]) -> Run:
    """A stored PAD run with its curves, for a notebook. Give its folder, or a store for its latest run."""
    stored = load_run(os.fspath(location))
    for result, detail in zip(stored.run.results, stored.details, strict=True):
        result._curves = _Curves(stored=detail)
    return stored.run


def _files_for_papers(leaderboards: Sequence[Leaderboard], config: ReportConfig) -> exports.Files:
    """With several leaderboards, each gets a folder."""
    several = len(leaderboards) > 1
    if several:
        yield "matrix.csv", exports.matrix(leaderboards)
    for leaderboard in leaderboards:
        prefix = f"{as_key(leaderboard.title)}/" if several else ""
        its_files = chain(
            exports.figure_files(leaderboard, config.axes, config.figures),
            exports.table_files(leaderboard),
            score_files(leaderboard),
        )
        for name, contents in its_files:
            yield prefix + name, contents


def _replace_report(folder: str, contents_by_name: Mapping[str, bytes]) -> None:
    """What an earlier report left in the folder must not be published with this one, so each lists its files."""
    listing = f"{folder}/.raypad-report.json"
    earlier = read_record(listing) or {}
    for name in earlier.get("files", ()):
        stays_in_folder = ".." not in name.split("/")
        if stays_in_folder and name not in contents_by_name:
            files.remove(f"{folder}/{name}")
    write_record(listing, {"files": list(contents_by_name)})
    for name, contents in contents_by_name.items():
        files.write(f"{folder}/{name}", contents)
