"""The whole system: a transaction gets through only if its card passes PAD and its face matches."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypad._datasets import tables
from raypad._datasets.labels import BONA_FIDE
from raypad._datasets.tables.columns import as_text, repeated_values
from raypad._matching.comparisons import distances_of, is_genuine
from raypad._matching.options import MatchOptions
from raypad._matching.thresholds import MatchThreshold
from raypad._metrics.keys import EER
from raypad._metrics.thresholds import describe_threshold, proportion, threshold_value
from raypad._reduction.compare import of_table
from raypad._reduction.label_notes import label_readings
from raypad._reduction.rows import FAILED, RowSelection, select
from raypad._reduction.scores import Scores
from raypad._runtime.console import some
from raypad._runtime.options import Higher, pairs
from raypad._runtime.workers import Workers
from raypad.errors import InputError
from raypad.matching_results import WholeSystem
from raypad.results import LabelReading, Proportion

PAD_COLUMNS = ("transaction", "score", "label")


@dataclass(frozen=True)
class PadDecisions:
    """For each of `transactions`: its card's label as an index into `labels`, and whether PAD passed the card."""

    transactions: pa.Array
    label_codes: np.ndarray
    labels: list[str]
    passed: np.ndarray
    threshold: float
    readings: list[LabelReading]
    unscored: int


class _TransactionKind(NamedTuple):
    card_label: str
    is_own_face: bool
    got_through: bool


def read_pad_decisions(source: tables.Source, options: MatchOptions) -> PadDecisions:
    """Read the table of `--pad`, and decide each of its cards."""
    source.require(*PAD_COLUMNS)
    table = tables.read(source.pieces, PAD_COLUMNS)
    transactions = as_text(table["transaction"])
    if transactions.null_count:
        raise InputError(f"{source.location} has a row with no transaction. Fill in or remove it.")
    _refuse_repeats(transactions, source.location)

    selection = RowSelection(
        by=(),
        where={},
        label_map=dict(pairs(options.label_map)),
        higher=options.pad_higher,
        excluded=None,
        place=source.location,
    )
    rows = select(table, selection)
    labels = [cell.label for cell in rows.cells]
    threshold = options.pad_threshold
    if threshold is None:
        is_attack_label = np.array([label != BONA_FIDE for label in labels], int)
        threshold = _eer_threshold(table["score"], is_attack_label[rows.cell], options.pad_higher, source.location)
    return PadDecisions(
        transactions=transactions,
        label_codes=rows.cell,
        labels=labels,
        passed=MatchThreshold(threshold, options.pad_higher).accepts(rows.scores),
        threshold=threshold,
        readings=label_readings(rows.labels),
        unscored=int(np.sum(rows.scores == FAILED)),
    )


def _refuse_repeats(transactions: pa.Array, location: str) -> None:
    repeated = repeated_values(transactions)
    if len(repeated):
        raise InputError(f"{location} has several rows for {some(repeated.to_pylist(), len(repeated))}. Keep one each.")


def _eer_threshold(scores: pa.ChunkedArray, is_attack: np.ndarray, higher: Higher, location: str) -> float:
    result = of_table({"score": scores, "label": is_attack}, higher)
    if EER not in result.thresholds:
        raise InputError(f"{location} lacks bona fide cards or attacks, so it has no EER. Give --pad-threshold.")
    return threshold_value(result, EER)


def whole_system(transactions: Scores, pad: PadDecisions, threshold: MatchThreshold, workers: Workers) -> WholeSystem:
    """The errors of both checks together. The parts of `transactions` are in memory."""
    pad_handle = workers.put(pad)
    handles = [workers.submit(_count_transactions, part, pad_handle, threshold) for part in transactions.parts]
    counts: Counter[_TransactionKind] = Counter()
    without_card = 0
    is_card_used = np.zeros(len(pad.transactions), bool)
    for handle in handles:
        part_counts, part_without_card, pad_rows = workers.get(handle)
        is_card_used[pad_rows] = True
        counts += part_counts
        without_card += part_without_card
    if without_card and not counts:
        raise InputError(f"No transaction of {transactions.model} is in --pad. Write them the same way in both.")

    species = sorted({kind.card_label for kind in counts} - {BONA_FIDE})
    turned_away = counts[_TransactionKind(BONA_FIDE, is_own_face=True, got_through=False)]
    served = counts[_TransactionKind(BONA_FIDE, is_own_face=True, got_through=True)]
    impostors_through = counts[_TransactionKind(BONA_FIDE, is_own_face=False, got_through=True)]
    impostors_stopped = counts[_TransactionKind(BONA_FIDE, is_own_face=False, got_through=False)]
    pad_threshold = describe_threshold(pad.threshold, "--pad")
    return WholeSystem(
        pad_threshold=pad_threshold.value,
        pad_threshold_infinity=pad_threshold.infinity,
        turned_away=proportion(turned_away, turned_away + served),
        attacks_through=_attacks_through(counts, species),
        species_through={name: _attacks_through(counts, [name]) for name in species},
        impostors_through=proportion(impostors_through, impostors_through + impostors_stopped),
        unmatched=without_card,
        unmatched_cards=int(np.sum(~is_card_used)),
        unscored_cards=pad.unscored,
        card_labels=pad.readings,
    )


def _attacks_through(counts: Counter[_TransactionKind], species: Collection[str]) -> Proportion:
    attacks = {kind: count for kind, count in counts.items() if kind.card_label in species}
    through = sum(count for kind, count in attacks.items() if kind.got_through)
    return proportion(through, sum(attacks.values()))


def _count_transactions(
    table: pa.Table, pad: PadDecisions, threshold: MatchThreshold
) -> tuple[Counter[_TransactionKind], int, np.ndarray]:
    """The transactions of each kind, the number that have no PAD row, and the PAD rows of the others."""
    pad_rows_or_null = pc.index_in(table["transaction"], pad.transactions)
    has_card = pad_rows_or_null.is_valid().to_numpy()
    pad_rows = pad_rows_or_null.drop_null().to_numpy()

    label_codes = pad.label_codes[pad_rows]
    is_own_face = is_genuine(table)[has_card]
    face_matches = threshold.accepts(distances_of(table, threshold.higher))[has_card]
    got_through = pad.passed[pad_rows] & face_matches

    counts: Counter[_TransactionKind] = Counter()
    for own_face, through in product((False, True), repeat=2):
        chosen = (is_own_face == own_face) & (got_through == through)
        for code, count in enumerate(np.bincount(label_codes[chosen]).tolist()):
            counts[_TransactionKind(pad.labels[code], own_face, through)] = count
    return counts, pad_rows_or_null.null_count, pad_rows
