"""What may happen to a photo on its way to a detector: recompression, shrinking, blur, noise and other light."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from raypad._images.quads import Quad
from raypad._images.samples import ImageSample, decode_on_cpu
from raypad._runtime.failures import FailureKind
from raypad._runtime.memory import is_allocation_failure

# Raise this when a step comes to give other pixels. It is part of the fingerprint of perturbed scores only.
VERSION = 1


@dataclass(frozen=True)
class _Picture:
    """`jpeg` is the file that `image` was last read back from, if nothing has been done to it since."""

    image: Image.Image
    seed: int
    jpeg: bytes | None = None


def _jpeg(picture: _Picture, quality: float) -> _Picture:
    file = io.BytesIO()
    picture.image.save(file, "JPEG", quality=int(quality))
    return replace(picture, image=Image.open(file).convert("RGB"), jpeg=file.getvalue())


def _changed(picture: _Picture, image: Image.Image) -> _Picture:
    return replace(picture, image=image, jpeg=None)


def _stretched(picture: _Picture, width: float, height: float) -> _Picture:
    size = (max(1, round(width)), max(1, round(height)))
    return _changed(picture, picture.image.resize(size, Image.Resampling.LANCZOS))


def _resize(picture: _Picture, longest_side: float) -> _Picture:
    scale = min(1, longest_side / max(picture.image.size))
    return _stretched(picture, picture.image.width * scale, picture.image.height * scale)


def _square(picture: _Picture, side: float) -> _Picture:
    return _stretched(picture, side, side)


def _blur(picture: _Picture, deviation: float) -> _Picture:
    return _changed(picture, picture.image.filter(ImageFilter.GaussianBlur(deviation)))


def _noise(picture: _Picture, deviation: float) -> _Picture:
    pixels = np.asarray(picture.image)
    noisy = np.random.default_rng(picture.seed).standard_normal(pixels.shape, np.float32)
    noisy *= deviation
    noisy += pixels
    image = Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8))
    # A later step of the same chain draws other noise.
    return replace(_changed(picture, image), seed=picture.seed + 1)


def _brightness(picture: _Picture, factor: float) -> _Picture:
    return _changed(picture, ImageEnhance.Brightness(picture.image).enhance(factor))


class _Kind(NamedTuple):
    apply: Callable[[_Picture, float], _Picture]
    meaning: str
    lowest: float
    highest: float
    is_whole: bool


_KINDS = {
    "jpeg": _Kind(_jpeg, "the quality", 1, 100, is_whole=True),
    "resize": _Kind(_resize, "the longest side in pixels", 8, 65_500, is_whole=True),
    "square": _Kind(_square, "the side in pixels", 8, 8192, is_whole=True),
    "blur": _Kind(_blur, "the standard deviation in pixels", 0, 100, is_whole=False),
    "noise": _Kind(_noise, "the standard deviation in grey levels", 0, 255, is_whole=False),
    "brightness": _Kind(_brightness, "the factor", 0, 10, is_whole=False),
}


class Step(NamedTuple):
    name: str
    level: float


Steps = tuple[Step, ...]


def parse_steps(text: str) -> Steps:
    """From `STEP=LEVEL,STEP=LEVEL`. Anything else raises a ValueError that says what is wrong."""
    return tuple(_parse_step(part) for part in text.split(","))


def _parse_step(text: str) -> Step:
    written_name, equals, written_level = text.partition("=")
    name = written_name.strip().lower()
    if not equals:
        raise ValueError("write each step as STEP=LEVEL, as in resize=1280,jpeg=70, and repeat the flag for each level")
    if name not in _KINDS:
        raise ValueError(f"{written_name.strip()!r} is no step. The steps are {', '.join(_KINDS)}")
    kind = _KINDS[name]
    try:
        level = float(written_level)
    except ValueError:
        level = math.nan
    if not kind.lowest <= level <= kind.highest or (kind.is_whole and not level.is_integer()):
        number = "a whole number" if kind.is_whole else "a number"
        raise ValueError(f"{name} takes {kind.meaning}, {number} from {kind.lowest:g} to {kind.highest:g}")
    return Step(name, level)


def perturbed(sample: ImageSample, steps: Steps) -> ImageSample:
    """A decoded sample of the upright picture after these steps, or one with the failure that prevented it.

    Its file is made only if it is asked for. That is the JPEG of the last step, or else a PNG, and has no metadata.
    """
    if sample.needs_decoding:
        decode_on_cpu(sample)
    if sample.failure:
        return ImageSample(b"", name=sample.name, failure=sample.failure)

    original = Image.fromarray(sample.array())
    picture = _Picture(original, seed=int(sample.digest, 16))
    try:
        for step in steps:
            picture = _KINDS[step.name].apply(picture, step.level)
    except OSError as error:
        if is_allocation_failure(error):
            raise MemoryError(str(error)) from None
        # JPEG has no room for a side of over 65,500 pixels.
        return ImageSample(b"", name=sample.name, failure=FailureKind.TOO_LARGE.reason(str(error)))
    return ImageSample(
        cache(lambda: picture.jpeg or _as_png(picture.image)),
        quad=_scaled(sample.quad, original, picture.image),
        name=sample.name,
        pixels=np.array(picture.image),
        decoder=sample.decoder,
    )


def _as_png(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=1)
    return file.getvalue()


def _scaled(quad: Quad | None, before: Image.Image, after: Image.Image) -> Quad | None:
    if quad is None:
        return None
    scales = [after.width / before.width, after.height / before.height] * 4
    return tuple(coordinate * scale for coordinate, scale in zip(quad, scales, strict=True))
