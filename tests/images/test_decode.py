import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageFile

from raypad._images.decode import UndecodableError, decode, decoding_revision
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


@pytest.mark.parametrize(
    ("values", "dtype", "revision"),
    [
        ([0, 0.502, 1], np.float32, 1),
        ([-0.03, 0.502, 1.04], np.float32, 1),
        ([0, 128.7, 255], np.float32, 0),
        ([0, 32896, 65535], np.float32, 1),
        ([0, 128, 255], np.int32, 1),
        ([0, 32896, 65535], np.int32, 0),
        ([0, 2**30 + 2**20, 2**31 - 1], np.int32, 1),
        ([0, 32896, 65535], np.uint16, 0),
        ([0, 128, 255], np.uint8, 0),
    ],
)
def test_a_grey_tiff_is_scaled_by_its_range_and_revised_only_if_it_was_wrong(values, dtype, revision):
    data = saved(np.array([values], dtype), "TIFF")
    assert decode(data)[0, :, 0].tolist() == [0, 128, 255]
    assert decoding_revision(memoryview(data)) == revision


def test_unsigned_32_bit_integers_do_not_wrap():
    signed = saved(np.array([[0, 2**31 + 2**21, 2**32 - 1]], np.uint32).view(np.int32), "TIFF")
    sample_format = b"\x53\x01\x03\x00\x01\x00\x00\x00"
    unsigned = signed.replace(sample_format + b"\x02", sample_format + b"\x01")
    assert decode(unsigned)[0, :, 0].tolist() == [0, 128, 255]


@pytest.mark.parametrize("values", [[-1, 1], [0, 1023], [-2.1, 2.6], [0.5, np.nan], [0.5, np.inf]])
def test_a_float_tiff_of_no_usual_range_fails_with_its_reason(values):
    data = saved(np.array([values], np.float32), "TIFF")
    with pytest.raises(UndecodableError, match="which is white is unknown"):
        decode(data)
    assert decoding_revision(data) == 1


@pytest.mark.parametrize(
    "data", [b"", b"II*", saved(PICTURE), saved(np.ones((9, 9), np.float32), "TIFF")[:-30]], ids=len
)
def test_other_images_and_old_failures_are_not_revised(data):
    assert decoding_revision(data) == 0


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
