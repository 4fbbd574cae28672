"""The endless supply of views that the shipped card finder learns on, made from a few hundred real photos."""

from collections.abc import Sequence
from typing import TypeVar

import cv2
import numpy as np
from numpy.random import Generator

from benchmarks.card_photos import CardPhoto
from benchmarks.finder_weights.documents import made_up_document, newspaper, write_notice
from raypad._datasets.synthetic import camera, cards
from raypad._training import finder_views as views
from raypad._training.clutter import clutter
from raypad._training.finder_views import DOCUMENT, Picture, Pose

_Thing = TypeVar("_Thing")

_PORTRAIT = (84, 112)  # Its width and height in a document.
_KEPT = 300  # Of each thing that is made up. They are slow to draw, so each is used several times.


class Scenes:
    def __init__(self, photos: Sequence[CardPhoto], random: Generator) -> None:
        self._random = random
        self._photos = [(Picture(photo.pixels), photo.quad / photo.pixels.shape[1::-1]) for photo in photos]
        self._real_surfaces = _real_surfaces(photos)
        self._documents = [_grey_document(photo) for photo in photos]
        self._portraits = _portraits_in(self._documents, [photo.design for photo in photos])
        self._made_up = [self._new_document() for _ in range(_KEPT)]
        self._drawn_surfaces = [self._new_surface() for _ in range(_KEPT)]
        self._decoys = [self._new_decoy() for _ in range(_KEPT)]

    def batch(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Views and their targets."""
        self._made_up = [*self._made_up[1:], self._new_document()]
        self._decoys = [*self._decoys[1:], self._new_decoy()]
        if self._random.random() < 0.2:
            self._drawn_surfaces = [*self._drawn_surfaces[1:], self._new_surface()]
        images, targets = zip(*(self._view() for _ in range(size)), strict=True)
        return np.stack(images), np.stack(targets)

    def _view(self) -> tuple[np.ndarray, np.ndarray]:
        random = self._random
        pose = views.random_pose(random)
        view = self._surface_view()
        for _ in range(random.choice([0, 0, 0, 0, 1, 2])):
            views.lay_decoy(view, self._any(self._decoys), random)

        kind = random.choice(["none", "real", "made up"], p=(0.1, 0.32, 0.58))
        if kind == "real":
            self._lay_real(view, pose)
        elif kind == "made up":
            for _ in range(0 if pose.is_cropped else random.choice([0, 0, 0, 1, 1, 2])):
                views.lay_decoy(view, self._any(self._decoys), random, views.beside(pose, random))
            views.lay_document(view, self._any(self._made_up), pose, random)
        elif random.random() < 0.6:
            views.lay_decoy(view, self._any(self._decoys), random, pose.corners)
        view = views.photographed(view, pose, random, is_real=kind == "real")
        return view, pose.target(has_card=kind != "none")

    def _lay_real(self, view: np.ndarray, pose: Pose) -> None:
        """Some get another design within the real card's real edge."""
        random = self._random
        photo, card = self._any(self._photos)
        views.lay_photo(view, photo, card, pose, random)
        if random.random() < 0.45:
            views.reprint(view, self._any(self._made_up), pose)
        if random.random() < 0.3:
            view[:] = views.recoloured(view, random)

    def _any(self, things: Sequence[_Thing]) -> _Thing:
        return things[self._random.integers(len(things))]

    def _surface_view(self) -> np.ndarray:
        if self._random.random() < 0.65:
            return self._real_surface_view()
        return views.surface_view(self._any(self._drawn_surfaces), self._random)

    def _real_surface_view(self) -> np.ndarray:
        return views.surface_view(self._any(self._real_surfaces), self._random)

    def _new_surface(self) -> Picture:
        chance = self._random.random()
        if chance < 0.15:
            return Picture(np.array(camera.desk(self._random, (400, 400))))
        if chance < 0.5:
            pictures = [*self._portraits[::20], *(self._real_surface_view()[..., 1] for _ in range(4))]
            return Picture(newspaper(pictures, self._random))
        return Picture(clutter(384, self._random))

    def _new_document(self) -> Picture:
        random = self._random
        chance = random.random()
        if chance < 0.04:
            drawn = np.asarray(cards.card(self._any(list(cards.COUNTRIES)), random))
            document = cv2.resize(drawn, DOCUMENT, interpolation=cv2.INTER_AREA)
        elif chance < 0.2:
            grey = self._any(self._documents)[:, :: random.choice([1, -1])]
            tints = cv2.resize(random.normal(0.97, 0.07, (3, 4, 3)), DOCUMENT)
            document = (grey[..., None] * tints).clip(0, 255).astype(np.uint8)
        else:
            document = made_up_document(self._documents, self._portraits, random)
        return views.cut_out(document, random)

    def _new_decoy(self) -> Picture:
        """A picture of some surface, the same on a dark screen, a sheet or a notice, or a portrait alone."""
        random = self._random
        decoy = self._surface_view()
        chance = random.random()
        if chance < 0.2:
            decoy = cv2.copyMakeBorder(decoy, *random.integers(3, 20, 4).tolist(), cv2.BORDER_CONSTANT, value=(20,) * 3)
        elif chance < 0.45:
            decoy[:] = (random.uniform(120, 255) + random.normal(0, 20, 3)).clip(0, 255)
            if random.random() < 0.55:
                write_notice(decoy, random)
        elif chance < 0.55:
            decoy = views.recoloured(cv2.cvtColor(self._any(self._portraits), cv2.COLOR_GRAY2RGB), random)
            decoy = np.ascontiguousarray(np.rot90(decoy, random.integers(4)))
        return views.cut_out(decoy, random)


def _real_surfaces(photos: Sequence[CardPhoto]) -> list[Picture]:
    """Busy ones are listed several times, since those are where cards get lost."""
    surfaces = []
    for photo in photos:
        for part in _around_the_card(photo):
            busyness = np.abs(np.diff(part[::4, ::4, 1].astype(int))).mean()
            surfaces += [Picture(part)] * int(min(6, 1 + busyness / 3))
    return surfaces


def _around_the_card(photo: CardPhoto) -> list[np.ndarray]:
    """The parts of the photo above and below it, if they are large enough to use."""
    top = max(0, int(photo.quad[:, 1].min()) - 6)
    bottom = int(photo.quad[:, 1].max()) + 6
    return [part for part in (photo.pixels[:top], photo.pixels[bottom:]) if len(part) > 120]


def _grey_document(photo: CardPhoto) -> np.ndarray:
    """Straight and grey, with its paper nearly white."""
    document = cv2.cvtColor(views.document_in(photo.pixels, photo.quad), cv2.COLOR_RGB2GRAY)
    return cv2.convertScaleAbs(document, alpha=240 / max(1, np.percentile(document, 90)))


def _portraits_in(documents: Sequence[np.ndarray], designs: Sequence[str]) -> list[np.ndarray]:
    """The portrait is where the documents of one design are darkest."""
    width, height = _PORTRAIT
    portraits = []
    for design in sorted(set(designs)):
        alike = [document for document, own in zip(documents, designs, strict=True) if own == design]
        brightness = cv2.blur(np.mean(alike, axis=0), _PORTRAIT, anchor=(0, 0))[:-height, :-width]
        top, left = np.unravel_index(brightness.argmin(), brightness.shape)
        for document in alike:
            portrait = document[top : top + height, left : left + width]
            portraits.append(cv2.convertScaleAbs(portrait, alpha=250 / max(1, np.percentile(portrait, 90))))
    return portraits
