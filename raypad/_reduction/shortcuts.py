"""Whether the files of a dataset give its labels away. `audit` reports on it, and `evaluate` warns of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from raypad._datasets.labels import BONA_FIDE
from raypad._datasets.tables.columns import encode, hashes
from raypad._metrics.hashing import Hashes
from raypad._metrics.shortcuts import Images, Numbers, Prediction, predictions, sample_rows
from raypad._runtime.text import folded
from raypad._store.image_columns import numbers
from raypad._store.image_index import EXIF_SIZE, FILE_SIZE, FORMAT, HEIGHT, JPEG_QUALITY, WIDTH

# Some numbers about each image, by what they are called together.
Cues = Mapping[str, Sequence[Numbers]]

TOGETHER = "together"
CUE_NAMES = {
    "format": "the file format",
    "dimensions": "the dimensions",
    "bytes": "the file size",
    "jpeg_quality": "the JPEG quality",
    "exif": "the EXIF data",
    TOGETHER: "all facts of the file together",
}

# Of datasets with no shortcut, at most this share is said to have one.
_FALSE_ALARMS = 0.01
_MOST_SPECIES = 8


@dataclass(frozen=True)
class ShortcutTest:
    """How well each cue tells one `species` from bona fide, or all attacks if that is None, on a sample of `images`."""

    species: str | None
    images: int
    subjects: int
    by_cue: Mapping[str, Prediction]

    @property
    def shortcuts(self) -> dict[str, float]:
        """The AUC of each cue that beats chance, the best first."""
        aucs = {cue: prediction.auc for cue, prediction in self.by_cue.items() if prediction.beats_chance}
        return dict(sorted(aucs.items(), key=lambda item: -round(item[1], 2)))

    def remedy(self) -> str:
        steps = "jpeg=95" if {"dimensions", TOGETHER}.isdisjoint(self._telling_cues) else "square=1024,jpeg=95"
        return f"Capture and save both classes alike, and evaluate submissions with --reencode {steps}."

    @property
    def _telling_cues(self) -> list[str]:
        """The `shortcuts`, with all cues together last, and only where they add to the best single one."""
        shortcuts = self.shortcuts
        singles = [cue for cue in shortcuts if cue != TOGETHER]
        return [*singles, TOGETHER] if next(iter(shortcuts)) == TOGETHER else singles

    def clause(self) -> str:
        """On the `shortcuts`, of which there must be some."""
        listed = [f"{CUE_NAMES[cue]} (AUC {self.by_cue[cue].auc:.2f})" for cue in self._telling_cues]
        attacks = f"{self.species} attacks" if self.species else "attacks"
        return f"{attacks} can be told from bona fide without a look at the picture, by {', '.join(listed)}"


def file_cues(rows: pa.Table) -> Cues:
    """From the facts that the index has of each file."""
    width = numbers(rows, WIDTH)
    height = numbers(rows, HEIGHT)
    format_codes, _ = encode(rows[FORMAT], str)
    cues = {
        "format": [format_codes.astype(np.float64)],
        "dimensions": [width, height, width / height],
        "bytes": [numbers(rows, FILE_SIZE)],
        "jpeg_quality": [numbers(rows, JPEG_QUALITY)],
        "exif": [numbers(rows, EXIF_SIZE)],
    }
    bytes_per_pixel = numbers(rows, FILE_SIZE) / (width * height)
    return cues | {TOGETHER: [bytes_per_pixel, *(column for columns in cues.values() for column in columns)]}


def subjects_of(rows: pa.Table, pictures: Hashes) -> Hashes:
    """An image with no subject is one by itself, together with its copies, which have the same hash in `pictures`."""
    if "subject" not in rows.column_names:
        return pictures
    codes, names = encode(rows["subject"], folded)
    is_named = np.array(list(map(bool, names)))[codes]
    return np.where(is_named, hashes(pa.array(names, pa.large_string()))[codes], pictures)


def shortcut_tests(
    cues: Cues, labels: pa.ChunkedArray, subjects: Hashes, *, most_per_class: int, lowest_auc: float = 0.5
) -> list[ShortcutTest]:
    """For all attacks, and then for each of the largest species if there are several. Both classes are needed.

    `labels` are `bona_fide` or a species, and empty where a row has none.
    """
    codes, names = encode(labels, str)
    counts = dict(zip(names, np.bincount(codes, minlength=len(names)).tolist(), strict=True))
    all_species = sorted(set(names) - {BONA_FIDE, ""}, key=lambda name: (-counts[name], name))
    if BONA_FIDE not in names or not all_species:
        return []
    is_attack = np.isin(names, all_species)[codes]
    images = Images(is_attack, subjects, hashes(pa.array(names, pa.large_string()))[codes])

    def test(species: str | None, false_alarms: float) -> ShortcutTest:
        compared = [BONA_FIDE, species] if species else [BONA_FIDE, *all_species]
        rows = np.flatnonzero(np.isin(names, compared)[codes])
        rows = rows[sample_rows(images.take(rows), most_per_class)]
        sampled_cues = {name: [column[rows] for column in columns] for name, columns in cues.items()}
        by_cue = predictions(sampled_cues, images.take(rows), false_alarms=false_alarms, lowest_auc=lowest_auc)
        return ShortcutTest(species, images=len(rows), subjects=len(np.unique(subjects[rows])), by_cue=by_cue)

    if len(all_species) == 1:
        return [test(None, _FALSE_ALARMS)]
    largest = sorted(all_species[:_MOST_SPECIES])
    return [test(None, _FALSE_ALARMS / 2), *(test(name, _FALSE_ALARMS / 2 / len(largest)) for name in largest)]
