"""A sheet of photos, each beside what an aligning model is shown of it."""

import math
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from raypad._images.aligning import crop, find_cards
from raypad._images.detections import Detection
from raypad._images.finders import CardFinder
from raypad._images.samples import Crop, ImageSample

# The layout, in pixels. A cell has the photo on the left, the card on the right and a caption below.
_CELLS_PER_ROW = 3
_CELL_WIDTH = 460
_CELL_HEIGHT = 204
_PHOTO_SIDE = 170
_CARD_WIDTH = 270
_MARGIN = 6
_GAP = 4
_CAPTION_CHARACTERS = 70
_PROBLEM_CHARACTERS = 24


def sheet(cells: Sequence[Image.Image]) -> Image.Image:
    rows = math.ceil(len(cells) / _CELLS_PER_ROW)
    page = Image.new("RGB", (_CELL_WIDTH * _CELLS_PER_ROW, _CELL_HEIGHT * rows), "white")
    for index, one in enumerate(cells):
        row, column = divmod(index, _CELLS_PER_ROW)
        page.paste(one, (_CELL_WIDTH * column, _CELL_HEIGHT * row))
    return page


def cell(sample: ImageSample, finder: CardFinder) -> Image.Image:
    """Of an image that Pillow has decoded, or failed to."""
    picture = Image.new("RGB", (_CELL_WIDTH, _CELL_HEIGHT), "white")
    if sample.failure:
        _add_caption(picture, sample.failure[:_PROBLEM_CHARACTERS], sample.name, is_problem=True)
        return picture

    (detection,) = find_cards([sample], finder)
    shown = crop(sample, None, align=True, finder=finder)
    card = Image.fromarray(shown.pixels.permute(1, 2, 0).numpy())
    _paste_in_middle(picture, _outlined_photo(sample, detection), left=_MARGIN, width=_PHOTO_SIDE)
    _paste_in_middle(picture, _scaled(card, _CARD_WIDTH), left=_MARGIN + _PHOTO_SIDE + _GAP, width=_CARD_WIDTH)
    _add_caption(picture, _remark(sample, detection, shown, finder), sample.name, is_problem=bool(shown.whole_frame))
    return picture


def _remark(sample: ImageSample, detection: Detection, shown: Crop, finder: CardFinder) -> str:
    if finder.key not in sample.detections:
        return "given corners"
    if detection.quad is None:
        return "no card found" if shown.whole_frame else "already cropped"
    if detection.confidence is None:
        return "found"
    return f"{'doubtful' if detection.is_doubtful else 'confidence'} {detection.shown_confidence:.2f}"


def _scaled(picture: Image.Image, most_width: int) -> Image.Image:
    """As large as a cell has room for."""
    scale = min(most_width / picture.width, _PHOTO_SIDE / picture.height)
    return picture.resize((math.ceil(picture.width * scale), math.ceil(picture.height * scale)))


def _paste_in_middle(picture: Image.Image, part: Image.Image, *, left: int, width: int) -> None:
    picture.paste(part, (left + (width - part.width) // 2, _MARGIN + (_PHOTO_SIDE - part.height) // 2))


def _outlined_photo(sample: ImageSample, detection: Detection) -> Image.Image:
    """A small copy, with a line around the card and a dot at its top left."""
    photo = _scaled(Image.fromarray(sample.pixels), _PHOTO_SIDE)
    if detection.quad is not None:
        outline = detection.quad * photo.width / sample.pixels.shape[1]
        colour = "red" if detection.is_doubtful else "lime"
        draw = ImageDraw.Draw(photo)
        draw.polygon(outline.ravel().tolist(), outline=colour, width=2)
        draw.circle(outline[0].tolist(), radius=4, fill=colour)
    return photo


def _add_caption(picture: Image.Image, remark: str, filename: str, *, is_problem: bool) -> None:
    caption = f"{remark}: {filename[len(remark) - _CAPTION_CHARACTERS :]}"
    ImageDraw.Draw(picture).text(
        xy=(_MARGIN, _MARGIN + _PHOTO_SIDE + _GAP),
        text=" ".join(caption.split()),
        fill="red" if is_problem else "black",
        font=ImageFont.load_default(12),
    )
