"""`--probability`: a column for each class, turned into one score that does not saturate."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa

from raypad._datasets.labels import BONA_FIDE, label_of
from raypad._datasets.tables.columns import as_numbers
from raypad._metrics.curve import Floats
from raypad._reduction.scores import Scores, with_rows_changed
from raypad._runtime.names import split_name
from raypad._runtime.text import column_name
from raypad._runtime.workers import Workers
from raypad.errors import InputError

# A probability that was rounded to 0 counts as this, since an infinite score would be a failure.
_LEAST = np.finfo(np.float64).smallest_subnormal
_MOST = 1.001


@dataclass(frozen=True)
class ClassProbabilities:
    """The transform that scores each row by the log-odds of attack. The fields name columns."""

    bona_fide: tuple[str, ...]
    attacks: tuple[str, ...]

    @classmethod
    def parse(cls, texts: Sequence[str], label_map: Mapping[str, str]) -> Self:
        """Each text is `LABEL=COLUMN`, or a column that is named for its label."""
        labels = {}
        for text in texts:
            label, column = split_name(text)
            try:
                labels[column_name(column)] = label_of(label or column, label_map)
            except InputError:
                raise InputError(
                    f"--probability {text!r} does not say which class it is of. "
                    f"Write bona_fide={column} or attack={column}."
                ) from None
        bona_fide = tuple(column for column, label in labels.items() if label == BONA_FIDE)
        attacks = tuple(column for column, label in labels.items() if label != BONA_FIDE)
        if not bona_fide or not attacks:
            raise InputError(
                "--probability needs the column of bona fide and that of each attack, "
                "as in --probability bona_fide=p0 --probability attack=p1."
            )
        return cls(bona_fide, attacks)

    @property
    def columns(self) -> list[str]:
        return [*self.bona_fide, *self.attacks]

    def are_in(self, columns: Collection[str]) -> bool:
        """Whether a table with these columns has any of the probabilities."""
        return any(column in columns for column in self.columns)

    def apply(self, scores: Scores, workers: Workers) -> Scores:
        if scores.higher != "attack":
            raise InputError(f"With --probability, a higher score of {scores.model} means attack. Leave --higher out.")
        formula = f"log({' + '.join(self.attacks)}) - log({' + '.join(self.bona_fide)})"
        return replace(
            with_rows_changed(scores, partial(self._with_score, scores.place), workers),
            columns=list(dict.fromkeys([*scores.columns, "score"])),
            provenance={**scores.provenance, "probabilities": formula},
            notes=(*scores.notes, f"Scores and thresholds are the log-odds of attack: {formula}."),
        )

    def _with_score(self, place: str, table: pa.Table) -> pa.Table:
        attack = _total(table, self.attacks, place)
        bona_fide = _total(table, self.bona_fide, place)
        log_odds = np.log(np.maximum(attack, _LEAST)) - np.log(np.maximum(bona_fide, _LEAST))
        log_odds[attack + bona_fide == 0] = np.nan
        others = [name for name in table.column_names if name != "score"]
        return table.select(others).append_column("score", pa.array(log_odds))


def _total(table: pa.Table, columns: Sequence[str], place: str) -> Floats:
    total = np.zeros(len(table))
    for column in columns:
        values = np.asarray(as_numbers(table[column], f"{column!r} in {place}"))
        impossible = values[(values < 0) | (values > _MOST)]
        if len(impossible):
            raise InputError(
                f"{column!r} in {place} holds {impossible[0]}, which is no probability. --probability takes numbers "
                "from 0 to 1. Of two logits, give the attack's minus that of bona fide as the score."
            )
        total += values
    return total
