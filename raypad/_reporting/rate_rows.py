"""A result's rates as rows of numbers, for CSV files and DataFrames. Rates are fractions."""

from collections.abc import Iterable, Iterator

from raypad._metrics.keys import SliceKey
from raypad.results import Rates, Slice

Row = dict[str, object]  # by column


def on_curve(rates: Rates | None, names: Iterable[str]) -> Row:
    """Each of these rates, and the two ends of its interval."""
    values = rates.values() if rates else {}
    intervals = rates.intervals if rates else {}
    row: Row = {}
    for name in names:
        low, high = intervals.get(name, (None, None))
        row |= {name: values.get(name), f"{name}_low": low, f"{name}_high": high}
    return row


def at_threshold(slice_: Slice | None, threshold: str | None) -> Row:
    """The errors of all attacks pooled, after the name of their threshold."""
    errors = slice_.at.get(threshold or "") if slice_ else None
    row: Row = {"threshold": threshold if errors else None}
    for name in ("apcer", "bpcer", "hter", "acer"):
        row[name] = getattr(errors, name, None)
    return row


def of_views(key: SliceKey, slice_: Slice, names: Iterable[str], threshold: str | None) -> Iterator[Row]:
    """A row for each view of a slice. HTER and ACER are of the whole slice, so only its pooled row has them."""
    breakdown, value = key
    errors = slice_.at.get(threshold or "")

    def row(view: str, species: str, attacks: int, rates: Rates | None) -> Row:
        return {
            "by": breakdown,
            "slice": value,
            "view": view,
            "species": species,
            "bona_fide": slice_.bona_fide,
            "attacks": attacks,
            **on_curve(rates, names),
            "auc": rates.auc if rates else None,
            **at_threshold(slice_, threshold),
        }

    def with_apcer(apcer: float | None) -> Row:
        return {"apcer": apcer, "hter": None, "acer": None}

    yield row("pooled", "", slice_.attacks, slice_.pooled)
    worst_apcer = errors.worst_apcer if errors else None
    yield row("worst_species", "", slice_.attacks, slice_.worst_species) | with_apcer(worst_apcer)
    for species, rates in slice_.species.items():
        apcer = errors.species.get(species) if errors else None
        yield row("species", species, slice_.labels[species], rates) | with_apcer(apcer)
