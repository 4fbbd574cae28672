"""The traces that each species of attack leaves on a card.

Each function returns a new image. `strength` runs from 0, for no trace, to 1. They work on one colour channel at a
time, since NumPy is several times slower on arrays whose last axis has only three values.
"""

from math import cos, sin

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from raypad._datasets.synthetic.cards import CARD_HEIGHT, CARD_WIDTH, COUNTRIES, as_image, portrait

# Each pixel's coordinates, as a row and a column that broadcast to the card's shape.
_X = np.arange(CARD_WIDTH, dtype=np.float32)[None, :]
_Y = np.arange(CARD_HEIGHT, dtype=np.float32)[:, None]

# For red, green and blue.
_HALFTONE_ANGLES = (0.26, 1.31, 0.79)
_FRINGE_PHASES = (0, 1.1, 2.2)
_BLUE_CAST = (-12, -2, 12)


def printed(image: Image.Image, country: str, random: Generator, strength: float) -> Image.Image:
    """A halftone screen, a narrower range of colours and paper grain."""
    dot_spacing = random.uniform(6.5, 9)
    grain = 7 * random.standard_normal((CARD_HEIGHT, CARD_WIDTH), np.float32)
    channels = _float_channels(image)
    grey = (channels[0] + channels[1] + channels[2]) / 3
    printed_channels = []
    for channel, angle in zip(channels, _HALFTONE_ANGLES, strict=True):
        channel += (grey - channel) * 0.45 * strength
        lost_contrast = 0.2 * (165 - channel)
        channel += strength * (34 * _halftone_dots(dot_spacing, angle) + lost_contrast + grain)
        printed_channels.append(as_image(channel))
    return Image.merge("RGB", printed_channels)


def _halftone_dots(spacing: float, angle: float) -> np.ndarray:
    """A grid of dots, turned by `angle` radians: two waves that cross at a right angle."""
    radians_per_pixel = 2 * np.pi / spacing
    x = _X * radians_per_pixel
    y = _Y * radians_per_pixel
    along = x * cos(angle) + y * sin(angle)
    across = y * cos(angle) - x * sin(angle)
    return np.asarray(np.cos(along) * np.cos(across))


def on_screen(image: Image.Image, country: str, random: Generator, strength: float) -> Image.Image:
    """Coloured moire fringes, a blue cast and a glare."""
    angle = random.uniform(0, np.pi)
    period = random.uniform(7, 20)
    bend = random.uniform(-2e-4, 2e-4)
    phase = 2 * np.pi * (_X * cos(angle) + _Y * sin(angle) + bend * _X * _Y) / period

    glare_x = random.uniform(0, CARD_WIDTH)
    glare_y = random.uniform(0, CARD_HEIGHT)
    squared_distance = (_X - glare_x) ** 2 + (_Y - glare_y) ** 2
    glare = 34 * np.exp(-squared_distance / 150**2)

    screen_channels = []
    for channel, phase_shift, cast in zip(_float_channels(image), _FRINGE_PHASES, _BLUE_CAST, strict=True):
        fringes = 20 * np.sin(phase + phase_shift)
        channel += strength * (fringes + cast + glare)
        screen_channels.append(as_image(channel))
    return Image.merge("RGB", screen_channels)


def composite(image: Image.Image, country: str, random: Generator, strength: float) -> Image.Image:
    """Another person's portrait, cut out and stuck on: a little askew, with a bright edge and a shadow."""
    design = COUNTRIES[country]
    darker_paper = np.array(design.paper) - strength * random.uniform(25, 90, 3)
    red, green, blue = darker_paper.astype(int).tolist()
    patch = portrait(random, backdrop=(red, green, blue)).convert("RGBA")
    border = (0, 0, patch.width - 1, patch.height - 1)
    ImageDraw.Draw(patch).rectangle(border, outline="white", width=int(1 + 3 * strength))
    patch = patch.rotate(random.uniform(-4, 4), Image.Resampling.BICUBIC, expand=True)

    corner = np.array(design.portrait_corner) - random.integers(0, 10, 2)
    left, top = corner.tolist()
    shadow = patch.getchannel("A").point(lambda alpha: alpha * strength * 0.8)
    forged = image.copy()
    forged.paste((50, 46, 44), (left + 3, top + 3), mask=shadow)
    forged.paste(patch, (left, top), mask=patch)
    return forged


def _float_channels(image: Image.Image) -> list[np.ndarray]:
    return [np.array(channel, np.float32) for channel in image.split()]


ATTACKS = {"print": printed, "screen": on_screen, "composite": composite}
