"""What one run's folder holds of the erased images, and what it is to hold instead."""

import csv
import io
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raypad._datasets.labels import UNKNOWN
from raypad._erasure.finding import SHARED_COLUMNS, ErasedRow, Found
from raypad._erasure.names import Mask, Names, as_named, folded_values, has_value, is_among
from raypad._erasure.records import Redactor, with_subject_columns
from raypad._erasure.run_folders import RunEdit, RunFolder
from raypad._erasure.scope import Given, Seen
from raypad._erasure.tables import without_rows
from raypad._erasure.traces import Traces
from raypad._runtime.text import folded

LISTS_OF_IMAGES = ("failures.csv", "unmatched.csv")
_OUTCOME_COLUMNS = ("score", "failure", "class")


@dataclass(frozen=True)
class _Targets:
    """What to look for in one dataset of a run: the `names` where they count there, and the rows that it is known to
    have had. `own_values` are as in `Found`.
    """

    names: Names
    rows: Sequence[ErasedRow]
    own_values: Mapping[str, set[str]]
    is_score_file: bool = False

    def rows_in(self, table: pa.Table) -> Mask:
        """A filename may be another person's too: in a file of scores, or in a union of datasets."""
        has_filename = is_among(table["filename"], {row.filename for row in self.rows})
        subjects = {folded(row.cells["subject"] or "") for row in self.rows}
        has_subject = has_value(table["subject"], subjects)
        if self.is_score_file and "" not in subjects:
            is_namesake = ~has_subject & np.array(table["subject"].is_valid())
        else:
            surely_erased = table["filename"].filter(has_filename & has_subject).to_pylist()
            is_namesake = ~has_subject & is_among(table["filename"], surely_erased)
        is_erased: Mask = self.names.rows_in(table) | (has_filename & ~is_namesake)
        return is_erased


@dataclass(frozen=True)
class RunEraser:
    names: Names
    given: Given
    found: Found
    is_gone: Callable[[str], bool]

    def is_own(self, seen: Seen) -> bool:
        """Whether all that a run read as one dataset is of the given ones."""
        known = seen.units & self.found.known_units
        return self.given.holds_all(seen) or (bool(known) and known <= self.found.own_units)

    def edit(self, run: RunFolder, seen: Mapping[str, Seen]) -> RunEdit:
        targets = {dataset: self._targets(one) for dataset, one in seen.items()}
        of_run = self._joined(targets) if seen else self._targets_in_score_files()

        row_files = run.row_files()
        tables: dict[str, bytes | None] = {}
        traces: dict[str | None, Traces] = {}
        for dataset in {None, *targets, *row_files}:
            clip_columns = [result["clips"]["column"] for result in run.results if result.get("clips")]
            rows = _RowsOfDataset(targets.get(dataset or "", of_run), clip_columns)
            for path in row_files.get(dataset, ()):
                tables |= rows.without_erased(path, run.read_parquet(path))
            traces[dataset] = rows.traces()

        by_dataset = {dataset: with_subject_columns(one) for dataset, one in traces.items() if dataset}
        redactor = Redactor(by_dataset, with_subject_columns(Traces.joined(traces.values())), self.is_gone)
        record = redactor.record(run.record) if run.record else None
        details = run.read_json("details.json")
        if details and run.record:
            details = redactor.details(details, run.record)

        contents: dict[str, bytes | None] = {}
        for path in run.listing.keys() & LISTS_OF_IMAGES:
            contents |= _list_without_erased(path, run.read(path), redactor)
        edit = RunEdit(run, record, details, contents | tables)
        # A model may have printed anything about an image.
        if edit.changes_anything or any(one.rows for one in targets.values()):
            return RunEdit(run, record, details, dict.fromkeys(run.paths_in("logs")) | contents | tables)
        return edit

    def _targets(self, seen: Seen) -> _Targets:
        units = seen.units
        if not units or not units <= self.found.known_units:  # The index has been pruned since.
            units |= self.given.units_at(seen)
        rows = self.found.rows_of(units)
        if self.is_own(seen):
            return _Targets(self.names, rows, self.found.own_values)
        return _Targets(Names(), rows, {})

    def _joined(self, targets: Mapping[str, _Targets]) -> _Targets:
        rows = [row for one in targets.values() for row in one.rows]
        if any(one.names == self.names for one in targets.values()):
            return _Targets(self.names, rows, self.found.own_values)
        return _Targets(Names(), rows, {})

    def _targets_in_score_files(self) -> _Targets:
        """Such a run is tied to no dataset, so the names are taken at their word."""
        rows = self.found.rows_of(self.found.own_units)
        return _Targets(self.names, rows, {}, is_score_file=True)


