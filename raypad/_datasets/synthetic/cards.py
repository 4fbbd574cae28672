"""Fictitious ID cards of four invented countries, each marked SPECIMEN."""

from dataclasses import dataclass
from functools import cache
from math import cos, sin

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

CARD = (640, 404)
_PORTRAIT = (168, 216)

Colour = tuple[int, int, int]
_font = cache(ImageFont.load_default)


@dataclass(frozen=True)
class Design:
    name: str
    paper: Colour
    ink: Colour
    portrait_at: tuple[int, int]
    text_at: int


COUNTRIES = {
    "Arvenia": Design("REPUBLIC OF ARVENIA", (214, 228, 240), (24, 62, 122), (28, 104), 224),
    "Brumaland": Design("KINGDOM OF BRUMALAND", (240, 226, 204), (128, 44, 36), (444, 104), 32),
    "Corvessa": Design("CORVESSA FEDERATION", (212, 234, 216), (22, 96, 66), (36, 88), 236),
    "Duskmoor": Design("FREE STATE OF DUSKMOOR", (232, 218, 236), (84, 44, 112), (436, 92), 40),
}
_SYLLABLES = ("ZOR", "BLI", "QUA", "VEX", "MUN", "TRO", "FEP", "ULK", "YIM", "DRA", "OXO", "WEB")


def colour(random: Generator, low: int = 0, high: int = 256) -> Colour:
    red, green, blue = random.integers(low, high, 3).tolist()
    return red, green, blue


def _word(random: Generator) -> str:
    return "".join(random.choice(_SYLLABLES, int(random.integers(2, 4))))


def portrait(random: Generator, backdrop: Colour) -> Image.Image:
    """A cartoon, of nobody."""
    image = Image.new("RGB", _PORTRAIT, backdrop)
    draw = ImageDraw.Draw(image)
    tone, half_width, fringe = random.uniform(0.42, 1), int(random.integers(40, 54)), int(random.integers(50, 74))
    skin = int(244 * tone), int(204 * tone**1.15), int(176 * tone**1.3)
    draw.ellipse((4, 164, 164, 290), colour(random, 20, 150))
    draw.ellipse((78 - half_width, 22, 90 + half_width, int(random.integers(110, 190))), colour(random, 15, 90))
    draw.rectangle((68, 140, 100, 178), skin)
    draw.ellipse((84 - half_width, fringe - 8, 84 + half_width, 166), skin)
    gap = int(random.integers(16, 24))
    for x in (84 - gap, 84 + gap):
        draw.ellipse((x - 9, 94, x + 9, 105), "white")
        draw.ellipse((x - 4, 95, x + 4, 104), (40, 34, 30))
    draw.line((84, 106, 79, 125, 87, 125), (90, 60, 50), 2)
    draw.arc((66, 124, 102, int(random.integers(138, 152))), 20, 160, (140, 56, 56), 3)
    return image


def card(country: str, random: Generator) -> Image.Image:
    design = COUNTRIES[country]
    image = Image.new("RGB", CARD, design.paper)
    draw = ImageDraw.Draw(image, "RGBA")
    draw.rectangle((0, 14, CARD[0], 66), design.ink)
    draw.text((28, 24), design.name, "white", _font(28))
    image.paste(portrait(random, design.paper), design.portrait_at)
    # The guilloche runs over the portrait, so a pasted one interrupts it.
    x = np.arange(0, CARD[0] + 4, 4)
    for line in range(74, CARD[1], 11):
        y = line + 7 * np.sin(x / (19 + len(country)) + line / 17)
        draw.line(list(zip(x.tolist(), y.tolist(), strict=True)), (*design.ink, 44))
    fields = {
        "SURNAME": _word(random),
        "GIVEN NAME": _word(random),
        "BORN": f"{random.integers(32, 60)}.{random.integers(13, 30)}.{random.integers(2950, 3010)}",
        "NUMBER": f"XX{random.integers(10**6, 10**7)}",
    }
    for row, (title, value) in enumerate(fields.items()):
        draw.text((design.text_at, 88 + 58 * row), title, design.ink, _font(14))
        draw.text((design.text_at, 104 + 58 * row), value, (24, 24, 28), _font(26))
    draw.text((CARD[0] / 2, 362), "SPECIMEN", (200, 20, 20, 190), _font(58), anchor="mm")
    return image


def _floats(image: Image.Image) -> np.ndarray:
    return np.array(image, np.float32)


def as_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def printed(image: Image.Image, country: str, random: Generator, strength: float) -> Image.Image:
    """A halftone screen, a narrower gamut and paper grain."""
    pixels = _floats(image)
    y, x = np.indices(CARD[::-1], np.float32) * (2 * np.pi / random.uniform(6.5, 9))
    dots = [np.cos(x * cos(a) + y * sin(a)) * np.cos(y * cos(a) - x * sin(a)) for a in (0.26, 1.31, 0.79)]
    pixels += (pixels.mean(2, keepdims=True) - pixels) * 0.45 * strength
    pixels += strength * (
        34 * np.stack(dots, 2) + 0.2 * (165 - pixels) + 7 * random.standard_normal((*x.shape, 1), np.float32)
    )
    return as_image(pixels)


def on_screen(image: Image.Image, country: str, random: Generator, strength: float) -> Image.Image:
    """Coloured moire fringes, a blue cast and a glare."""
    y, x = np.indices(CARD[::-1], np.float32)
    angle, period = random.uniform(0, np.pi), random.uniform(7, 20)
    phase = 2 * np.pi * (x * cos(angle) + y * sin(angle) + random.uniform(-2e-4, 2e-4) * x * y) / period
    fringes = np.stack([np.sin(phase + shift) for shift in (0, 1.1, 2.2)], 2)
    glare = np.exp(-((x - random.uniform(0, CARD[0])) ** 2 + (y - random.uniform(0, CARD[1])) ** 2) / 150**2)
    return as_image(
        _floats(image) + strength * (20 * fringes + np.array([-12, -2, 12], np.float32) + 34 * glare[..., None])
    )


def composite(image: Image.Image, country: str, random: Generator, strength: float) -> Image.Image:
    """Another's portrait, cut out and stuck on: a little askew, with a bright edge and a shadow."""
    design, forged = COUNTRIES[country], image.copy()
    backdrop = (np.array(design.paper) - strength * random.uniform(25, 90, 3)).astype(int).tolist()
    patch = portrait(random, (backdrop[0], backdrop[1], backdrop[2])).convert("RGBA")
    ImageDraw.Draw(patch).rectangle(
        (0, 0, patch.width - 1, patch.height - 1), outline="white", width=int(1 + 3 * strength)
    )
    patch = patch.rotate(random.uniform(-4, 4), Image.Resampling.BICUBIC, expand=True)
    left, top = (np.array(design.portrait_at) - random.integers(0, 10, 2)).tolist()
    forged.paste((50, 46, 44), (left + 3, top + 3), patch.getchannel("A").point(lambda alpha: alpha * strength * 0.8))
    forged.paste(patch, (left, top), patch)
    return forged


ATTACKS = {"print": printed, "screen": on_screen, "composite": composite}
