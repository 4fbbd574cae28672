"""Work keyed by filename, at any size: finding repeats, and joining labels. Rows meet in buckets, by hash."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypad._datasets import tables
from raypad._datasets.tables.columns import as_text, hashes
from raypad._metrics.hashing import Hashes
from raypad._reduction.rows import MOST_LISTED
from raypad._reduction.scores import Scores, Stored, parts_of, table_of
from raypad._runtime.console import counted, some
from raypad._runtime.workers import Handle, Workers
from raypad._store.score_tables import DECODER_COLUMN
from raypad.errors import InputError

_MOST_BUCKETS = 128
_MOST_CONFIRMED = 1000
# A label table describes images. It has no say in what the model did with them.
_MODEL_COLUMNS = ("score", "failure", "seconds", "class", "whole_frame", DECODER_COLUMN)


def bucket_count(rows: int) -> int:
    return min(_MOST_BUCKETS, rows // tables.PART_ROWS + 1)


def _buckets(hashed: Hashes, count: int) -> list[np.ndarray]:
    bucket = (hashed % np.uint64(count)).astype(np.uint8)
    return np.split(bucket.argsort(kind="stable"), np.bincount(bucket, minlength=count).cumsum()[:-1])


def _filenames(part: Stored | pa.Table) -> pa.Array:
    return table_of(part, ["filename"])["filename"].combine_chunks().drop_null()


def _scatter_hashes(part: Stored | pa.Table, count: int) -> list[Hashes]:
    hashed = hashes(_filenames(part))
    return [hashed[rows] for rows in _buckets(hashed, count)]


def _repeated_hashes(*pieces: Hashes) -> tuple[int, Hashes]:
    ordered = np.sort(np.concatenate(pieces))
    repeats = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    return len(repeats), repeats[:_MOST_CONFIRMED]


def _names_with(part: Stored | pa.Table, wanted: Hashes) -> Counter[str]:
    names = _filenames(part)
    found = pc.value_counts(names.filter(np.isin(hashes(names), wanted)))
    return Counter({row["values"]: row["counts"] for row in found.to_pylist()})


def repeated_filenames(parts: Sequence[Handle], rows: int, workers: Workers) -> tuple[int, list[str]]:
    """How many filenames occur more than once, and some of them. Only hashes move; names confirm them."""
    count = bucket_count(rows)
    scattered = [workers.scatter(count, _scatter_hashes, part, count) for part in parts]
    searches = [workers.submit(_repeated_hashes, *pieces) for pieces in zip(*scattered, strict=True)]
    totals, suspects = zip(*map(workers.get, searches), strict=True)
    if not sum(totals):
        return 0, []
    wanted = np.concatenate(suspects)[:_MOST_CONFIRMED]
    seen = sum(map(workers.get, [workers.submit(_names_with, part, wanted) for part in parts]), Counter[str]())
    names = sorted(name for name, times in seen.items() if times > 1)
    return sum(totals) - len(wanted) + len(names), names


def note_repeats(scores: Scores, workers: Workers) -> Scores:
    """For rows that carry their own labels. Two folders may well hold one name, so each row still counts."""
    if "filename" not in scores.columns:
        return scores
    count, names = repeated_filenames(scores.parts, scores.rows, workers)
    if not count:
        return scores
    note = f"{counted(count, 'filename')} repeated, each row counted as an image: {some(names, count)}."
    return replace(scores, repeated=count, notes=(*scores.notes, note), unmatched=_listing(pa.array(names), "repeated"))


def scatter_rows(part: Stored | pa.Table, count: int, key: str = "filename") -> list[pa.Table]:
    table = table_of(part)
    if count == 1:
        return [table]
    return [table.take(rows) for rows in _buckets(hashes(table[key].combine_chunks()), count)]


def _listing(names: pa.Array, problem: str) -> pa.Table:
    names = names[:MOST_LISTED].cast(pa.large_string())
    return pa.table({"filename": names, "problem": pa.repeat(problem, len(names))})


@dataclass(frozen=True)
class _Join:
    score_columns: Sequence[str]
    label_columns: Sequence[str]
    place: str
    complete: bool


@dataclass(frozen=True)
class _Outcome:
    matched: int
    counts: dict[str, int]
    listings: dict[str, pa.Table]


def _collapse_repeats(scores: pa.Table) -> tuple[pa.Table, pa.Array]:
    """One row per filename. Where repeats disagree the image has failed, since choosing one could be gamed."""
    names = scores["filename"].combine_chunks().fill_null("")
    first = pc.index_in(names, names).to_numpy()
    is_first = first == np.arange(len(first))
    values = scores["score"].to_numpy()
    disputed = np.zeros(len(first), bool)
    disputed[first[~is_first & (values != values[first])]] = True
    changed = {
        "score": pc.if_else(disputed, None, scores["score"]),
        "failure": pc.if_else(disputed, "repeated: its rows give different scores", as_text(scores["failure"])),
    }
    columns = {name: changed.get(name, scores[name]) for name in scores.column_names}
    return pa.table(columns).filter(is_first), names.take(np.unique(first[~is_first]))


def _join_bucket(join: _Join, score_pieces: int, *pieces: pa.Table) -> tuple[pa.Table, _Outcome]:
    columns = list(dict.fromkeys([*join.score_columns, *join.label_columns, "label", "failure"]))
    scores, repeated = _collapse_repeats(tables.concatenate(pieces[:score_pieces], columns))
    labels = tables.concatenate(pieces[score_pieces:], join.label_columns)
    known = labels["filename"].combine_chunks()
    if known.null_count:
        raise InputError(f"{join.place} has {counted(known.null_count, 'row')} with no filename. Fill in or remove.")
    if len(twice := known.filter(pc.index_in(known, known).to_numpy() != np.arange(len(known))).unique()):
        raise InputError(f"{join.place} names {some(twice.to_pylist(), len(twice))} more than once. Keep one row each.")

    row = pc.index_in(scores["filename"], known)
    for name in set(join.label_columns) - {"filename"}:
        chosen = pc.coalesce(as_text(labels[name]).take(row), as_text(scores[name]))
        scores = scores.set_column(columns.index(name), name, chosen)
    is_known = pc.or_(pc.is_valid(row), pc.is_valid(scores["label"]))
    unscored = labels.filter(pc.invert(pc.is_in(known, scores["filename"].combine_chunks())))
    problems = {"repeated": repeated, "unknown": scores["filename"].filter(pc.invert(is_known))}
    kept = [scores.filter(is_known)]
    if join.complete:
        kept.append(unscored.append_column("failure", pa.repeat("missing: the scores have no row", len(unscored))))
    else:
        problems["unused"] = unscored["filename"]
    return tables.concatenate(kept, columns), _Outcome(
        len(row) - row.null_count,
        {problem: len(names) for problem, names in problems.items()},
        {problem: _listing(names, problem) for problem, names in problems.items()},
    )


def open_labels(location: str | None, renames: Mapping[str, str]) -> tables.Source | None:
    if location is None:
        return None
    labels = tables.open_source(location, renames)
    labels.require("filename")
    return labels


def join_labels(
    scores: Scores, labels: tables.Source, wanted: Sequence[str], workers: Workers, *, complete: bool, shared: bool
) -> Scores:
    """Let `labels` override the rows that it names. If it is `complete`, an image with no score has failed.

    A table that is `shared` with other datasets may name their images, and none of these.
    """
    label_columns = [name for name in labels.columns if name in wanted and name not in _MODEL_COLUMNS]
    join = _Join(scores.columns, label_columns, labels.location, complete)
    count = bucket_count(scores.rows + labels.rows)
    parts = [*scores.parts, *parts_of(labels.pieces, label_columns, workers)]
    scattered = [workers.scatter(count, scatter_rows, part, count) for part in parts]
    joined = [
        workers.scatter(2, _join_bucket, join, len(scores.parts), *pieces) for pieces in zip(*scattered, strict=True)
    ]
    outcomes: list[_Outcome] = [workers.get(outcome) for _, outcome in joined]
    if not any(outcome.matched for outcome in outcomes) and not (shared and "label" in scores.columns):
        ours, theirs = (workers.get(workers.submit(_first_name, part)) for part in (parts[0], parts[-1]))
        raise InputError(
            f"No filename of {labels.location} (such as {theirs!r}) is among those scored by {scores.model} "
            f"(such as {ours!r}). Write them the same way in both."
        )

    counts = sum((Counter(outcome.counts) for outcome in outcomes), Counter[str]())
    counts -= Counter(unused=counts["unused"] * shared)
    listings = {
        problem: pa.concat_tables(outcome.listings[problem] for outcome in outcomes).sort_by("filename")[:MOST_LISTED]
        for problem in counts
    }
    meanings = {
        "repeated": "repeated in the scores, each counted once",
        "unknown": "scored but not in the labels, and left out",
        "unused": "in the labels but not among the images",
    }
    notes = [
        f"{counted(n, 'filename')} {meanings[problem]}: {some(listings[problem]['filename'][:5].to_pylist(), n)}."
        for problem, n in counts.items()
    ]
    return replace(
        scores,
        parts=[table for table, _ in joined],
        columns=list(dict.fromkeys([*scores.columns, *label_columns, "failure"])),
        provenance={**scores.provenance, "labels": labels.location, "labels_fingerprint": labels.fingerprint},
        notes=(*scores.notes, *notes),
        labelled=sum(outcome.matched for outcome in outcomes),
        unknown=counts["unknown"] + counts["unused"],
        repeated=counts["repeated"],
        unmatched=pa.concat_tables(listings.values()) if listings else None,
    )


def _first_name(part: Stored | pa.Table) -> str:
    return "".join(_filenames(part)[:1].to_pylist())


def _failed_names(part: Stored | pa.Table) -> tuple[int, pa.Array]:
    table = table_of(part, ["filename", "score"])
    return len(table), table["filename"].filter(~np.isfinite(table["score"].to_numpy())).combine_chunks()


def failed_anywhere(compared: Sequence[Scores], workers: Workers) -> pa.Array:
    """The filenames that any model failed on. One that scored nothing at all is N/A, and not compared."""
    failed = [pa.array([], pa.large_string())]
    for scores in compared:
        if "filename" not in scores.columns:
            raise InputError(
                f"--on-failure exclude drops an image for every model, but the scores of {scores.model} have no "
                "column 'filename' to tell images apart. Add it, or leave the option out."
            )
        found = [workers.get(each) for each in [workers.submit(_failed_names, part) for part in scores.parts]]
        if any(len(names) < rows for rows, names in found):
            failed += [names for _, names in found]
    return pa.concat_arrays(failed).unique().drop_null()
