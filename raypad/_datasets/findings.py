"""What the user should know of a delivery once it is in the dataset. None of it stops an ingest."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from raypad._datasets.listing import ListedImage
from raypad._datasets.packing import DIGEST, digest
from raypad._images.defects import Defect
from raypad._runtime.console import counted, some
from raypad._runtime.text import folded

_MOST_GROUPS_SHOWN = 5

# The dataset's rows, by filename.
_Rows = Mapping[str, Mapping[str, Any]]


def findings(images: Sequence[ListedImage], rows: _Rows, defects: Mapping[str, Defect]) -> Iterator[str]:
    """Sentences about `images`, all of which are among the `rows`."""
    yield from _defective(defects)
    yield from _under_two_labels(images, rows)
    yield from _columns_not_stored(images, rows)
    yield from _former_values(images, rows)


def _defective(defects: Mapping[str, Defect]) -> Iterator[str]:
    for defect in Defect:
        if names := sorted(name for name, found in defects.items() if found is defect):
            yield (
                f"Ingested {counted(len(names), 'file')} that will count as failed ({defect.value}): "
                f"{some(names, len(names))}"
            )


def _under_two_labels(images: Sequence[ListedImage], rows: _Rows) -> Iterator[str]:
    delivered = {rows[image.filename][DIGEST] for image in images} - {digest(b"")}
    # For each content, a filename for each of its labels.
    examples: dict[str, dict[str, str]] = defaultdict(dict)
    for filename, row in rows.items():
        if row[DIGEST] in delivered and row.get("label") is not None:
            examples[row[DIGEST]].setdefault(folded(str(row["label"])), filename)

    groups = sorted(
        " = ".join(f"{filename!r} ({label})" for label, filename in sorted(by_label.items()))
        for by_label in examples.values()
        if len(by_label) > 1
    )
    if groups:
        more = f"; and {len(groups) - _MOST_GROUPS_SHOWN:,} more" if len(groups) > _MOST_GROUPS_SHOWN else ""
        yield (
            f"The same bytes come under different labels, for {counted(len(groups), 'picture')}: "
            f"{'; '.join(groups[:_MOST_GROUPS_SHOWN])}{more}. To correct labels, evaluate with --labels."
        )


def _columns_not_stored(images: Sequence[ListedImage], rows: _Rows) -> Iterator[str]:
    counts: Counter[str] = Counter()
    for image in images:
        counts.update(column for column, value in image.columns.items() if value and column not in rows[image.filename])
    for column, count in counts.items():
        yield (
            f"The dataset has no {column!r} for {counted(count, 'image')} that it already held, and shards are not "
            "rewritten. To get that column, ingest into a new --out."
        )


def _former_values(images: Sequence[ListedImage], rows: _Rows) -> Iterator[str]:
    outdated: dict[str, list[ListedImage]] = defaultdict(list)
    for image in images:
        for column, former in image.former.items():
            if rows[image.filename].get(column) == former != image.columns[column]:
                outdated[column].append(image)
    for column, same_column in outdated.items():
        example = same_column[0]
        harm = " With these, one document can be in both training and validation." if column == "subject" else ""
        yield (
            f"The dataset keeps the old {column} that an earlier raypad stored for "
            f"{counted(len(same_column), 'image')}, such as {example.former[column]!r} for "
            f"{example.columns[column]!r}.{harm} To correct it, ingest into a new --out, and use that dataset."
        )
