"""Real photos of cards with their true corners, for training and measuring card finders."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from raypad._images.decode import decode


@dataclass(frozen=True)
class CardPhoto:
    """`quad` is in pixels. `design` names the type of document."""

    pixels: np.ndarray
    quad: np.ndarray
    design: str


def read_photos(folder: Path) -> list[CardPhoto]:
    """The folder's manifest.csv has the columns filename, document and quad."""
    photos = []
    with (folder / "manifest.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            pixels = decode((folder / row["filename"]).read_bytes())
            quad = np.array(row["quad"].split(), float).reshape(4, 2)
            photos.append(CardPhoto(pixels, quad, row["document"]))
    return photos
