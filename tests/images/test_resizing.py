"""A network's input equals what the libraries that train networks make of the same picture."""

import numpy as np
import pytest
from PIL import Image

from raypad._images.input_shapes import InputShape

pytestmark = pytest.mark.slow

PHOTO_SIZES = [(97, 150), (151, 90), (20, 31)]


def photo(height, width):
    """With detail enough that a shift of one pixel shows."""
    noise = np.random.default_rng(height).integers(30, 226, (height // 2, width // 2, 3), np.uint8)
    return Image.fromarray(noise).resize((width, height))


def input_of(image, shape, device="cpu"):
    import torch

    from raypad._images.resizing import fitted

    planes = torch.from_numpy(np.array(image)).permute(2, 0, 1).to(device)
    return fitted(planes, shape).permute(1, 2, 0).cpu().numpy()


def assert_same_but_for_rounding(pixels, expected):
    assert pixels.shape == np.shape(expected)
    assert np.abs(pixels.astype(int) - np.asarray(expected)).max() <= 1


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "lanczos", "nearest"])
def test_each_interpolation_is_pillows(interpolation, device):
    from tests.support.fake_cuda import fake_cuda

    for size in PHOTO_SIZES:
        image = photo(*size)
        with fake_cuda() as gpu:
            pixels = input_of(image, InputShape(32, 64, interpolation=interpolation), device)
        assert_same_but_for_rounding(pixels, image.resize((64, 32), Image.Resampling[interpolation.upper()]))
        assert gpu.blocking_copies == (["upload", "download"] if device == "cuda" else [])


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_without_antialiasing_it_is_opencvs(interpolation):
    import cv2

    flag = {"bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}[interpolation]
    image = photo(97, 150)
    pixels = input_of(image, InputShape(33, 48, interpolation=interpolation, antialias=False))
    assert_same_but_for_rounding(pixels, cv2.resize(np.asarray(image), (48, 33), interpolation=flag))


@pytest.mark.parametrize(
    ("timms", "shape"),
    [
        ({"img_size": 32, "crop_pct": 0.9}, InputShape(32, 32, resize=35)),
        ({"img_size": 32, "crop_pct": 1.15}, InputShape(32, 32, resize=27)),
        ({"img_size": 32, "crop_pct": 0.9, "crop_mode": "squash"}, InputShape(32, 32, resize=(35, 35))),
        ({"img_size": (32, 48), "crop_pct": 0.9}, InputShape(32, 48, resize=(35, 53), keep_proportions=True)),
        ({"img_size": (32, 48), "crop_pct": 1.0}, InputShape(32, 48, keep_proportions=True)),
    ],
)
def test_timms_eval_transform(timms, shape):
    from timm.data.transforms_factory import transforms_imagenet_eval

    transform = transforms_imagenet_eval(**timms, interpolation="bilinear", normalize=False)
    for size in PHOTO_SIZES:
        image = photo(*size)
        assert_same_but_for_rounding(input_of(image, shape), transform(image).permute(1, 2, 0).numpy())


def test_hugging_face_starts_its_crop_a_pixel_earlier():
    image = photo(97, 150)
    resized = image.resize((54, 35), Image.Resampling.BICUBIC)
    pixels = input_of(image, InputShape(32, 32, resize=35, crop_rounding="down", interpolation="bicubic"))
    assert_same_but_for_rounding(pixels, resized.crop((11, 1, 43, 33)))


def test_a_thin_strip_is_not_enlarged_beyond_its_middle():
    strip = np.zeros((1, 60_000, 3), np.uint8)
    strip[:, 29_990:30_010] = 200
    assert (input_of(strip, InputShape(224, 224, resize=256)) == 200).all()
