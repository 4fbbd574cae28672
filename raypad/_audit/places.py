"""Where an image lies: in which dataset, and in which split of it."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raypad._audit.images import DATASET, Rows, folded_codes
from raypad._datasets.tables.columns import encode


class Place(NamedTuple):
    """`split` is empty where none is stated."""

    dataset: str
    split: str

    def __str__(self) -> str:
        return f"{self.dataset} ({self.split})" if self.split else self.dataset


Places = tuple[Place, ...]


def is_leak(places: Collection[Place]) -> bool:
    """Whether these are on both sides of a split. Datasets are sides too, unless they state one and the same split."""
    splits = {place.split for place in places}
    return len(places) > 1 and (len(splits) > 1 or splits == {""})


def listed_places(places: Places) -> str:
    *others, last = map(str, places)
    return f"{', '.join(others)} and {last}" if others else last


def datasets_of(places: Places) -> list[str]:
    return list(dict.fromkeys(place.dataset for place in places))


def place_codes(images: pa.Table) -> tuple[Rows, list[Place]]:
    """A code for each row, and the place of each code."""
    dataset_codes, datasets = encode(images[DATASET], str)
    split_codes, splits = folded_codes(images["split"])
    return dataset_codes * len(splits) + split_codes, [Place(name, split) for name in datasets for split in splits]


def groups_by_places(images: pa.Table, keys: Rows, rows: Rows) -> dict[Places, list[Rows]]:
    """The `groups_of` these rows, by all the places that a group lies in."""
    codes, places = place_codes(images)
    by_places = defaultdict(list)
    for group in groups_of(keys, rows):
        group_places = tuple(places[code] for code in sorted(set(codes[group].tolist())))
        by_places[group_places].append(group)
    return by_places


def groups_of(keys: Rows, rows: Rows) -> Iterator[Rows]:
    """Those of the `rows` that have the same key, for each key."""
    ordered = rows[keys[rows].argsort(kind="stable")]
    if len(ordered):
        yield from np.split(ordered, np.flatnonzero(np.diff(keys[ordered])) + 1)
