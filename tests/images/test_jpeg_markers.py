import io
import tracemalloc

import numpy as np
import pytest
from PIL import ExifTags, Image

from raypad._images.decode import decode
from raypad._images.samples import ImageSample
from tests.support.pictures import PICTURE, exif_with, saved

PLAIN = saved(PICTURE)
MPO = saved(PICTURE, "MPO", save_all=True, append_images=[Image.new("RGB", (16, 16))])
VIDEO = b"\0\0\0\x18ftypmp42" + b"\xff\xd9 and more" * 100


def phone_exif(byte_order):
    exif = exif_with(6)
    exif[ExifTags.Base.Make] = "A maker, whose tag comes first"
    exif.endian = byte_order
    return exif


def with_segment(jpeg, marker, content):
    return jpeg[:2] + bytes([0xFF, marker]) + (len(content) + 2).to_bytes(2) + content + jpeg[2:]


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(PLAIN, id="plain"),
        pytest.param(MPO, id="MPO"),
        pytest.param(PLAIN + VIDEO, id="motion photo"),
        pytest.param(MPO + VIDEO, id="MPO and video"),
        pytest.param(PLAIN + bytes(1000), id="zeros"),
        pytest.param(PLAIN[:-2] + b"\xff\xff\xff\xd9" + VIDEO, id="padded marker"),
        pytest.param(saved(PICTURE, restart_marker_blocks=1) + VIDEO, id="restart markers"),
        pytest.param(with_segment(PLAIN, 0xE5, saved(PICTURE[:8, :8])), id="thumbnail"),
    ],
)
def test_the_device_gets_the_first_picture_of_a_phones_file(data):
    header = ImageSample(data).header
    assert header.suits_device
    assert header.area == 96 * 64
    first_picture = data[: header.jpeg_length]
    assert first_picture.endswith(b"\xff\xd9")
    assert b"ftyp" not in first_picture
    assert np.array_equal(decode(first_picture), decode(data))


def test_a_file_that_is_cut_anywhere_in_its_first_picture_does_not_suit_the_device():
    data = with_segment(MPO, 0xE5, saved(PICTURE[:8, :8]))  # The thumbnail has an end marker of its own.
    length = ImageSample(data).header.jpeg_length
    assert 0 < length < len(data)
    assert not any(ImageSample(data[:cut]).header.suits_device for cut in range(length))


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(saved(PICTURE, progressive=True), id="progressive"),
        pytest.param(saved(PICTURE[..., 0]), id="grey"),
        pytest.param(saved(Image.fromarray(PICTURE).convert("CMYK")), id="CMYK"),
        pytest.param(saved(PICTURE, keep_rgb=True), id="stored as RGB"),
        pytest.param(saved(PICTURE, "PNG"), id="PNG"),
        pytest.param(with_segment(PLAIN, 0xE1, b"Exif\0\0damaged"), id="damaged EXIF"),
        pytest.param(MPO[: MPO.index(b"\xff\xd9") - 30] + PLAIN, id="first picture cut short"),
    ],
)
def test_other_files_are_left_to_pillow_with_their_size_known(data):
    header = ImageSample(data).header
    assert not header.suits_device
    assert header.area == 96 * 64


@pytest.mark.parametrize(
    ("options", "orientation"),
    [
        ({}, 1),
        ({"exif": exif_with(8)}, 8),
        ({"exif": phone_exif("<")}, 6),
        ({"exif": phone_exif(">")}, 6),
        ({"xmp": b'<x tiff:Orientation="6"/>'}, 6),
        ({"xmp": b"<tiff:Orientation>6</tiff:Orientation>", "exif": exif_with(3)}, 3),
    ],
)
def test_the_orientation_is_the_one_that_pillow_reads(options, orientation):
    data = saved(PICTURE, **options)
    assert Image.open(io.BytesIO(data)).getexif().get(ExifTags.Base.Orientation, 1) == orientation
    assert ImageSample(data).header.orientation == orientation


def test_a_large_file_is_read_to_its_end_without_a_copy():
    noise = np.random.default_rng(0).integers(0, 256, (1200, 1600, 3), np.uint8)
    jpeg = saved(noise, quality=95)
    sample = ImageSample(memoryview(jpeg + bytes(100)))
    tracemalloc.start()
    try:
        header = sample.header
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert header.jpeg_length == len(jpeg)
    assert peak_bytes < len(jpeg) / 4
