"""How often the card is found: python -m benchmarks.alignment [DLC_FOLDER] [--finder NAME|FILE]...

A crop is right if the intersection over union (IoU) of its outline and the true one is at least 0.9. A doubtful finder
falls back to the whole frame, and that is not right. The shipped finder was trained on the five types of document of
`python -m benchmarks.finder_weights`, so measure that command's earlier stages, on the types that they left out.
"""

import argparse
import json
import time
from collections.abc import Iterable, Iterator
from itertools import cycle, islice, product
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch

from benchmarks.card_photos import CardPhoto, read_photos
from benchmarks.surfaces import Surface, keyboard, papers, photographs, planks, tiles
from raypad._datasets.synthetic.camera import desk
from raypad._datasets.synthetic.cards import COUNTRIES
from raypad._datasets.synthetic.scenes import LABELS, specimen
from raypad._images import finders
from raypad._images.aligning import cut_of, find_cards
from raypad._images.decode import decode
from raypad._images.geometry import homography, iou, rectangle
from raypad._images.network_finder import finder_of
from raypad._images.samples import ImageSample
from raypad._models.weights import read_weights

GOOD_IOU = 0.9


class Outcome(NamedTuple):
    """`overlap` is the IoU of what a model would be shown. `is_sure` means that the finder chose that."""

    overlap: float
    is_sure: bool
    is_upright: bool
    cpu_seconds: float


def outcome_of(photo: CardPhoto, finder: finders.CardFinder) -> Outcome:
    started = time.process_time()
    [detection] = find_cards([ImageSample(b"", pixels=photo.pixels)], finder)
    cpu_seconds = time.process_time() - started
    height, width = photo.pixels.shape[:2]
    shown = cut_of(detection, width, height).quad
    if shown is None:
        shown = rectangle(width, height)
    nearest_corner = np.linalg.norm(photo.quad - shown[0], axis=1).argmin()
    is_sure = detection.quad is not None and not detection.is_doubtful
    return Outcome(iou(shown, photo.quad), is_sure, nearest_corner == 0, cpu_seconds)


def drawn(surface: Surface, scenes: int) -> Iterator[CardPhoto]:
    for subject, (label, country) in enumerate(islice(cycle(product(LABELS, COUNTRIES)), scenes)):
        image, quad = specimen(country, subject, label, surface=surface)
        yield CardPhoto(np.array(image), quad, country)


def measure(surface: Surface, scenes: int) -> tuple[np.ndarray, float]:
    """Each drawn scene's IoU by the edge finder, and its seconds per scene."""
    outcomes = [outcome_of(photo, finders.named_finder(finders.EDGES)) for photo in drawn(surface, scenes)]
    return np.array([each.overlap for each in outcomes]), float(np.mean([each.cpu_seconds for each in outcomes]))


def turned(photo: CardPhoto, quarters: int) -> CardPhoto:
    """Anticlockwise."""
    for _ in range(quarters):
        x, y = photo.quad.T
        quad = np.column_stack([y, photo.pixels.shape[1] - x])
        photo = CardPhoto(np.rot90(photo.pixels).copy(), quad, photo.design)
    return photo


def cropped(photo: CardPhoto) -> CardPhoto:
    """The card alone, as if it had been cropped already."""
    top, right, _, _ = np.linalg.norm(np.roll(photo.quad, -1, axis=0) - photo.quad, axis=1)
    size = (round(top), round(right))
    matrix = homography(photo.quad - 0.5, rectangle(*size) - 0.5)
    return CardPhoto(cv2.warpPerspective(photo.pixels, matrix, size), rectangle(*size), photo.design)


def report(title: str, photos: Iterable[CardPhoto], compared: dict[str, finders.CardFinder]) -> None:
    """The finders take turns photo by photo, so that a busy machine slows them alike."""
    by_photo = [[outcome_of(photo, finder) for finder in compared.values()] for photo in photos]
    for name, outcomes in zip(compared, zip(*by_photo, strict=True), strict=True):
        overlaps, is_sure, is_upright, cpu_seconds = (np.array(column) for column in zip(*outcomes, strict=True))
        is_right = overlaps >= GOOD_IOU
        print(
            f"{title}, by {name}: {is_right.sum()} of {len(outcomes)} right ({is_right.mean():.1%}), "
            f"{(is_right & is_upright).sum()} of those upright, {(is_sure & ~is_right).sum()} sure but wrong, "
            f"median IoU {np.median(overlaps):.3f}, {1000 * cpu_seconds.mean():.0f} ms each",
            flush=True,
        )


def load_finder(name_or_file: str) -> finders.CardFinder:
    if name_or_file in finders.NAMES:
        return finders.named_finder(name_or_file)
    return finder_of(read_weights(Path(name_or_file)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, nargs="?", help="a folder whose manifest.csv has filename, document, quad")
    parser.add_argument("--finder", action="append", help="a name or a file; by default, all that have a name")
    parser.add_argument("--document", action="append", help="only this type")
    parser.add_argument("--variants", action="store_true", help="the real photos turned, and already cropped, too")
    parser.add_argument("--midv", type=Path, nargs=2, help="a frame of MIDV-500 and its JSON file")
    parser.add_argument("--scenes", type=int, default=0, help="how many drawn scenes to make on each background")
    parser.add_argument("--backgrounds", nargs="+", help="real photographs to draw scenes on too")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    compared = {Path(name).stem: load_finder(name) for name in arguments.finder or finders.NAMES}

    if arguments.photos:
        photos = read_photos(arguments.photos)
        designs = arguments.document or sorted({photo.design for photo in photos})
        photos = [photo for photo in photos if photo.design in designs]
        for design in designs:
            report(design, [photo for photo in photos if photo.design == design], compared)
        if arguments.variants:
            report("turned", (turned(photo, 1 + index % 3) for index, photo in enumerate(photos)), compared)
            report("already cropped", map(cropped, photos), compared)
    if arguments.midv:
        frame, annotation = arguments.midv
        quad = np.array(json.loads(annotation.read_bytes())["quad"], float)
        report("MIDV-500", [CardPhoto(decode(frame.read_bytes()), quad, "midv")], compared)
    if arguments.scenes:
        surfaces = {surface.__name__: surface for surface in (desk, tiles, papers, keyboard, planks)}
        if arguments.backgrounds:
            surfaces["photographs"] = photographs(arguments.backgrounds)
        for name, surface in surfaces.items():
            report(name, drawn(surface, arguments.scenes), compared)


if __name__ == "__main__":
    main()
