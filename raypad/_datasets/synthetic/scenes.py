"""Photographs of specimen cards: tilted, on cluttered surfaces, under uneven light."""

import csv
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from raypad._datasets.labels import BONA_FIDE
from raypad._datasets.synthetic.cards import ATTACKS, CARD, COUNTRIES, as_image, card, colour
from raypad._images.geometry import homography, rectangle
from raypad._runtime.console import progress

PHOTO = (800, 600)
LABELS = (BONA_FIDE, *ATTACKS)


def desk(random: Generator, size: tuple[int, int]) -> Image.Image:
    """A grained surface with papers, pens and cups on it."""
    grain = random.normal(0, random.uniform(4, 20), (int(random.integers(4, 90)), int(random.integers(4, 30)), 1))
    surface = np.asarray(as_image(grain + colour(random, 30, 190)))
    image = Image.fromarray(cv2.resize(surface, size, interpolation=cv2.INTER_CUBIC))
    draw = ImageDraw.Draw(image)
    for _ in range(int(random.integers(3, 10))):
        x, y, to_x, to_y = (random.uniform(0, 1, (2, 2)) * size).ravel().tolist()
        reach = random.uniform(0.04, 0.2) * size[0]
        match int(random.integers(3)):
            case 0:
                draw.regular_polygon((x, y, reach), 4, random.uniform(0, 90), colour(random, 40))
            case 1:
                draw.line((x, y, to_x, to_y), colour(random), int(random.integers(3, 14)))
            case _:
                draw.ellipse((x, y, x + reach, y + reach), colour(random))
    return image


def _pose(size: np.ndarray, random: Generator) -> np.ndarray:
    angle, width = random.uniform(-0.3, 0.3), random.uniform(0.52, 0.72) * size[0]
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    quad = (rectangle(*CARD) - np.array(CARD) / 2) * width / CARD[0] @ turn
    quad += random.uniform(-0.035, 0.035, (4, 2)) * width
    low, high = 6 - quad.min(0), size - 6 - quad.max(0)
    return np.asarray(quad + low + (high - low) * random.uniform(0.1, 0.9, 2))


def photograph(face: Image.Image, background: Image.Image, random: Generator) -> tuple[Image.Image, np.ndarray]:
    """The photo, and the card's corners in it."""
    size, quad = background.size, _pose(np.array(background.size), random)
    outline = Image.new("L", CARD)
    ImageDraw.Draw(outline).rounded_rectangle((0, 0, CARD[0] - 1, CARD[1] - 1), 22, 255)
    matrix = homography(rectangle(*CARD), quad)
    warped, mask = (cv2.warpPerspective(np.asarray(each), matrix, size) for each in (face, outline))
    scene = background.copy()
    scene.paste((0, 0, 0), (2, 3), Image.fromarray(cv2.blur(mask, (7, 7)) // 3))
    scene.paste(Image.fromarray(warped), mask=Image.fromarray(mask))

    pixels = cv2.GaussianBlur(np.asarray(scene), (0, 0), random.uniform(0.3, 1)).astype(np.float32)
    left, right = random.uniform(0.72, 1.06, 2).tolist()
    pixels *= np.outer(np.linspace(left, right, size[0]), random.uniform(0.95, 1.05, 3)).astype(np.float32)
    pixels += random.standard_normal((size[1], size[0], 1), np.float32) * random.uniform(1, 4)
    return as_image(pixels), quad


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
    """The same arguments give the same photo. An attack's traces are between `faintest` and 1 in strength."""
    holder = [zlib.crc32(country.encode()), subject]
    face = card(country, np.random.default_rng(holder))
    random = np.random.default_rng([*holder, LABELS.index(label) + 1, shot])
    if label in ATTACKS:
        face = ATTACKS[label](face, country, random, random.uniform(faintest, 1))
    return photograph(face, surface(random, size), random)


def write_specimens(folder: Path, subjects: range, *, faintest: float = 0.25) -> Path:
    """For each country and subject, two bona fide photos and one of each attack. Gives the manifest."""

    def shots() -> Iterator[tuple[str, int, str, int]]:
        for country, subject, label in product(COUNTRIES, subjects, LABELS):
            yield from ((country, subject, label, shot) for shot in range(1 + (label == BONA_FIDE)))

    def write(which: tuple[str, int, str, int]) -> list[str]:
        country, subject, label, shot = which
        image, quad = specimen(*which, faintest=faintest)
        name = f"{country}/{label}/{subject:04}-{shot}.jpg"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / name, quality=90)
        return [name, label, country, f"{country}-{subject:04}", " ".join(f"{value:.1f}" for value in quad.ravel())]

    wanted, rows = list(shots()), [["filename", "label", "country", "subject", "quad"]]
    with ThreadPoolExecutor(4) as pool, progress("Drawing specimens", len(wanted)) as update:
        for done, row in enumerate(pool.map(write, wanted), 1):
            rows.append(row)
            update(done)
    with (folder / "manifest.csv").open("w", newline="") as manifest:
        csv.writer(manifest).writerows(rows)
    return folder / "manifest.csv"
