"""Photographing a card: tilted, on a cluttered surface, under uneven light."""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from raypad._datasets.synthetic.cards import CARD, CARD_HEIGHT, CARD_WIDTH, as_image, colour
from raypad._images.geometry import homography, rectangle

# In pixels.
_FRAME_MARGIN = 6
_SHADOW_BLUR = 7
_SHADOW_RIGHT = 2
_SHADOW_DOWN = 3


def desk(random: Generator, size: tuple[int, int]) -> Image.Image:
    """A grained surface with papers, pens and cups on it."""
    contrast = random.uniform(4, 20)
    grain_rows = int(random.integers(4, 90))
    grain_columns = int(random.integers(4, 30))
    grain = random.normal(0, contrast, (grain_rows, grain_columns, 1))
    coarse_surface = np.asarray(as_image(grain + colour(random, 30, 190)))
    image = Image.fromarray(cv2.resize(coarse_surface, size, interpolation=cv2.INTER_CUBIC))

    draw = ImageDraw.Draw(image)
    for _ in range(int(random.integers(3, 10))):
        _draw_clutter(draw, size, random)
    return image


def _draw_clutter(draw: ImageDraw.ImageDraw, size: tuple[int, int], random: Generator) -> None:
    two_points = random.uniform(0, 1, (2, 2)) * size
    x, y, end_x, end_y = two_points.ravel().tolist()
    extent = random.uniform(0.04, 0.2) * size[0]
    match int(random.integers(3)):
        case 0:  # a paper
            draw.regular_polygon((x, y, extent), n_sides=4, rotation=random.uniform(0, 90), fill=colour(random, 40))
        case 1:  # a pen
            draw.line((x, y, end_x, end_y), fill=colour(random), width=int(random.integers(3, 14)))
        case _:  # a cup
            draw.ellipse((x, y, x + extent, y + extent), fill=colour(random))


def photograph(front: Image.Image, background: Image.Image, random: Generator) -> tuple[Image.Image, np.ndarray]:
    """A photo of the card's `front` lying on `background`, and the card's corners in it."""
    quad = _random_pose(np.array(background.size), random)
    scene = _lay_card(front, quad, background)
    return _expose(scene, random), quad


def _random_pose(photo_size: np.ndarray, random: Generator) -> np.ndarray:
    """The corners of a card that is turned a little, seen at a slant, and placed anywhere in the photo."""
    angle = random.uniform(-0.3, 0.3)
    width = random.uniform(0.52, 0.72) * photo_size[0]
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    centred = rectangle(*CARD) - np.array(CARD) / 2
    quad = (centred * width / CARD_WIDTH) @ rotation
    quad += random.uniform(-0.035, 0.035, (4, 2)) * width

    least_shift = _FRAME_MARGIN - quad.min(axis=0)
    most_shift = photo_size - _FRAME_MARGIN - quad.max(axis=0)
    return np.asarray(quad + least_shift + (most_shift - least_shift) * random.uniform(0.1, 0.9, 2))


@cache
def _rounded_outline() -> np.ndarray:
    """255 on the card, and 0 beyond its rounded corners."""
    outline = Image.new("L", CARD)
    ImageDraw.Draw(outline).rounded_rectangle((0, 0, CARD_WIDTH - 1, CARD_HEIGHT - 1), radius=22, fill=255)
    return np.asarray(outline)


def _lay_card(front: Image.Image, quad: np.ndarray, background: Image.Image) -> np.ndarray:
    """The background's pixels, with the card at `quad` and its shadow."""
    matrix = homography(rectangle(*CARD), quad)
    warped = cv2.warpPerspective(np.asarray(front), matrix, background.size)
    opacity = cv2.warpPerspective(_rounded_outline(), matrix, background.size)
    shadow = np.zeros_like(opacity)
    soft_outline = cv2.blur(opacity, (_SHADOW_BLUR, _SHADOW_BLUR))
    shadow[_SHADOW_DOWN:, _SHADOW_RIGHT:] = soft_outline[:-_SHADOW_DOWN, :-_SHADOW_RIGHT] // 3

    # Blending is slow, so only the thin rim where the card or its shadow lets the background through is blended.
    is_covered = opacity == 255
    rim = np.flatnonzero(((opacity > 0) | (shadow > 0)) & ~is_covered)
    scene = np.array(background)
    pixels = scene.reshape(-1, 3)
    shaded = _blend(pixels[rim], 0, shadow.ravel()[rim])
    pixels[rim] = _blend(shaded, warped.reshape(-1, 3)[rim], opacity.ravel()[rim])
    return cv2.copyTo(warped, is_covered.view(np.uint8), scene)


def _blend(under: np.ndarray, over: np.ndarray | int, opacity: np.ndarray) -> np.ndarray:
    """Mix two lists of pixels, each pair by its own opacity from 0 to 255."""
    share = opacity[:, None] / 255
    return np.asarray(np.rint(under * (1 - share) + over * share))


def _expose(scene: np.ndarray, random: Generator) -> Image.Image:
    """What a camera adds: blur, light that changes from left to right, a colour cast and noise."""
    height, width, _ = scene.shape
    blurred = cv2.GaussianBlur(scene, (0, 0), sigmaX=random.uniform(0.3, 1))
    left_brightness, right_brightness = random.uniform(0.72, 1.06, 2).tolist()
    brightness = np.linspace(left_brightness, right_brightness, width)
    colour_cast = random.uniform(0.95, 1.05, 3)
    noise = random.standard_normal((height, width), np.float32)
    noise *= random.uniform(1, 4)

    # One channel at a time, since NumPy is several times slower on arrays whose last axis has only three values.
    channels = []
    exposed = np.empty_like(noise)
    for channel, gain in zip(cv2.split(blurred), colour_cast, strict=True):
        np.multiply(channel, (brightness * gain).astype(np.float32), out=exposed)
        exposed += noise
        exposed.clip(0, 255, out=exposed)
        channels.append(Image.fromarray(exposed.astype(np.uint8)))
    return Image.merge("RGB", channels)
