"""A result's weak spots, in words."""

from collections import defaultdict
from collections.abc import Sequence

from raypad._datasets.labels import BONA_FIDE, UNKNOWN
from raypad._metrics.keys import GROUPS, OVERALL, SliceKey
from raypad._reporting.formatting import about, at_threshold, unit_of
from raypad._reporting.report_table import Field, ReportTable, shaded
from raypad.results import Result, WeakSpot

_NOTE = (
    "Each has more errors than the images that it is compared with, by more than chance explains among so many "
    "comparisons. They may overlap: a slice may be weak only because it holds more of a weak species. One subject's "
    "images weigh no more than a single image, but without a subject column all count as independent."
)


def group_name(result: Result, key: SliceKey, label: str | None) -> str:
    """The images of a label in a slice, as in `print attacks from CHL with device a`. None stands for all attacks."""
    if label == BONA_FIDE:
        images = f"bona fide {unit_of(result)}s"
    elif label in (None, "attack"):
        images = "attacks"
    else:
        images = f"{label} attacks"
    return images if key == OVERALL else f"{images} {_conditions(key)}"


def _conditions(key: SliceKey) -> str:
    breakdown, value = key
    if breakdown == GROUPS:
        return f"from the group {value}"
    columns = breakdown.split(",")
    values = value.split(",") if len(columns) > 1 else [value]
    if len(values) != len(columns):  # A value has commas of its own.
        return f"with {' and '.join(columns)} {value}"
    by_column = dict(zip(columns, values, strict=True))
    phrases = []
    if by_column.get("country", UNKNOWN) != UNKNOWN:
        phrases.append(f"from {by_column.pop('country')}")
    if by_column:
        phrases.append("with " + " and ".join(f"{column} {value}" for column, value in by_column.items()))
    return " ".join(phrases)


def verdict(label: str | None) -> str:
    """What an error is, for images of this label."""
    return "rejected" if label == BONA_FIDE else "accepted"


def _name(result: Result, spot: WeakSpot) -> str:
    return group_name(result, (spot.breakdown, spot.value), spot.label)


def describe(result: Result, spots: Sequence[WeakSpot]) -> str:
    """What follows a model's name, as in `lets through 36 of 84 attacks from CHL (43%)`. It is empty for no spots."""
    counts_by_verb = defaultdict(list)
    for spot in spots:
        verb = "turns away" if spot.label == BONA_FIDE else "lets through"
        share = about(spot.errors / spot.total)
        counts_by_verb[verb].append(f"{spot.errors:,} of {spot.total:,} {_name(result, spot)} ({share})")
    return ", and ".join(f"{verb} {' and '.join(counts)}" for verb, counts in counts_by_verb.items())


def table(result: Result) -> ReportTable | None:
    if not result.weak_spots:
        return None
    rows = []
    for spot in result.weak_spots:
        own = f"{spot.errors:,} of {spot.total:,} {verdict(spot.label)}"
        others = "elsewhere" if spot.breakdown else "other attacks"
        rest = f"{spot.other_errors:,} of {spot.other_total:,} {others}"
        rows.append(
            [
                Field(_name(result, spot)),
                shaded(spot.errors / spot.total, own),
                shaded(spot.other_errors / spot.other_total, rest),
            ]
        )
    title = f"Weak spots at {at_threshold(result.weak_spots[0].threshold)}"
    return ReportTable(title, ["Images", "Errors (%)", "Compared with (%)"], rows, note=_NOTE)
