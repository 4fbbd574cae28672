"""From the scores of whole datasets to those of one fold's test images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from raypad._crossval.folds import FoldImages
from raypad._datasets import tables
from raypad._datasets.packing import DIGEST
from raypad._datasets.tables.columns import as_text
from raypad._reduction.scores import Part, Scores, table_of
from raypad._reduction.tasks import map_parts
from raypad._runtime import files
from raypad._runtime.workers import Workers
from raypad.errors import RunError


@dataclass(frozen=True)
class KeepTestRows:
    """The transform that leaves one row for each test image, labelled with the class that `--take` gave it."""

    fold: FoldImages

    def apply(self, scores: Scores, workers: Workers) -> Scores:
        images = self.fold.test
        wanted = _keys(pa.array([image.digest for image in images]), pa.array([image.filename for image in images]))
        found = tables.concatenate(map_parts(workers, _rows_among, scores.parts, workers.put(wanted)), scores.columns)
        positions = pc.index_in(wanted, _keys(found[DIGEST], found["filename"]))
        if positions.null_count:
            raise RunError(f"{scores.provenance['dataset']} changed while the folds were training. Run again.")

        classes = [image.class_name for image in images]
        rows = found.take(positions).drop_columns("label").append_column("label", as_text(pa.array(classes)))
        return replace(
            scores,
            parts=[workers.put(part) for part in _in_parts(rows)],
            rows=len(rows),
            provenance={**scores.provenance, "fold_fingerprint": files.fingerprint(wanted.to_pylist(), classes)},
            notes=(*scores.notes, *self.fold.notes),
        )


def _keys(digests: Any, filenames: Any) -> pa.Array:
    """Two datasets may use one filename, and one dataset may hold a file twice."""
    separator = pa.scalar("/", pa.large_string())
    return pc.binary_join_element_wise(as_text(digests), as_text(filenames), separator, null_handling="replace")


def _rows_among(part: Part, keys: pa.Array) -> pa.Table:
    table = table_of(part)
    return table.filter(pc.is_in(_keys(table[DIGEST], table["filename"]), keys))


def _in_parts(rows: pa.Table) -> Sequence[pa.Table]:
    return [rows.slice(start, tables.PART_ROWS) for start in range(0, len(rows), tables.PART_ROWS)]
