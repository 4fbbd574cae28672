"""Views for the card finder to learn on: a card in some pose, on some surface, behind fingers and in bad light."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from raypad._images.card_network import CELLS, MARGIN, VIEW_HEIGHT, VIEW_WIDTH
from raypad._images.geometry import rectangle
from raypad._training.view_effects import exposed, lay_obstacles, mask_of

DOCUMENT = (288, 192)  # The width and height of a straightened card.

_VIEW = (VIEW_WIDTH, VIEW_HEIGHT)
_UNIT = rectangle(1, 1)


class Picture:
    """An RGB or RGBA picture with halved copies of it, so that a warp which shrinks it makes no moire."""

    def __init__(self, pixels: np.ndarray) -> None:
        self._copies = [pixels]
        while min(self._copies[-1].shape[:2]) >= 32:
            height, width = self._copies[-1].shape[:2]
            self._copies.append(cv2.resize(self._copies[-1], (width // 2, height // 2), interpolation=cv2.INTER_AREA))
        self.size = np.array(pixels.shape[1::-1])

    def warped(
        self, source: np.ndarray, target: np.ndarray, border: int, under: np.ndarray | None = None
    ) -> np.ndarray:
        """A view in which the quad `source`, in shares of the picture, lies at `target`, in shares of the view."""
        shrinkage = np.sqrt(_area(source * self.size) / _area(target * _VIEW))
        level = int(np.clip(np.log2(shrinkage) + 0.35, 0, len(self._copies) - 1))
        pixels = self._copies[level]
        matrix = _mapping(source * pixels.shape[1::-1] - 0.5, target * _VIEW - 0.5)
        return cv2.warpPerspective(pixels, matrix, _VIEW, dst=under, borderMode=border)


@dataclass(frozen=True)
class Pose:
    """Where a card lies in a view. `quad` is in shares of the view, and its corner `turn` is the card's top left."""

    quad: np.ndarray
    turn: int
    is_close: bool
    is_cropped: bool

    @property
    def corners(self) -> np.ndarray:
        """From the card's own top left."""
        return np.roll(self.quad, -self.turn, axis=0)

    def place(self, points: np.ndarray) -> np.ndarray:
        """From shares of the card to shares of the view."""
        return np.asarray(cv2.perspectiveTransform(points[None], _mapping(_UNIT, self.corners))[0])

    def target(self, *, has_card: bool) -> np.ndarray:
        """As `finder_losses.losses` takes it."""
        return np.array([*self.quad.ravel(), self.turn, self.is_close, has_card], np.float32)


def _area(quad: np.ndarray) -> float:
    return cv2.contourArea(quad.astype(np.float32))


