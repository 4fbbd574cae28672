"""Each model's per-image scores as files, from the copy in its run's folder."""

import io
import json
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raypad._metrics.keys import OWN_DECISIONS
from raypad._metrics.thresholds import threshold_value
from raypad._reporting.escaping import as_csv, as_key
from raypad._reporting.exports import Files
from raypad._reporting.formatting import at_threshold
from raypad._reporting.leaderboard import Entry, Leaderboard
from raypad._runtime import files
from raypad._runtime.console import say
from raypad._store.runs import MOST_ROWS_COPIED
from raypad.results import Result


def score_files(leaderboard: Leaderboard) -> Files:
    for entry in leaderboard.entries:
        rows = _stored_rows(entry)
        if rows is None:
            if entry.result.images.total > MOST_ROWS_COPIED:
                say(f"No per-image scores for {entry.name}: a run keeps them up to {MOST_ROWS_COPIED:,} rows.")
            continue
        yield f"scores/{as_key(entry.name)}.parquet", _as_parquet(rows, entry.result.higher)
        if "filename" in rows.column_names:
            yield f"scores/{as_key(entry.name)}.csv", as_csv(_as_in_2024(entry, rows))
            yield f"scores/{as_key(entry.name)}.json", _about_classes(entry)


def _stored_rows(entry: Entry) -> pa.Table | None:
    parts = files.list_files(entry.rows).values() if entry.rows else ()
    if not parts:
        return None
    rows = pa.concat_tables(pq.read_table(io.BytesIO(files.read(part.uri))) for part in parts)
    return rows.sort_by("filename") if "filename" in rows.column_names else rows


def _as_parquet(rows: pa.Table, higher: str) -> bytes:
    buffer = io.BytesIO()
    pq.write_table(rows.replace_schema_metadata({"raypad.higher": higher}), buffer)
    return buffer.getvalue()


def _as_in_2024(entry: Entry, rows: pa.Table) -> Iterator[Sequence[object]]:
    """The competition's form, in which a higher score and the class 1 mean attack."""
    scores = rows["score"].to_numpy()
    if entry.result.higher == "bona_fide":
        scores = 0.0 - scores  # Unlike a plain minus, this makes no -0.0.
    scores_or_none = pa.array(scores, from_pandas=True).to_pylist()
    yield ["filename", "score", "class"]
    yield from zip(rows["filename"].to_pylist(), scores_or_none, _classes(entry, rows), strict=True)


def _about_classes(entry: Entry) -> bytes:
    """Which threshold made the column `class`. It is a file apart, since the competition's form has no room for it."""
    result = entry.result
    name = OWN_DECISIONS if OWN_DECISIONS in result.thresholds else entry.threshold
    about: dict[str, object] = {"model": entry.name, "dataset": result.dataset, "negated": result.higher == "bona_fide"}
    if name is None:
        about["class"] = "Empty, since the run has no threshold. Give it --threshold or --dev."
    elif name == OWN_DECISIONS:
        about["class"] = "The model's own decisions: 1 is attack."
    else:
        rule = _attack_rule(result, name)
        about["class"] = f"1 (attack) where {rule} or there is no score, and else 0. This is {at_threshold(name)}."
        about["rule"] = rule
    if name:
        errors = result.overall.at[name]
        source = result.thresholds[name].source
        about |= {"threshold": name, "source": source, "apcer": errors.apcer, "bpcer": errors.bpcer}
    return f"{json.dumps(about, ensure_ascii=False, indent=1)}\n".encode()


def _attack_rule(result: Result, name: str) -> str:
    """On the scale of the CSV file. Negating the scores also moves a tie with the threshold to the other side."""
    threshold = threshold_value(result, name)
    return f"score >= {threshold!r}" if result.higher == "attack" else f"score > {0.0 - threshold!r}"


def _classes(entry: Entry, rows: pa.Table) -> Sequence[object]:
    """The model's own decisions, or else those at the report's threshold. An image with no score is rejected."""
    result = entry.result
    if OWN_DECISIONS in result.thresholds:
        return list(rows["class"].to_pylist())
    if entry.threshold is None:
        return [None] * len(rows)
    threshold = threshold_value(result, entry.threshold)
    scores = rows["score"].to_numpy()
    is_attack = scores >= threshold if result.higher == "attack" else scores < threshold
    is_rejected = is_attack | np.isnan(scores)
    return list(is_rejected.astype(int).tolist())
