import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageFile

from raypad._images.decode import UndecodableError, decode
from raypad._images.samples import ImageSample
from tests.support.pictures import PICTURE, exif_with, saved

pillow_heif.register_heif_opener()


def is_the_picture(pixels):
    return pixels.shape == PICTURE.shape and np.abs(pixels.astype(int) - PICTURE).mean() < 4


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF", "WEBP", "HEIF"])
def test_a_sideways_photo_is_turned_once(image_format):
    options = {"exif": exif_with(6).tobytes(), "quality": 95}
    if image_format == "TIFF":
        options = {"exif": exif_with(6)}
    assert is_the_picture(decode(saved(np.rot90(PICTURE), image_format, **options)))


def test_cmyk_and_progressive_jpeg():
    assert is_the_picture(decode(saved(Image.fromarray(PICTURE).convert("CMYK"))))
    assert is_the_picture(decode(saved(PICTURE, progressive=True)))


def test_sixteen_bit_grey_is_scaled_not_clipped():
    data = saved(np.array([[0, 32896, 65535]], np.uint16), "PNG")
    assert decode(data)[0, :, 0].tolist() == [0, 128, 255]


def test_transparency_shows_white():
    assert decode(saved(np.zeros((1, 1, 4), np.uint8), "PNG")).tolist() == [[[255, 255, 255]]]


@pytest.mark.parametrize(
    ("data", "reason"),
    [(b"", "empty"), (b"<html>", "not an image"), (saved(PICTURE)[:-30], "truncated")],
    ids=["empty", "text", "cut short"],
)
def test_what_is_no_whole_picture_fails_with_its_reason(data, reason):
    assert not ImageSample(data).header.suits_device
    with pytest.raises(UndecodableError, match=reason):
        decode(data)


def test_a_picture_past_the_pixel_limit_is_refused_from_its_header():
    data = saved(PICTURE)
    size_starts = data.index(b"\xff\xc0") + 5
    huge = data[:size_starts] + (60_000).to_bytes(2) * 2 + data[size_starts + 4 :]
    assert not ImageSample(huge).header.suits_device
    with pytest.raises(UndecodableError, match="too large"):
        decode(huge)


def test_a_codec_that_lacks_memory_does_not_call_the_file_undecodable(monkeypatch):
    def load(image):
        raise ImageFile._get_oserror(-9, encoder=False)

    monkeypatch.setattr(ImageFile.ImageFile, "load", load)
    with pytest.raises(MemoryError):
        decode(saved(PICTURE))


@pytest.mark.slow
def test_the_device_decoder_turns_every_orientation_as_pillow_does():
    from raypad._images.device_decode import decode_on_device

    samples = [ImageSample(saved(PICTURE, exif=exif_with(orientation))) for orientation in range(1, 9)]
    assert all(sample.header.suits_device for sample in samples)
    decode_on_device(samples, "torchvision", "cpu")
    for sample in samples:
        assert np.abs(sample.array().astype(int) - decode(sample.data)).max() <= 2
