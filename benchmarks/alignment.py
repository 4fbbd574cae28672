"""How often the card detector reaches IoU 0.9: python -m benchmarks.alignment [PHOTO ...] [--finder FILE]

The detector by edges was tuned on `desk`, `tiles` and `papers`. Keep the other backgrounds out of any tuning.
--real takes a frame of MIDV-500 and its JSON file.
"""

import argparse
import json
import time
from collections.abc import Callable, Sequence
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
from raypad._models.building import read_weights

Surface = Callable[[Generator, tuple[int, int]], Image.Image]


def tiles(random: Generator, size: tuple[int, int]) -> Image.Image:
    """A turned chequerboard, which is full of long straight edges."""
    y, x = np.indices(size[::-1]) / random.uniform(40, 140)
    angle = random.uniform(0, np.pi)
    odd = (np.floor(x * np.cos(angle) + y * np.sin(angle)) + np.floor(y * np.cos(angle) - x * np.sin(angle))) % 2
    return as_image(np.where(odd[..., None], colour(random, 20, 230), colour(random, 20, 230)))


def papers(random: Generator, size: tuple[int, int]) -> Image.Image:
    """Overlapping ruled sheets, some nearly as light as a card."""
    image = Image.new("RGB", size, colour(random, 40, 160))
    for _ in range(int(random.integers(3, 7))):
        sheet = Image.new("RGBA", tuple(random.integers(150, 500, 2).tolist()), colour(random, 150, 256))
        for y in range(20, sheet.height, 18):
            ImageDraw.Draw(sheet).line((15, y, random.uniform(0.4, 0.9) * sheet.width, y), (70, 70, 90), 2)
        sheet = sheet.rotate(random.uniform(0, 180), Image.Resampling.BICUBIC, expand=True)
        image.paste(sheet, tuple((random.uniform(-0.3, 0.8, 2) * size).astype(int).tolist()), sheet)
    return image


def keyboard(random: Generator, size: tuple[int, int]) -> Image.Image:
    side, pitch, key = 2 * max(size), int(random.integers(50, 110)), colour(random, 20, 240)
    image = Image.new("RGB", (side, side), colour(random, 10, 200))
    draw = ImageDraw.Draw(image)
    for y in range(0, side, pitch):
        for x in range(-int(random.integers(pitch)), side, pitch):
            draw.rounded_rectangle((x, y, x + 0.85 * pitch, y + 0.85 * pitch), 7, key)
            draw.text((x + 12, y + 8), chr(int(random.integers(65, 91))), "grey", font_size=pitch / 3)
    left, top = (side - size[0]) // 2, (side - size[1]) // 2
    return image.rotate(random.uniform(-40, 40), Image.Resampling.BILINEAR).crop(
        (left, top, left + size[0], top + size[1])
    )


def planks(random: Generator, size: tuple[int, int]) -> Image.Image:
    """Boards of differing shades, strewn with the desk's clutter."""
    y, x = np.indices(size[::-1])
    angle = random.uniform(0, np.pi)
    across = (x * np.cos(angle) + y * np.sin(angle)) / random.uniform(70, 200) + 20
    shade = random.uniform(0.6, 1.5, 60)[across.astype(int)] * np.where(across % 1 < 0.05, 0.4, 1)
    return as_image(np.asarray(desk(random, size)) * shade[..., None])


def photographs(paths: Sequence[str]) -> Surface:
    def surface(random: Generator, size: tuple[int, int]) -> Image.Image:
        image = Image.open(random.choice(paths)).convert("RGB")
        left, top = random.uniform(0.1, 0.3, 2) * image.size
        return image.resize(size, box=(left, top, left + 0.6 * image.width, top + 0.45 * image.height))

    return surface


def measure(surface: Surface, scenes: int, finder: Finder | None = None) -> tuple[np.ndarray, float]:
    """Each scene's IoU, and the seconds per scene."""
    found, seconds = [], 0.0
    for at in range(scenes):
        image, quad = specimen(list(COUNTRIES)[at % 4], at, LABELS[at // 4 % 4], surface=surface)
        photo, started = ImageSample(b"", pixels=np.array(image)), time.perf_counter()
        found.append(iou(corners(photo, finder), quad))
        seconds += time.perf_counter() - started
    return np.array(found), seconds / scenes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="*", help="real photographs to use as backgrounds too")
    parser.add_argument("--scenes", type=int, default=300)
    parser.add_argument("--finder", type=Path, help="a finder.safetensors, in place of the detector by edges")
    parser.add_argument("--real", type=Path, nargs=2)
    arguments = parser.parse_args()
    finder = Finder(read_weights(arguments.finder)) if arguments.finder else None
    if arguments.real:
        image, truth = (path.read_bytes() for path in arguments.real)
        found = corners(ImageSample(b"", pixels=decode(image)), finder)
        print(f"the real photo: IoU {iou(found, np.array(json.loads(truth)['quad'])):.3f}")
    surfaces = {surface.__name__: surface for surface in (desk, tiles, papers, keyboard, planks)}
    if arguments.photos:
        surfaces["photographs"] = photographs(arguments.photos)
    for name, surface in surfaces.items():
        found, seconds = measure(surface, arguments.scenes, finder)
        good, lost = np.mean(found >= 0.9), np.mean(found == 0)
        print(f"{name}: {good:.1%} at IoU 0.9, {lost:.1%} not found, {1000 * seconds:.0f} ms each")