def _mapping(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    return cv2.getPerspectiveTransform(source.astype(np.float32), target.astype(np.float32))


def _rotation(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def random_pose(random: Generator) -> Pose:
    is_close = random.random() < 0.6
    is_cropped = random.random() < 0.08
    turn = int(random.choice(4, p=(0.46, 0.04, 0.46, 0.04)))
    if is_close:
        quad = _near_the_guess(random)
    elif is_cropped:
        quad = _UNIT + (_UNIT - 0.5) * random.normal(0, 0.05, 2) + random.normal(0, 0.008, (4, 2))
    else:
        quad = _anywhere(random)
        turn = 0
    return Pose(quad, turn, is_close, is_cropped)


def _near_the_guess(random: Generator) -> np.ndarray:
    """Most guesses are nearly right, but many have taken in something beside the card."""
    error = random.choice([0.01, 0.025, 0.045])
    inwards = random.normal(0, error, 4) + (random.random(4) < 0.2) * random.normal(0.06, 0.09, 4)
    left, top, right, bottom = inwards * (1, 1, -1, -1)
    guess = (MARGIN + (CELLS - 2 * MARGIN) * _UNIT) / CELLS
    quad = guess + np.array([[left, top], [right, top], [right, bottom], [left, bottom]]).clip(-0.22, 0.22)
    quad = (quad - 0.5) @ _rotation(random.normal(0, error)) + 0.5
    return np.asarray(quad + random.normal(0, error / 2, (4, 2)))


def _anywhere(random: Generator) -> np.ndarray:
    aspect = random.uniform(1.35, 1.65)
    area = np.exp(random.uniform(np.log(0.03), np.log(0.75))) if random.random() < 0.5 else random.uniform(0.06, 0.35)
    size = np.sqrt(area * VIEW_WIDTH * VIEW_HEIGHT * np.array([aspect, 1 / aspect]))
    quad = (_UNIT - 0.5) * size
    slant = random.normal(0, random.choice([0.06, 0.2]), 2).clip(-0.4, 0.4)
    quad /= 1 + (quad / size) @ slant[:, None]
    tilt = random.normal(0, 0.08) if random.random() < 0.65 else random.uniform(-0.8, 0.8)
    quad = quad @ _rotation(tilt + np.pi / 2 * random.integers(4)) / _VIEW
    quad *= np.exp(random.normal(0, 0.09) * np.array([1, -1]))  # Photos of any shape are squeezed into the view.
    quad /= max(1, np.ptp(quad, axis=0).max() / 1.05)
    room = (1 - np.ptp(quad, axis=0)).clip(min=0) / 2 + (0.07 if random.random() < 0.15 else 0)
    return np.asarray(quad + 0.5 + room * random.uniform(-1, 1, 2))


def surface_view(surface: Picture, random: Generator) -> np.ndarray:
    """Any part of it, at any angle."""
    scale = np.exp(random.uniform(0, 1.2))
    angle = np.pi / 2 * random.integers(4) + random.normal(0, random.choice([0.05, 0.6]))
    source = ((_UNIT - 0.5) * _VIEW * scale) @ _rotation(angle) / surface.size + random.uniform(0.3, 0.7, 2)
    view = surface.warped(source, _UNIT, cv2.BORDER_REFLECT)
    if random.random() < 0.4:
        view = recoloured(view, random)
    return view


def recoloured(image: np.ndarray, random: Generator) -> np.ndarray:
    """With the channels swapped, and other saturation, contrast and tint."""
    saturation = random.uniform(0, 1.4)
    contrast = random.uniform(0.6, 1.2)
    swap = random.permutation(np.eye(3))
    mixing = contrast * (saturation * swap + (1 - saturation) / 3)
    brightness = (1 - contrast) * random.uniform(0, 255)
    tint = random.normal(0, 8, 3)
    return cv2.transform(image, np.column_stack([mixing, brightness + tint]))


def lay_photo(view: np.ndarray, photo: Picture, card: np.ndarray, pose: Pose, random: Generator) -> None:
    """A real photo, with its card in the pose. Some are mirrored, which makes another design of the card."""
    if random.random() < 0.35:
        card = card[[1, 0, 3, 2]]
    photo.warped(card, pose.corners, cv2.BORDER_TRANSPARENT, under=view)


def reprint(view: np.ndarray, document: Picture, pose: Pose) -> None:
    """Put another design on the card in the view. Its edge stays, and so do the light and shade on its paper."""
    inner = 0.02 + 0.96 * _UNIT
    on_card = cv2.blur(mask_of(pose.place(inner)), (3, 3))
    print_size = int(np.sqrt(_area(pose.quad * _VIEW)) / 9) | 1
    paper = cv2.medianBlur(cv2.morphologyEx(view, cv2.MORPH_CLOSE, np.ones((print_size, print_size))), 5)
    # The old portrait would show through, so no part may be much darker than most of the paper.
    usual = np.median(paper[on_card > 0][::7], axis=0)
    paper = cv2.min(cv2.max(paper, (*(0.9 * usual), 0)), (*(1.1 * usual), 0))
    design = document.warped(_UNIT, pose.corners, cv2.BORDER_REPLICATE)[..., :3]
    _blend(view, cv2.multiply(paper, design, scale=1 / 228), on_card, np.ones(3))


def document_in(photo: np.ndarray, quad: np.ndarray) -> np.ndarray:
    matrix = _mapping(quad - 0.5, rectangle(*DOCUMENT) - 0.5)
    return cv2.warpPerspective(photo, matrix, DOCUMENT, borderMode=cv2.BORDER_REPLICATE)


def cut_out(document: np.ndarray, random: Generator) -> Picture:
    """With corners that are round or square, and a clear pixel all round, into which its edge fades."""
    height, width, _ = document.shape
    radius = int(random.choice([0, 0.035, 0.035, 0.05]) * width)
    opacity = np.zeros((height, width), np.uint8)
    cv2.rectangle(opacity, (radius, radius), (width - 1 - radius, height - 1 - radius), 255, cv2.FILLED)
    if radius:
        cv2.rectangle(opacity, (radius, radius), (width - 1 - radius, height - 1 - radius), 255, 2 * radius)
    # OpenCV's warp blends with black beyond the border, so colours are multiplied by their opacity.
    return Picture(np.dstack([cv2.copyTo(document, opacity), opacity]))


def lay_document(view: np.ndarray, document: Picture, pose: Pose, random: Generator) -> None:
    """As a card that lies on the surface, or as a copy that was never cut from its sheet."""
    light = random.uniform(0.75, 1.1) + random.normal(0, 0.03, 3)
    if random.random() < 0.6:  # As bright as the paper around it, and of its tint.
        pixels = view[::8, ::8].reshape(-1, 3)
        brightest = pixels[np.argsort(pixels.sum(1))[-60:]].mean(0)
        light = np.maximum(brightest, 60) / 235 * random.uniform(0.85, 1.2)

    chance = random.random()
    is_uncut = chance < 0.3
    if is_uncut:
        # A copy is mostly printed near a corner of its sheet, whose own edge is then the stronger one.
        is_narrow = random.random((2, 2)) < 0.45
        margins = np.where(is_narrow, random.uniform(0.025, 0.14, (2, 2)), np.exp(random.uniform(-2, 0.9, (2, 2))))
        sheet = pose.place(_UNIT * (1 + margins.sum(0)) - margins[0])
        _blend(view, np.full_like(view, 255), mask_of(sheet), light)
        light *= random.uniform(0.82, 1.03)
    elif chance < 0.34:  # The facing page of a passport.
        facing = pose.place(_UNIT - (0, 1))
        middle = (0.3, 0.2) + _UNIT * random.uniform(0.1, 0.4)
        page = cv2.blur(document.warped(middle, facing, cv2.BORDER_REFLECT)[..., :3], (5, 5))
        _blend(view, page, mask_of(facing), light * random.uniform(0.8, 1.1))
    lay_cutting(view, document, pose.corners, light, random, has_shadow=not is_uncut)


def lay_cutting(
    view: np.ndarray, cutting: Picture, quad: np.ndarray, light: np.ndarray, random: Generator, *, has_shadow: bool
) -> None:
    warped = cutting.warped(_UNIT, quad, cv2.BORDER_CONSTANT)
    clear = 255 - warped[..., 3]
    if has_shadow and random.random() < 0.6:
        shadow = mask_of(quad + random.normal(0, 0.007, 2))
        shadow = cv2.GaussianBlur(shadow, (0, 0), random.uniform(0.5, 2))
        clear = cv2.multiply(clear, cv2.convertScaleAbs(shadow, alpha=-random.uniform(0, 0.6), beta=255), scale=1 / 255)
    behind = cv2.multiply(view, cv2.cvtColor(clear, cv2.COLOR_GRAY2RGB), scale=1 / 255)
    view[:] = cv2.add(behind, cv2.transform(warped, np.eye(3, 4) * light[:, None]))


def _blend(view: np.ndarray, over: np.ndarray, mask: np.ndarray, light: np.ndarray) -> None:
    opacity = mask / np.float32(255)
    view[:] = cv2.blendLinear(cv2.transform(over, np.diag(light)), view, opacity, 1 - opacity)


def lay_decoy(view: np.ndarray, decoy: Picture, random: Generator, quad: np.ndarray | None = None) -> None:
    """Something with four corners that is no card. Without these, whatever was pasted would pass for one."""
    if quad is None:
        quad = _anywhere(random) + random.normal(0, 0.25, 2)
    lay_cutting(view, decoy, quad, np.full(3, random.uniform(0.6, 1.2)), random, has_shadow=True)


def beside(pose: Pose, random: Generator) -> np.ndarray:
    """A quad that sticks out from under the card, in line with it, as a picture in a newspaper does."""
    margins = random.uniform(-0.25, 0.4, (2, 2))
    quad = _UNIT * (1 + margins.sum(0)) - margins[0]
    return pose.place((quad - 0.5) @ _rotation(random.normal(0, 0.04)) + 0.5)


def photographed(view: np.ndarray, pose: Pose, random: Generator, *, is_real: bool = False) -> np.ndarray:
    """A real photo has its own fingers and shadows, so it gets fewer."""
    harshness = 0.5 if is_real or pose.is_cropped else 1
    if random.random() < 0.35 * harshness:
        lay_obstacles(view, pose.quad, random)
    view = exposed(view, random, harshness)
    if pose.is_close:
        view = cv2.copyTo(view, mask_of(_frame_around(pose, random)) // 128)
    return view


def _frame_around(pose: Pose, random: Generator) -> np.ndarray:
    """Where the photo ends. A close view is black beyond that."""
    if pose.is_cropped:
        margins = random.normal(0, 0.015, (2, 2))
    else:
        margins = np.where(random.random((2, 2)) < 0.12, random.uniform(-0.06, 0.22, (2, 2)), 0.7)
    frame = _UNIT * (1 + margins.sum(0)) - margins[0]
    if not pose.is_cropped:
        frame = (frame - 0.5) @ _rotation(random.normal(0, random.choice([0.03, 0.2]))) + 0.5
    return pose.place(frame)
