"""Specimens: photos of a fictitious holder's card, or of an attack on it."""

import csv
import os
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import product
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image

from raypad._datasets.labels import BONA_FIDE
from raypad._datasets.synthetic.attacks import ATTACKS
from raypad._datasets.synthetic.camera import desk, photograph
from raypad._datasets.synthetic.cards import COUNTRIES, card
from raypad._runtime.console import progress

PHOTO = (800, 600)
LABELS = (BONA_FIDE, *ATTACKS)

# The photos of each card holder, as a label and the number of the shot.
_SHOTS = ((BONA_FIDE, 0), (BONA_FIDE, 1), *((attack, 0) for attack in ATTACKS))
_MANIFEST_COLUMNS = ("filename", "label", "country", "subject", "quad")
_MAX_THREADS = 8


def specimen(
    country: str,
    subject: int,
    label: str,
    shot: int = 0,
    *,
    size: tuple[int, int] = PHOTO,
    faintest: float = 0.25,
    surface: Callable[[Generator, tuple[int, int]], Image.Image] = desk,
) -> tuple[Image.Image, np.ndarray]:
    """A photo of a subject's card or of an attack on it, and the card's corners in that photo.

    The same arguments give the same photo. An attack's traces are between `faintest` and 1 in strength.
    """
    front = _card_of(country, subject)
    random = np.random.default_rng([*_holder_seed(country, subject), LABELS.index(label) + 1, shot])
    if label in ATTACKS:
        strength = random.uniform(faintest, 1)
        front = ATTACKS[label](front, country, random, strength)
    return photograph(front, surface(random, size), random)


def _holder_seed(country: str, subject: int) -> list[int]:
    return [zlib.crc32(country.encode()), subject]


@lru_cache(maxsize=2 * _MAX_THREADS)
def _card_of(country: str, subject: int) -> Image.Image:
    """All the photos of a holder share this image, so nothing may draw on it."""
    return card(country, np.random.default_rng(_holder_seed(country, subject)))


def write_specimens(folder: Path, subjects: range, *, faintest: float = 0.25) -> Path:
    """Write two bona fide photos and one of each attack for each country and subject. Returns the manifest's path."""
    holders = list(product(COUNTRIES, subjects))
    write_holder = partial(_write_photos_of, folder=folder, faintest=faintest)
    # NumPy, OpenCV and Pillow release the interpreter's lock, so threads use every core.
    threads = min(_MAX_THREADS, os.cpu_count() or 1)
    rows: list[list[str]] = []
    with ThreadPoolExecutor(threads) as pool, progress("Drawing specimens", len(holders) * len(_SHOTS)) as update:
        for holder_rows in pool.map(write_holder, holders):
            rows += holder_rows
            update(len(rows))

    manifest = folder / "manifest.csv"
    with manifest.open("w", newline="") as file:
        csv.writer(file).writerows([_MANIFEST_COLUMNS, *rows])
    return manifest


def _write_photos_of(holder: tuple[str, int], folder: Path, faintest: float) -> list[list[str]]:
    """Write one holder's photos, and return their rows of the manifest."""
    country, subject = holder
    rows = []
    for label, shot in _SHOTS:
        image, quad = specimen(country, subject, label, shot, faintest=faintest)
        filename = f"{country}/{label}/{subject:04}-{shot}.jpg"
        path = folder / filename
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path, quality=90)
        corners = " ".join(f"{coordinate:.1f}" for coordinate in quad.ravel())
        rows.append([filename, label, country, f"{country}-{subject:04}", corners])
    return rows