class _RowsOfDataset:
    """Takes the erased rows out of a dataset's tables, and learns from them what else would name those images."""

    def __init__(self, targets: _Targets, clip_columns: Sequence[str]) -> None:
        self._targets = targets
        # With --per, a clip's name stands in the place of a filename.
        self._clips = {
            clip
            for row in targets.rows
            for column in clip_columns
            if (clip := row.cells.get(column)) and folded(clip) in targets.own_values.get(column, ())
        }
        self._filenames = {row.filename for row in targets.rows} | targets.names.filenames | self._clips
        self._namesakes: set[str] = set()
        self._erased_values = defaultdict(set, {column: set(values) for column, values in targets.own_values.items()})
        self._kept_values: defaultdict[str, set[str]] = defaultdict(set)

    def without_erased(self, path: str, table: pa.Table) -> dict[str, bytes | None]:
        """The file's new contents by its path, if it changes."""
        named = as_named(table.drop_columns([name for name in _OUTCOME_COLUMNS if name in table.column_names]), {})
        is_erased = self._targets.rows_in(named) | is_among(named["filename"], self._clips)
        erased = named.filter(is_erased)
        kept = named.filter(~is_erased)
        if self._targets.is_score_file:
            self._namesakes.update(kept["filename"].filter(is_among(kept["filename"], self._filenames)).to_pylist())
        self._filenames.update(erased["filename"].drop_null().to_pylist())
        columns = ["subject"] if path.startswith("users/") else named.column_names
        for column in set(columns) - {"filename", *SHARED_COLUMNS}:
            self._erased_values[column] |= folded_values(erased[column]) - {UNKNOWN}
            self._kept_values[column] |= folded_values(kept[column])

        if not len(erased):
            return {}
        if not len(kept):
            return {path: None}
        buffer = io.BytesIO()
        pq.write_table(without_rows(table, is_erased), buffer, compression="zstd")
        return {path: buffer.getvalue()}

    def traces(self) -> Traces:
        values = {column: erased - self._kept_values[column] for column, erased in self._erased_values.items()}
        values["subject"] = values.get("subject", set()) | self._targets.names.subjects
        return Traces(self._filenames - self._namesakes - {""}, values)


def _list_without_erased(path: str, data: bytes, redactor: Redactor) -> dict[str, bytes]:
    """The file's new contents by its path, if it changes."""
    header, *rows = csv.reader(io.StringIO(data.decode(), newline=""))
    kept = []
    for row in rows:
        cells = dict(zip(header, row, strict=True))
        dataset = cells["dataset"]
        if dataset not in redactor.by_dataset:
            dataset = dataset.rpartition(", ")[0]  # A perturbation follows it.
        traces = redactor.traces(dataset)
        # `as_csv` puts an apostrophe before what looks like a formula.
        if traces.filenames.isdisjoint({cells["filename"], cells["filename"].removeprefix("'")}):
            kept.append(traces.out_of(row))
    if kept == rows:
        return {}
    text = io.StringIO()
    csv.writer(text).writerows([header, *kept])
    return {path: text.getvalue().encode()}
