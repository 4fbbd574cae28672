"""Presentation attacks on the matcher. The share of them that match is the IAPMR of ISO/IEC 30107-3."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import pyarrow as pa

from raypad._matching.comparisons import NO_NAMES, changed
from raypad._matching.labelling import SPECIES
from raypad._reduction.reduce import Extras, FixedThreshold, reduce_scores
from raypad._reduction.request import Request
from raypad._reduction.scores import Scores
from raypad._runtime.workers import Workers
from raypad.results import Result


def reduce_attacks(
    rows: Scores, species: Collection[str], thresholds: Mapping[str, FixedThreshold], request: Request, workers: Workers
) -> Result:
    """The attacks among `rows`, at the comparisons' thresholds. The result's APCER is the IAPMR."""
    # Mapping each species to itself keeps the reduce from reading a meaning of its own into a name such as 1.
    request = replace(request, label_map={name: name for name in species})
    attacks = changed(rows, _attacks_by_species, workers)
    return reduce_scores(attacks, request, workers, extras=Extras(), carried=thresholds, excluded=NO_NAMES).result


def _attacks_by_species(table: pa.Table) -> pa.Table:
    attacks = table.filter(table[SPECIES].is_valid())
    return attacks.drop_columns("label").append_column("label", attacks[SPECIES])
