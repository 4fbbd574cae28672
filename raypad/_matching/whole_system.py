"""The card's check and the face's check in a row."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypad._datasets import tables
from raypad._datasets.labels import BONA_FIDE
from raypad._datasets.tables.columns import as_text
from raypad._matching.comparisons import Cut, costs_of, is_genuine
from raypad._matching.options import MatchOptions
from raypad._metrics.thresholds import describe_threshold, proportion, threshold_value
from raypad._reduction.compare import of_table
from raypad._reduction.rows import RowSelection, select
from raypad._reduction.scores import Scores
from raypad._runtime.console import some
from raypad._runtime.options import pairs
from raypad._runtime.workers import Workers
from raypad.errors import InputError
from raypad.matching_results import WholeSystem


@dataclass(frozen=True)
class Cards:
    """For each of `transactions`: its label among `labels`, and whether PAD passed it."""

    transactions: pa.Array
    label: np.ndarray
    labels: list[str]
    passed: np.ndarray
    threshold: float


def read_cards(location: str, options: MatchOptions) -> Cards:
    source = tables.open_source(location, options._renames())
    source.require("transaction", "score", "label")
    table = tables.read(source.pieces, ["transaction", "score", "label"])
    names = as_text(table["transaction"]).fill_null("")
    if len(twice := names.filter(pc.index_in(names, names).to_numpy() != np.arange(len(names))).unique()):
        raise InputError(
            f"{source.location} has several rows for {some(twice.to_pylist(), len(twice))}. Keep one each."
        )
    rows = select(
        table, RowSelection((), {}, dict(pairs(options.label_map)), options.pad_higher, None, source.location)
    )
    labels, threshold = [cell.label for cell in rows.cells], options.pad_threshold
    if threshold is None:
        understood = {
            "score": table["score"],
            "label": np.array([label != BONA_FIDE for label in labels], int)[rows.cell],
        }
        result = of_table(understood, options.pad_higher)
        if "eer" not in result.thresholds:
            raise InputError(
                f"{source.location} lacks bona fide cards or attacks, so it has no EER. Give --pad-threshold."
            )
        threshold = threshold_value(result, "eer")
    passed = Cut(threshold, options.pad_higher).matches(rows.scores)
    return Cards(names, rows.cell, labels, passed, threshold)


def _count(table: pa.Table, cards: Cards, cut: Cut) -> Counter[tuple[str, bool, bool]]:
    """By the card's label, whether the face is its owner's, and whether both checks passed. No card is ''."""
    found = pc.index_in(table["transaction"], cards.transactions)
    known, row = found.is_valid().to_numpy(), found.drop_null().to_numpy()
    through = cards.passed[row] & cut.matches(costs_of(table, cut.higher))[known]
    counts = np.bincount(4 * cards.label[row].astype(int) + 2 * is_genuine(table)[known] + through)
    by_kind = {
        (cards.labels[code // 4], bool(code & 2), bool(code & 1)): int(count) for code, count in enumerate(counts)
    }
    return Counter(by_kind | {("", False, False): int((~known).sum())})


def whole_system(transactions: Scores, cards: Cards, cut: Cut, workers: Workers) -> WholeSystem:
    shared = workers.put(cards)
    handles = [workers.submit(_count, part, shared, cut) for part in transactions.parts]
    counts = sum(map(workers.get, handles), Counter[tuple[str, bool, bool]]())
    if (unmatched := counts.pop(("", False, False), 0)) and not counts:
        raise InputError(f"No transaction of {transactions.model} is in --pad. Write them the same way in both.")
    species = sorted({label for label, _, _ in counts} - {BONA_FIDE})

    def through(labels: list[str], faces: tuple[bool, ...] = (False, True)) -> tuple[int, int]:
        passed, stopped = (
            sum(counts[label, face, side] for label in labels for face in faces) for side in (True, False)
        )
        return passed, passed + stopped

    served, customers = through([BONA_FIDE], (True,))
    pad_threshold = describe_threshold(cards.threshold, "--pad")
    return WholeSystem(
        pad_threshold=pad_threshold.value,
        pad_threshold_infinity=pad_threshold.infinity,
        turned_away=proportion(customers - served, customers),
        attacks_through=proportion(*through(species)),
        species_through={name: proportion(*through([name])) for name in species},
        impostors_through=proportion(*through([BONA_FIDE], (False,))),
        unmatched=unmatched,
    )
