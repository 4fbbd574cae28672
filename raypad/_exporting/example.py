"""A program for an export's `README.md`, which scores a photo with Pillow and ONNX Runtime alone."""

import math

from raypad._exporting.interface import INPUT, OUTPUT
from raypad._exporting.preprocessing import OPENCV_FILTERS
from raypad._images.input_shapes import InputShape
from raypad._models.kinds.onnx import OnnxConfig


def program_for(config: OnnxConfig) -> list[str]:
    """Its lines. It takes the whole photo for the card."""
    shape = config.input_shape
    imports = ["import numpy as np", "import onnxruntime", "from PIL import Image, ImageOps"]
    if _needs_opencv(shape):
        imports.insert(0, "import cv2")
    steps = ['photo = ImageOps.exif_transpose(Image.open(path)).convert("RGB")', *_resizing(shape)]
    if shape.resize is not None or shape.keep_proportions:
        steps += _cropping(shape)
    if config.patches:
        steps += _with_patches(shape, config.patches)
    else:
        steps.append("return np.array(picture)")
    return [
        *imports,
        "",
        "",
        "def network_input(path):",
        *(f"    {step}" for step in steps),
        "",
        "",
        f'session = onnxruntime.InferenceSession("{config.weights}")',
        'batch = np.stack([network_input("photo.jpg")])',
        f'(scores,) = session.run(["{OUTPUT}"], {{"{INPUT}": batch}})',
        "print(scores[0])",
    ]


def _needs_opencv(shape: InputShape) -> bool:
    """Pillow always antialiases."""
    return not shape.antialias and shape.interpolation in OPENCV_FILTERS


def _resizing(shape: InputShape) -> list[str]:
    if isinstance(shape.resize, int):
        lines = [f"size = [{shape.resize} * side // min(photo.size) for side in photo.size]"]
    else:
        height, width = shape.resize or (shape.height, shape.width)
        lines = [f"size = ({width}, {height})"]
        if shape.keep_proportions:
            lines = [
                f"ratio = min(photo.width / {width}, photo.height / {height})",
                "size = [round(side / ratio) for side in photo.size]",
            ]
    if _needs_opencv(shape):
        interpolation = f"cv2.{OPENCV_FILTERS[shape.interpolation]}"
        return [*lines, f"picture = Image.fromarray(cv2.resize(np.array(photo), size, interpolation={interpolation}))"]
    return [*lines, f"picture = photo.resize(size, Image.Resampling.{shape.interpolation.upper()})"]


def _cropping(shape: InputShape) -> list[str]:
    rounded = "round" if shape.crop_rounding == "even" else "int"
    return [
        f"left = {rounded}((picture.width - {shape.width}) / 2)",
        f"top = {rounded}((picture.height - {shape.height}) / 2)",
        f"picture = picture.crop((left, top, left + {shape.width}, top + {shape.height}))",
    ]


def _with_patches(shape: InputShape, count: int) -> list[str]:
    parts = math.isqrt(count) + 1
    return [
        "views = [picture]",
        f"for row in range(1, {parts}):",
        f"    for column in range(1, {parts}):",
        f"        left = round(photo.width * column / {parts}) - {shape.width // 2}",
        f"        top = round(photo.height * row / {parts}) - {shape.height // 2}",
        f"        left = max(0, min(left, photo.width - {shape.width}))",
        f"        top = max(0, min(top, photo.height - {shape.height}))",
        f"        views.append(photo.crop((left, top, left + {shape.width}, top + {shape.height})))",
        "return np.concatenate(views)",
    ]
