"""What comes between a card and its picture: fingers, pens, shadows, glare and the camera."""

import cv2
import numpy as np
from numpy.random import Generator

from raypad._images.augmentation import greyscale, jpeg
from raypad._images.card_network import VIEW_HEIGHT, VIEW_WIDTH

_VIEW = (VIEW_WIDTH, VIEW_HEIGHT)
_SUBPIXEL_BITS = 4
_Y, _X = np.indices((VIEW_HEIGHT, VIEW_WIDTH), np.float32)


def mask_of(polygon: np.ndarray) -> np.ndarray:
    """255 within a polygon that is given in shares of the view."""
    mask = np.zeros((VIEW_HEIGHT, VIEW_WIDTH), np.uint8)
    corners = np.rint(2**_SUBPIXEL_BITS * (polygon.clip(-20, 20) * _VIEW - 0.5)).astype(np.int32)
    cv2.fillPoly(mask, [corners], 255, cv2.LINE_AA, _SUBPIXEL_BITS)
    return mask


def lay_obstacles(view: np.ndarray, quad: np.ndarray, random: Generator) -> None:
    """The fingers of a hand, or pens, which reach over the card's edge."""
    corners = quad * _VIEW
    card_size = np.linalg.norm(corners[2] - corners[0])
    side = random.integers(4)
    tip = corners[side] + random.random() * (corners[side - 1] - corners[side])
    outwards = tip - corners.mean(0)
    angle = np.arctan2(outwards[1], outwards[0])
    is_hand = random.random() < 0.55
    if is_hand:
        tone = random.uniform(0.35, 1)
        colour = np.array([240 * tone, 185 * tone**1.15, 160 * tone**1.3]) + random.normal(0, 8, 3)
        thickness = card_size * random.uniform(0.09, 0.2)
    else:
        colour = random.uniform(0, 255, 3)
        thickness = card_size * np.exp(random.uniform(-3.3, -1.1))
        angle += random.normal(0, 1)

    direction = np.array([np.cos(angle), np.sin(angle)])
    across = direction[::-1] * (1, -1)
    mask = np.zeros(view.shape[:2], np.uint8)
    tips = []
    for finger in range(random.choice([1, 1, 2, 3, 4]) if is_hand else 1):
        start = tip + 1.1 * finger * thickness * across - direction * card_size * random.uniform(-0.03, 0.18)
        end = start + direction * card_size * random.uniform(0.3, 1)
        cv2.line(mask, start.astype(int).tolist(), end.astype(int).tolist(), 255, int(thickness) + 1)
        tips.append(start.astype(int).tolist())
    opacity = cv2.GaussianBlur(mask, (0, 0), random.choice([0.6, 0.8, 2.5])) / np.float32(255)
    roundness = cv2.blur(mask, (int(thickness) + 1,) * 2)
    shaded = cv2.transform(roundness, np.column_stack([0.5 * colour / 255, 0.5 * colour]))
    if is_hand and random.random() < 0.5:
        for nail in tips:
            cv2.circle(shaded, nail, int(0.35 * thickness), random.uniform(0, 220, 3).tolist(), cv2.FILLED)
    view[:] = cv2.blendLinear(shaded, view, opacity, 1 - opacity)


def exposed(view: np.ndarray, random: Generator, harshness: float) -> np.ndarray:
    """`harshness` scales the chances of shadows and glare."""
    lamps = random.normal(1, random.uniform(0, 0.18), (3, 3, 1)) + random.normal(
        0, random.choice([0.01, 0.05]), (3, 3, 3)
    )
    lamps *= np.exp(random.normal(0, random.choice([0.03, 0.06, 0.3]), 3))
    lamps *= random.uniform(0.25, 1.45) if random.random() < 0.3 else random.uniform(0.8, 1.1)
    light = cv2.resize(lamps.astype(np.float32), _VIEW)
    if random.random() < 0.25 * harshness:
        light *= cv2.cvtColor(1 - random.uniform(0.2, 0.75) * _shadow(random), cv2.COLOR_GRAY2RGB)
    light *= view

    added = random.standard_normal(view.shape[:2], np.float32) * random.uniform(0, 3)
    if random.random() < 0.15 * harshness:
        x, y = (random.uniform(0.15, 0.85, 2) * _VIEW).tolist()
        added += random.uniform(60, 220) * np.exp(-((_X - x) ** 2 + (_Y - y) ** 2) / random.uniform(5, 35) ** 2)
    view = cv2.add(light, cv2.cvtColor(added, cv2.COLOR_GRAY2RGB), dtype=cv2.CV_8U)

    if random.random() < 0.45:
        sigma_x, sigma_y = 0.3 + random.exponential(0.3, 2)
        view = cv2.GaussianBlur(view, (0, 0), sigmaX=sigma_x, sigmaY=sigma_y)
    if random.random() < 0.06:
        view = greyscale(np.asarray(view, np.uint8), random)
    if random.random() < 0.12:
        view = jpeg(np.asarray(view, np.uint8), random)
    return np.ascontiguousarray(view)


def _shadow(random: Generator) -> np.ndarray:
    """From 0 to 1: the stripes of a blind, or the shadow of one thing."""
    if random.random() < 0.55:
        angle = random.uniform(0, np.pi) if random.random() < 0.7 else random.choice([0, np.pi / 2])
        across = _X * float(np.cos(angle)) + _Y * float(np.sin(angle))
        wave = np.sin(across / random.uniform(3, 22) + random.uniform(0, 7)) + random.uniform(-0.5, 0.5)
        return np.asarray((0.5 + wave * random.uniform(1.5, 8)).clip(0, 1))
    outline = mask_of(random.uniform(-0.5, 1.5, (4, 2)))
    return np.asarray(cv2.blur(outline, (int(random.integers(2, 14)),) * 2) / np.float32(255))
