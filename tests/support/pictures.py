"""Small image files, in the forms that cameras and phones write."""

import io

import numpy as np
from PIL import ExifTags, Image

_COLOURS = np.array([[[200, 40, 40], [40, 200, 40]], [[40, 40, 200], [220, 220, 220]]], np.uint8)
# Four flat quarters, which survive lossy formats and show any turn.
PICTURE = _COLOURS.repeat(32, axis=0).repeat(48, axis=1)


def saved(image, image_format="JPEG", **options):
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image)
    data = io.BytesIO()
    image.save(data, image_format, **options)
    return data.getvalue()


def exif_with(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def card_photo(subject, image_format="JPEG"):
    """The file of a drawn card on a table, and the card's quad."""
    from raypad._datasets.synthetic.scenes import specimen

    image, corners = specimen("Arvenia", subject, "print")
    return saved(image, image_format), tuple(corners.ravel().tolist())
