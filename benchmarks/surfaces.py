"""Drawn backgrounds that make a card hard to find."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from raypad._datasets.synthetic.camera import desk
from raypad._datasets.synthetic.cards import as_image, colour

Surface = Callable[[Generator, tuple[int, int]], Image.Image]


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
