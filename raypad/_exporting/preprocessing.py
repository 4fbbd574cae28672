"""What must be done to a photo before the exported network, in words. It restates what `_images` does."""

import math

from raypad._images import finders
from raypad._images.detections import LEAST_CONFIDENCE
from raypad._images.input_shapes import InputShape
from raypad._models.network_config import NetworkConfig

OPENCV_FILTERS = {"bilinear": "INTER_LINEAR", "bicubic": "INTER_CUBIC"}


def steps_for(config: NetworkConfig) -> list[str]:
    shape = config.input_shape
    steps = [
        "Decode the file at its full size to 8-bit RGB, in that order of channels. Ignore any colour profile, and put "
        "white behind what is transparent. Reject a file that does not decode whole.",
        "Turn the photo upright, as its EXIF orientation says (Pillow's `ImageOps.exif_transpose`).",
    ]
    if config.align:
        steps += [_finding(config), _straightening(shape)]
    steps.append(_resizing(shape, "the card" if config.align else "the whole photo"))
    if shape.resize is not None or shape.keep_proportions:
        steps.append(_cropping(shape))
    if config.patches:
        steps.append(_patches(config, config.patches))
    steps.append("Give the network those bytes as they are, from 0 to 255. It scales and normalises them itself.")
    return steps


def _finding(config: NetworkConfig) -> str:
    finder = f"the network in `{config.finder_file}`" if config.finder_file else f"its finder `{config.finder_name}`"
    step = (
        "Find the card's four corners, clockwise from the card's own top left; (0, 0) is the photo's outer corner. "
        f"That is not in the ONNX file: raypad takes a dataset's `quad` where there is one, and else uses {finder}. "
        "`raypad crops --corners` writes its corners, to compare your own with. Where no card is found, take the whole "
        "photo for the card and skip the next step."
    )
    if config.finder_name in (None, finders.EDGES):
        return step
    return (
        f"{step} Do the same where the finder's confidence is under {LEAST_CONFIDENCE}. Where the card fills the photo "
        "(an intersection over union of 0.9 or more), take the photo's corners, starting at the card's top left."
    )


def _straightening(shape: InputShape) -> str:
    side = shape.longest_side
    sides = "Let W be the longer of its top and bottom sides, and H the longer of its left and right."
    if not shape.stretches:
        sides += (
            " Lengthen one of them until W / H is the card's true proportion. raypad takes that to be the ratio of the "
            "lengths of the first two columns of the homography from a unit square to the corners, when those are "
            "measured from the photo's centre in units of 0.85 times its longer side."
        )
    return (
        f"Straighten the card. {sides} Let k be the least of 1, {2 * side} / min(W, H) and {6 * side} / max(W, H). "
        "Cut out the corners' bounding box, rounded outwards, with 2 more pixels all round where the photo has them. "
        "Scale that by k, to the nearest pixel, bilinear with antialiasing. Warp it in perspective, bilinear and "
        "with black outside, so that the corners become the outer corners of a picture ceil(kW) wide and ceil(kH) high."
    )


def _resizing(shape: InputShape, subject: str) -> str:
    if isinstance(shape.resize, int):
        target = (
            f"so that its shorter side is {shape.resize} pixels, and its longer {shape.resize} x longer / shorter, "
            "rounded down"
        )
    else:
        height, width = shape.resize or (shape.height, shape.width)
        target = f"to {width} pixels wide and {height} high, without keeping its proportions"
        if shape.keep_proportions:
            target = f"in proportion until it just covers {width} pixels wide by {height} high, to the nearest pixel"

    return f"Resize {subject} {target}. {_filter(shape)}"


def _filter(shape: InputShape) -> str:
    pillow = f"Pillow's `Image.resize` with `Resampling.{shape.interpolation.upper()}`"
    if shape.interpolation not in OPENCV_FILTERS:
        return f"The filter is that of {pillow}, to within a grey level."
    exact = f'`torch.nn.functional.interpolate(mode="{shape.interpolation}", antialias={shape.antialias})` of the bytes'
    if shape.antialias:
        return (
            f"raypad uses {exact}. {pillow} is within about a grey level of that. A filter that does not antialias, "
            "such as OpenCV's `resize`, gives very different scores."
        )
    return (
        f"raypad uses {exact}. OpenCV's `resize` with `{OPENCV_FILTERS[shape.interpolation]}` is within about a grey "
        "level of that. Pillow antialiases, and so gives other scores."
    )


def _cropping(shape: InputShape) -> str:
    rounding = "to the even number" if shape.crop_rounding == "even" else "down"
    return (
        f"Cut out its middle, {shape.width} pixels wide and {shape.height} high. Each offset is half the spare pixels, "
        f"with a half rounded {rounding}. Pad a picture that is too small with black, any odd pixel right and below."
    )


def _patches(config: NetworkConfig, count: int) -> str:
    shape = config.input_shape
    per_side = math.isqrt(count)
    shares = ", ".join(f"{step}/{per_side + 1}" for step in range(1, per_side + 1))
    grid = f"at {shares} of the photo's width and height"
    if config.align:
        grid = f"at {shares} of the way down the card's left and right sides, and then of the way between those points"
    return (
        f"Below that picture, stack {count} more of its size, cut from the upright photo with no resizing or warping. "
        f"Their centres lie {grid}, and go row by row. A patch's left is round(x) - {shape.width // 2} and its top "
        f"round(y) - {shape.height // 2}, with a half rounded to the even number. Move a patch that would leave the "
        "photo inside it. Pad a photo that is smaller than a patch with black, right and below."
    )
