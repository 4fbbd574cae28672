import numpy as np
import pillow_heif
import pytest

from raypad._images.defects import Defect, defect_of
from tests.support.pictures import saved

pillow_heif.register_heif_opener()

NOISE = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "HEIF", "AVIF", "JPEG2000"])
def test_a_file_is_sound_until_it_is_cut_anywhere(image_format):
    data = saved(NOISE, image_format)
    assert defect_of(data) is None
    assert all(defect_of(data[:end]) for end in range(0, len(data) - 20, len(data) // 20))


def test_neither_a_thumbnail_nor_a_trailer_misleads():
    data = saved(NOISE, comment=saved(NOISE[:8, :8]))
    assert defect_of(data + b"a phone's own notes") is None
    assert defect_of(data[:-100]) is Defect.CUT_OFF
