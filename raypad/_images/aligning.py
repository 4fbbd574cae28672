"""Cropping photos to their cards: by the dataset's own corners where it has them, and else by a finder's."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch

from raypad._images.cropping import whole_frames, working_on
from raypad._images.detections import Detection
from raypad._images.finders import EDGES, CardFinder, named_finder
from raypad._images.finding import is_card_shaped
from raypad._images.geometry import iou, rectangle
from raypad._images.hardware import UNSHARED, Hardware
from raypad._images.input_shapes import InputShape
from raypad._images.quads import LEAST_CARD_PIXELS
from raypad._images.resizing import fitted
from raypad._images.samples import Crop, CropKey, ImageSample
from raypad._images.transfers import planes_on
from raypad._images.warping import Warp, plan_warp, straightened

_MOST_FRAMES_AWAY = 4  # How far from the origin a sound corner may lie.
_LEAST_IOU_WHEN_CROPPED = 0.9  # Between a card and a frame that has been cropped to it.
_PASSPORT_ASPECTS = (1.38, 1.46)  # ISO/IEC 7810's ID-3 is 125 x 88 mm.


class Cut(NamedTuple):
    """What is taken from a photo: `quad`, or all of it if that is None. The other fields are the crop's."""

    quad: np.ndarray | None
    whole_frame: bool
    confidence: float | None


def given_corners(sample: ImageSample) -> np.ndarray | None:
    """The row's quad, if it is sound. Corners may leave the frame, as MIDV's do, but some of the card must be in it."""
    if sample.quad is None:
        return None
    quad = np.reshape(sample.quad, (4, 2))
    height, width = sample.pixels.shape[:2]
    is_near = np.abs(quad).max() < _MOST_FRAMES_AWAY * max(width, height)
    if not is_near:
        return None
    outline = quad.astype(np.float32)
    if not cv2.isContourConvex(outline):
        return None
    pixels_in_frame, _ = cv2.intersectConvexConvex(outline, rectangle(width, height).astype(np.float32))
    return quad if pixels_in_frame >= LEAST_CARD_PIXELS else None


def find_cards(samples: Sequence[ImageSample], finder: CardFinder, hardware: Hardware = UNSHARED) -> list[Detection]:
    """A row's own quad comes first. The finder sees the others, in one batch, and each of them only once."""
    own_quads = [given_corners(sample) for sample in samples]
    without_quad = [sample for sample, quad in zip(samples, own_quads, strict=True) if quad is None]
    if pending := [sample for sample in without_quad if finder.key not in sample.detections]:
        for sample, detection in zip(pending, finder.find(pending, hardware), strict=True):
            sample.detections[finder.key] = detection
    return [
        sample.detections[finder.key] if quad is None else Detection(quad)
        for sample, quad in zip(samples, own_quads, strict=True)
    ]


def cut_of(detection: Detection, width: int, height: int) -> Cut:
    """For a photo of this size. One that is shaped like a document and shows no card has been cropped already."""
    quad, confidence = detection
    if confidence is None:
        return Cut(quad, whole_frame=quad is None and not is_card_shaped(width, height), confidence=None)
    if quad is None:
        return Cut(None, whole_frame=not _is_document_shaped(width, height), confidence=confidence)
    if detection.is_doubtful:
        return Cut(None, whole_frame=True, confidence=confidence)

    frame = rectangle(width, height)
    if iou(quad, frame) < _LEAST_IOU_WHEN_CROPPED:
        return Cut(quad, whole_frame=False, confidence=confidence)
    # The card fills the frame. Nothing is shaved off, but it is still turned upright.
    turns = int(np.linalg.norm(frame - quad[0], axis=1).argmin())
    return Cut(np.roll(frame, -turns, axis=0) if turns else None, whole_frame=False, confidence=confidence)


def _is_document_shaped(width: int, height: int) -> bool:
    least, most = _PASSPORT_ASPECTS
    return is_card_shaped(width, height) or least <= max(width, height) / min(width, height) <= most


def aligned_crops(
    samples: Sequence[ImageSample],
    shape: InputShape | int | None,
    finder: CardFinder,
    device: str = "cpu",
    hardware: Hardware = UNSHARED,
) -> list[Crop]:
    """Each photo's card, straightened and brought to this shape. Where no card is surely found, the whole frame is.

    With no shape, a card has its own proportions and the photo's resolution. Such crops are large, and are not kept.
    """
    if shape is None:
        return _new_crops(samples, None, finder, device, hardware)
    shape = InputShape.of(shape)
    key = CropKey(shape, finder.key)
    if pending := [sample for sample in samples if key not in sample.crops]:
        for sample, new_crop in zip(pending, _new_crops(pending, shape, finder, device, hardware), strict=True):
            sample.crops[key] = new_crop
    return [sample.crops[key] for sample in samples]


def _new_crops(
    samples: Sequence[ImageSample], shape: InputShape | None, finder: CardFinder, device: str, hardware: Hardware
) -> list[Crop]:
    detections = find_cards(samples, finder, hardware)
    frames = planes_on(device, samples, hardware, "model")
    cuts = []
    warps = {}  # By the index of each frame that has a card.
    with hardware.host_work("model"):
        for index, (frame, detection) in enumerate(zip(frames, detections, strict=True)):
            _, height, width = frame.shape
            cut = cut_of(detection, width, height)
            cuts.append(cut)
            if cut.quad is not None:
                warps[index] = plan_warp(cut.quad, frame_width=width, frame_height=height, shape=shape, device=device)
    with working_on(device, hardware, "model", len(samples)):
        pictures = _cut_out(frames, warps, shape, device)
    return [Crop(pixels, cut.whole_frame, cut.confidence, cut.quad) for pixels, cut in zip(pictures, cuts, strict=True)]


def _cut_out(
    frames: Sequence[torch.Tensor], warps: dict[int, Warp], shape: InputShape | None, device: str
) -> list[torch.Tensor]:
    cards = straightened([frames[index] for index in warps], list(warps.values()), device)
    pictures = []
    for index, frame in enumerate(frames):
        picture = next(cards) if index in warps else frame
        pictures.append(fitted(picture, shape) if shape else picture)
    return pictures


def corners(sample: ImageSample, finder: CardFinder | None = None) -> np.ndarray | None:
    """Of one image, doubtful or not."""
    return find_cards([sample], finder or named_finder(EDGES))[0].quad


def crop(
    sample: ImageSample,
    shape: InputShape | int | None,
    align: bool,
    device: str = "cpu",
    finder: CardFinder | None = None,
) -> Crop:
    """Of one image."""
    if not align:
        return whole_frames([sample], shape, device)[0]
    return aligned_crops([sample], shape, finder or named_finder(EDGES), device)[0]
