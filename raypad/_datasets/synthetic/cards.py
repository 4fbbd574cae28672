"""Fictitious ID cards of four invented countries, each marked SPECIMEN.

The order in which random numbers are drawn decides every picture, here and in the other files of this package.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

CARD_WIDTH = 640
CARD_HEIGHT = 404
CARD = (CARD_WIDTH, CARD_HEIGHT)
_PORTRAIT_SIZE = (168, 216)
_SYLLABLES = ("ZOR", "BLI", "QUA", "VEX", "MUN", "TRO", "FEP", "ULK", "YIM", "DRA", "OXO", "WEB")

Colour = tuple[int, int, int]
_font = cache(ImageFont.load_default)


@dataclass(frozen=True)
class CardDesign:
    """What all the cards of one country share. Positions are in pixels from the card's top left."""

    title: str
    paper: Colour
    ink: Colour
    portrait_corner: tuple[int, int]
    text_left: int


COUNTRIES = {
    "Arvenia": CardDesign(
        title="REPUBLIC OF ARVENIA",
        paper=(214, 228, 240),
        ink=(24, 62, 122),
        portrait_corner=(28, 104),
        text_left=224,
    ),
    "Brumaland": CardDesign(
        title="KINGDOM OF BRUMALAND",
        paper=(240, 226, 204),
        ink=(128, 44, 36),
        portrait_corner=(444, 104),
        text_left=32,
    ),
    "Corvessa": CardDesign(
        title="CORVESSA FEDERATION",
        paper=(212, 234, 216),
        ink=(22, 96, 66),
        portrait_corner=(36, 88),
        text_left=236,
    ),
    "Duskmoor": CardDesign(
        title="FREE STATE OF DUSKMOOR",
        paper=(232, 218, 236),
        ink=(84, 44, 112),
        portrait_corner=(436, 92),
        text_left=40,
    ),
}


def card(country: str, random: Generator) -> Image.Image:
    """The front of a card, flat and clean, with a random holder."""
    design = COUNTRIES[country]
    image = Image.new("RGB", CARD, design.paper)
    draw = ImageDraw.Draw(image, "RGBA")
    draw.rectangle((0, 14, CARD_WIDTH, 66), fill=design.ink)
    draw.text((28, 24), design.title, fill="white", font=_font(28))
    image.paste(portrait(random, design.paper), design.portrait_corner)
    _draw_guilloche(draw, country)
    for row, (title, value) in enumerate(_personal_details(random).items()):
        top = 88 + 58 * row
        draw.text((design.text_left, top), title, fill=design.ink, font=_font(14))
        draw.text((design.text_left, top + 16), value, fill=(24, 24, 28), font=_font(26))
    draw.text((CARD_WIDTH / 2, 362), "SPECIMEN", fill=(200, 20, 20, 190), font=_font(58), anchor="mm")
    return image


def _draw_guilloche(draw: ImageDraw.ImageDraw, country: str) -> None:
    """The fine wavy lines of security printing. They run over the portrait, so a pasted one interrupts them."""
    faint_ink = (*COUNTRIES[country].ink, 44)
    pixels_per_radian = 19 + len(country)
    x = np.arange(0, CARD_WIDTH + 4, 4)
    for baseline in range(74, CARD_HEIGHT, 11):
        y = baseline + 7 * np.sin(x / pixels_per_radian + baseline / 17)
        points = list(zip(x.tolist(), y.tolist(), strict=True))
        draw.line(points, fill=faint_ink)


def _personal_details(random: Generator) -> dict[str, str]:
    """Names that nobody has, and a date that no calendar has."""
    surname = _invented_name(random)
    given_name = _invented_name(random)
    day = random.integers(32, 60)
    month = random.integers(13, 30)
    year = random.integers(2950, 3010)
    number = random.integers(10**6, 10**7)
    return {"SURNAME": surname, "GIVEN NAME": given_name, "BORN": f"{day}.{month}.{year}", "NUMBER": f"XX{number}"}


def _invented_name(random: Generator) -> str:
    syllable_count = int(random.integers(2, 4))
    return "".join(random.choice(_SYLLABLES, syllable_count))


def portrait(random: Generator, backdrop: Colour) -> Image.Image:
    """A cartoon, of nobody."""
    tone = random.uniform(0.42, 1)
    skin_colour = (int(244 * tone), int(204 * tone**1.15), int(176 * tone**1.3))
    half_width = int(random.integers(40, 54))
    hairline = int(random.integers(50, 74))
    shirt_colour = colour(random, 20, 150)
    hair_bottom = int(random.integers(110, 190))
    hair_colour = colour(random, 15, 90)
    eye_offset = int(random.integers(16, 24))
    mouth_bottom = int(random.integers(138, 152))

    image = Image.new("RGB", _PORTRAIT_SIZE, backdrop)
    draw = ImageDraw.Draw(image)
    draw.ellipse((4, 164, 164, 290), fill=shirt_colour)
    draw.ellipse((78 - half_width, 22, 90 + half_width, hair_bottom), fill=hair_colour)
    draw.rectangle((68, 140, 100, 178), fill=skin_colour)  # neck
    draw.ellipse((84 - half_width, hairline - 8, 84 + half_width, 166), fill=skin_colour)  # face
    for eye_x in (84 - eye_offset, 84 + eye_offset):
        draw.ellipse((eye_x - 9, 94, eye_x + 9, 105), fill="white")
        draw.ellipse((eye_x - 4, 95, eye_x + 4, 104), fill=(40, 34, 30))
    draw.line((84, 106, 79, 125, 87, 125), fill=(90, 60, 50), width=2)  # nose
    draw.arc((66, 124, 102, mouth_bottom), start=20, end=160, fill=(140, 56, 56), width=3)
    return image


def colour(random: Generator, low: int = 0, high: int = 256) -> Colour:
    """A random colour with each channel from `low` up to `high`, which is left out."""
    red, green, blue = random.integers(low, high, 3).tolist()
    return red, green, blue


def as_image(pixels: np.ndarray) -> Image.Image:
    """An image of numbers that may be fractions, or lie outside 0 to 255."""
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
