import io

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from raypad._images.decode import UndecodableError, decode
from raypad._images.samples import ImageSample

pillow_heif.register_heif_opener()

# Four flat quarters, which survive lossy formats and show any turn.
PICTURE = (
    np.array([[[200, 40, 40], [40, 200, 40]], [[40, 40, 200], [220, 220, 220]]], np.uint8).repeat(32, 0).repeat(48, 1)
)


def saved(image, kind, **options):
    data = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(data, kind, **options)
    return data.getvalue()


def turned(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def is_the_picture(pixels):
    return pixels.shape == PICTURE.shape and np.abs(pixels.astype(int) - PICTURE).mean() < 4


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "HEIF"])
def test_a_sideways_photo_is_turned_once(kind):
    assert is_the_picture(
        decode(
            saved(np.rot90(PICTURE), kind, exif=turned(6).tobytes(), quality=95)
            if kind != "TIFF"
            else saved(np.rot90(PICTURE), kind, exif=turned(6))
        )
    )


def test_cmyk_and_progressive_jpeg():
    assert is_the_picture(decode(saved(Image.fromarray(PICTURE).convert("CMYK"), "JPEG")))
    assert is_the_picture(decode(saved(PICTURE, "JPEG", progressive=True)))


def test_sixteen_bit_grey_is_scaled_not_clipped():
    assert decode(saved(np.array([[0, 32896, 65535]], np.uint16), "PNG"))[0, :, 0].tolist() == [0, 128, 255]


def test_transparency_shows_white():
    assert decode(saved(np.zeros((1, 1, 4), np.uint8), "PNG")).tolist() == [[[255, 255, 255]]]


@pytest.mark.parametrize(
    ("data", "reason"), [(b"", "empty"), (b"<html>", "not an image"), (saved(PICTURE, "JPEG")[:-30], "truncated")]
)
def test_what_is_no_whole_picture_fails_with_its_reason(data, reason):
    assert not ImageSample(data).header.suits_device
    with pytest.raises(UndecodableError, match=reason):
        decode(data)


def test_a_picture_past_the_pixel_limit_is_refused_from_its_header():
    data = saved(PICTURE, "JPEG")
    at = data.index(b"\xff\xc0") + 5
    with pytest.raises(UndecodableError, match="too large"):
        decode(data[:at] + (60_000).to_bytes(2) * 2 + data[at + 4 :])


@pytest.mark.slow
def test_the_device_decoder_turns_every_orientation_as_pillow_does():
    from raypad._images.device_decode import decode_on_device

    photos = [ImageSample(saved(PICTURE, "JPEG", exif=turned(orientation))) for orientation in range(1, 9)]
    assert all(photo.header.suits_device for photo in photos)
    decode_on_device(photos, "torchvision", "cpu")
    for photo in photos:
        assert np.abs(photo.array().astype(int) - decode(photo.data)).max() <= 2
