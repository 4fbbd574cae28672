"""The bona fide images that look most like attacks, and the attacks of each species that look least like one."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from raypad._datasets.labels import BONA_FIDE
from raypad._metrics.detail import Example
from raypad._reduction.rows import FAILED, Rows

_PER_LABEL = 8


def worst_in_part(rows: Rows) -> list[Example]:
    has_score = rows.kept  # Exclusion has dropped the failed rows already.
    if has_score is None:
        has_score = rows.scores != FAILED
    examples = []
    for label in {cell.label for cell in rows.cells}:
        cell_has_label = np.array([cell.label == label for cell in rows.cells])
        candidates = np.flatnonzero(cell_has_label[rows.cell] & has_score)
        badness = rows.scores[candidates] if label == BONA_FIDE else -rows.scores[candidates]
        if len(candidates) > _PER_LABEL:
            # All that tie with the last place stay, so that filenames settle the tie however the rows are sharded.
            last_place = np.partition(badness, -_PER_LABEL)[-_PER_LABEL]
            candidates = candidates[badness >= last_place]
            badness = badness[badness >= last_place]

        table = rows.table.select(["filename", "score"]).take(candidates)
        table = table.append_column("badness", pa.array(badness))
        table = table.sort_by([("badness", "descending"), ("filename", "ascending")])
        for row in table[:_PER_LABEL].to_pylist():
            examples.append(Example(filename=row["filename"] or "", label=label, score=row["score"]))
    return examples


def worst_overall(examples: Sequence[Example], higher: str) -> list[Example]:
    """The worst of the parts' worst: bona fide first, then each species."""

    def order(example: Example) -> tuple[bool, str, float, str]:
        is_attack = example.label != BONA_FIDE
        low_is_bad = is_attack == (higher == "attack")
        goodness = example.score if low_is_bad else -example.score
        return is_attack, example.label, goodness, example.filename

    worst = []
    count_by_label: Counter[str] = Counter()
    for example in sorted(examples, key=order):
        count_by_label[example.label] += 1
        if count_by_label[example.label] <= _PER_LABEL:
            worst.append(example)
    return worst
