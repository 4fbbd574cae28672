"""A first pass over a matcher's rows, which counts how they were read and finds what looks mistaken."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypad._datasets.tables.columns import encode
from raypad._matching.comparisons import is_genuine, without_attacks
from raypad._matching.labelling import (
    GENUINE,
    IMPOSTOR,
    SPECIES,
    SUBJECT_COLUMNS,
    WRITTEN_LABEL,
    have_same_subject,
    pair_meaning,
)
from raypad._reduction.scores import Part, Scores, table_of
from raypad._runtime.text import tidy
from raypad._runtime.workers import Workers

SATURATED_SCORES = (0, 1)


class PairLabel(NamedTuple):
    """A label as it is written, and whether the subjects beside it are alike. That is None without both subjects."""

    text: str
    has_same_subject: bool | None


@dataclass
class Survey:
    """Only `species` counts attacks. `subjects` has each name once."""

    comparisons: int = 0
    species: Counter[str] = field(default_factory=Counter)
    labels: Counter[PairLabel] = field(default_factory=Counter)
    saturated: Counter[tuple[int, str]] = field(default_factory=Counter)  # by score, and genuine or impostor
    outside_0_to_1: int = 0
    subjects: pa.Array = field(default_factory=lambda: pa.array([], pa.large_string()))

    def add(self, other: "Survey") -> None:
        self.comparisons += other.comparisons
        self.species += other.species
        self.labels += other.labels
        self.saturated += other.saturated
        self.outside_0_to_1 += other.outside_0_to_1
        self.subjects = pa.concat_arrays([self.subjects, other.subjects]).unique()

    def disagreements(self, label_map: Mapping[str, str]) -> Counter[str]:
        """The rows whose subjects contradict their label, by what the label says."""
        counts: Counter[str] = Counter()
        for label, count in self.labels.items():
            meaning = pair_meaning(label.text, label_map)
            if meaning and label.has_same_subject is not None and label.has_same_subject != (meaning == GENUINE):
                counts[meaning] += count
        return counts


def survey_rows(scores: Scores, workers: Workers) -> Survey:
    handles = [workers.submit(_survey_part, part) for part in scores.parts]
    survey = Survey()
    # Each handle is dropped once it is used, so that Ray can free its names.
    while handles:
        survey.add(workers.get(handles.pop()))
    return survey


def _survey_part(part: Part) -> Survey:
    table = table_of(part)
    survey = Survey()
    if SPECIES in table.column_names:
        for row in pc.value_counts(table[SPECIES].drop_null()).to_pylist():
            survey.species[row["values"]] = row["counts"]
        table = without_attacks(table)
    if not len(table):
        return survey

    survey.comparisons = len(table)
    scores = table["score"].to_numpy()
    genuine = is_genuine(table)
    survey.outside_0_to_1 = int(np.count_nonzero((scores < 0) | (scores > 1)))
    for score in SATURATED_SCORES:
        tied = genuine[scores == score]
        survey.saturated[score, GENUINE] = int(tied.sum())
        survey.saturated[score, IMPOSTOR] = int((~tied).sum())

    names = [table[name].unique() for name in SUBJECT_COLUMNS if name in table.column_names]
    if names:
        survey.subjects = pa.concat_arrays(names)
    if WRITTEN_LABEL in table.column_names:
        survey.labels = _count_labels(table, has_subjects=len(names) == len(SUBJECT_COLUMNS))
    return survey


def _count_labels(table: pa.Table, *, has_subjects: bool) -> Counter[PairLabel]:
    codes, texts = encode(table[WRITTEN_LABEL], tidy)
    codes_by_likeness: dict[bool | None, np.ndarray] = {None: codes}
    if has_subjects:
        is_same = have_same_subject(table)
        codes_by_likeness = {True: codes[is_same], False: codes[~is_same]}

    labels: Counter[PairLabel] = Counter()
    for has_same_subject, their_codes in codes_by_likeness.items():
        counts = np.bincount(their_codes)
        for code in np.flatnonzero(counts):
            labels[PairLabel(texts[code], has_same_subject)] += int(counts[code])
    return labels
