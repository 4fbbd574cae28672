"""How often the card is found: python -m benchmarks.alignment [PHOTO ...] [--finder FILE]

Specimens are drawn on several backgrounds. A card counts as found if the intersection over union (IoU) of the detected
outline and the true one is at least 0.9. The detector by edges was tuned on `desk`, `tiles` and `papers`, so keep the
other backgrounds out of any tuning.
"""

import argparse
import json
import time
from collections.abc import Callable, Sequence
from itertools import cycle, product
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from raypad._datasets.synthetic.camera import desk
from raypad._datasets.synthetic.cards import COUNTRIES, as_image, colour
from raypad._datasets.synthetic.scenes import LABELS, specimen
from raypad._images.aligning import corners
from raypad._images.decode import decode
from raypad._images.geometry import iou
from raypad._images.learned_finder import Finder
from raypad._images.samples import ImageSample
from raypad._models.weights import read_weights

Surface = Callable[[Generator, tuple[int, int]], Image.Image]

GOOD_IOU = 0.9


def tiles(random: Generator, size: tuple[int, int]) -> Image.Image:
    """A turned chequerboard, which is full of long straight edges."""
    width, height = size
    tile_side = random.uniform(40, 140)
    angle = random.uniform(0, np.pi)
    y, x = np.indices((height, width)) / tile_side
    column = np.floor(x * np.cos(angle) + y * np.sin(angle))
    row = np.floor(y * np.cos(angle) - x * np.sin(angle))
    is_odd = (column + row) % 2 == 1
    return as_image(np.where(is_odd[..., None], colour(random, 20, 230), colour(random, 20, 230)))


def papers(random: Generator, size: tuple[int, int]) -> Image.Image:
    """Overlapping ruled sheets, some nearly as light as a card."""
    image = Image.new("RGB", size, colour(random, 40, 160))
    for _ in range(int(random.integers(3, 7))):
        sheet = _ruled_sheet(random).rotate(random.uniform(0, 180), Image.Resampling.BICUBIC, expand=True)
        corner = random.uniform(-0.3, 0.8, 2) * size
        left, top = corner.astype(int).tolist()
        image.paste(sheet, (left, top), mask=sheet)
    return image


def _ruled_sheet(random: Generator) -> Image.Image:
    width, height = random.integers(150, 500, 2).tolist()
    sheet = Image.new("RGBA", (width, height), colour(random, 150, 256))
    draw = ImageDraw.Draw(sheet)
    for y in range(20, height, 18):
        line_end = random.uniform(0.4, 0.9) * width
        draw.line((15, y, line_end, y), fill=(70, 70, 90), width=2)
    return sheet


def keyboard(random: Generator, size: tuple[int, int]) -> Image.Image:
    """Staggered rows of lettered keys, which are rounded rectangles as a card is."""
    width, height = size
    side = 2 * max(size)  # It still fills the photo once it is turned.
    pitch = int(random.integers(50, 110))
    key_side = 0.85 * pitch
    key_colour = colour(random, 20, 240)
    image = Image.new("RGB", (side, side), colour(random, 10, 200))
    draw = ImageDraw.Draw(image)
    for y in range(0, side, pitch):
        stagger = int(random.integers(pitch))
        for x in range(-stagger, side, pitch):
            letter = chr(int(random.integers(ord("A"), ord("Z") + 1)))
            draw.rounded_rectangle((x, y, x + key_side, y + key_side), radius=7, fill=key_colour)
            draw.text((x + 12, y + 8), letter, fill="grey", font_size=pitch / 3)
    turned = image.rotate(random.uniform(-40, 40), Image.Resampling.BILINEAR)
    left = (side - width) // 2
    top = (side - height) // 2
    return turned.crop((left, top, left + width, top + height))


def planks(random: Generator, size: tuple[int, int]) -> Image.Image:
    """Boards of differing shades, strewn with the desk's clutter."""
    width, height = size
    y, x = np.indices((height, width))
    angle = random.uniform(0, np.pi)
    plank_width = random.uniform(70, 200)
    shades = random.uniform(0.6, 1.5, 60)
    # Across the planks, counted in planks from one that is well outside the photo.
    position = (x * np.cos(angle) + y * np.sin(angle)) / plank_width + 20
    is_gap = position % 1 < 0.05
    shade = shades[position.astype(int)] * np.where(is_gap, 0.4, 1)
    return as_image(np.asarray(desk(random, size)) * shade[..., None])


def photographs(paths: Sequence[str]) -> Surface:
    """Backgrounds that are cut from real photos."""

    def surface(random: Generator, size: tuple[int, int]) -> Image.Image:
        image = Image.open(random.choice(paths)).convert("RGB")
        left, top = random.uniform(0.1, 0.3, 2) * image.size
        return image.resize(size, box=(left, top, left + 0.6 * image.width, top + 0.45 * image.height))

    return surface


def measure(surface: Surface, scenes: int, finder: Finder | None = None) -> tuple[np.ndarray, float]:
    """Each scene's IoU, and the seconds per scene that finding the card took."""
    countries_and_labels = cycle([(country, label) for label, country in product(LABELS, COUNTRIES)])
    ious = []
    seconds = 0.0
    for subject in range(scenes):
        country, label = next(countries_and_labels)
        image, true_quad = specimen(country, subject, label, surface=surface)
        sample = ImageSample(b"", pixels=np.array(image))
        started = time.perf_counter()
        detected_quad = corners(sample, finder)
        seconds += time.perf_counter() - started
        ious.append(iou(detected_quad, true_quad))
    return np.array(ious), seconds / scenes


def measure_real(frame: Path, annotation: Path, finder: Finder | None) -> float:
    """The IoU on one frame of MIDV-500."""
    true_quad = np.array(json.loads(annotation.read_bytes())["quad"])
    sample = ImageSample(b"", pixels=decode(frame.read_bytes()))
    return iou(corners(sample, finder), true_quad)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="*", help="real photographs to use as backgrounds too")
    parser.add_argument("--scenes", type=int, default=300)
    parser.add_argument("--finder", type=Path, help="a finder.safetensors, in place of the detector by edges")
    parser.add_argument("--real", type=Path, nargs=2, help="a frame of MIDV-500 and its JSON file")
    arguments = parser.parse_args()
    finder = Finder(read_weights(arguments.finder)) if arguments.finder else None
    if arguments.real:
        frame, annotation = arguments.real
        print(f"the real photo: IoU {measure_real(frame, annotation, finder):.3f}")

    surfaces = {surface.__name__: surface for surface in (desk, tiles, papers, keyboard, planks)}
    if arguments.photos:
        surfaces["photographs"] = photographs(arguments.photos)
    for name, surface in surfaces.items():
        ious, seconds = measure(surface, arguments.scenes, finder)
        good_share = np.mean(ious >= GOOD_IOU)
        missed_share = np.mean(ious == 0)
        print(f"{name}: {good_share:.1%} at IoU {GOOD_IOU}, {missed_share:.1%} not found, {1000 * seconds:.0f} ms each")


if __name__ == "__main__":
    main()
