"""Made-up cards and passport pages for the card finder, which would learn the few designs of a dataset by heart."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from raypad._datasets.synthetic import cards
from raypad._training.finder_views import DOCUMENT

WIDTH, HEIGHT = DOCUMENT

_LETTERS = np.array(list("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"))
_FONTS = ("sans", "sans", "italic")


def made_up_document(real: Sequence[np.ndarray], portraits: Sequence[np.ndarray], random: Generator) -> np.ndarray:
    """It borrows pieces from `real` documents, of WIDTH x HEIGHT, and from `portraits`. Both are grey."""
    is_grey = random.random() < 0.5
    page = _paper(real, random)
    has_zone = random.random() < 0.45  # For the machine readable lines, or left blank.
    bottom = int(HEIGHT * random.uniform(0.68, 0.8)) if has_zone else HEIGHT - 6
    if has_zone:
        _draw_machine_readable_zone(page, bottom, random)
    top = _draw_heading(page, random)

    left, right = 8, WIDTH - 8
    is_front = random.random() < 0.93
    if is_front:
        left, right = _draw_portraits(page, _any(portraits, random), top, bottom, random)
    if random.random() < 0.35:
        _overprint(page[top:bottom, left:right], _any(real, random), 1, random)
    else:
        _draw_fields(page[top:bottom, left:right], random)
    for _ in range(random.integers(3)):
        _draw_emblem(page[top:bottom, left:right], random)

    if is_grey:
        page = cv2.cvtColor(cv2.cvtColor(page, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return page


def newspaper(pictures: Sequence[np.ndarray], random: Generator) -> np.ndarray:
    """Columns of text, headlines and grey `pictures`. A card is hardest to make out on such a page."""
    side = 384
    page = np.full((side, side, 3), _pastel(random).clip(0, 255), np.uint8)
    ink = [random.uniform(0, 90)] * 3
    width = side // int(random.integers(1, 4))
    body_size = int(random.integers(7, 20))
    for left in range(0, side, width):
        row = 0
        while row < side:
            block = page[row:, left : left + width - 8]
            if random.random() < 0.04:
                block = block[: random.integers(50, 160)]
                block[:] = block * (cv2.resize(_any(pictures, random), block.shape[1::-1])[..., None] / 255)
            else:
                size = body_size * random.choice([1, 3], p=(0.95, 0.05))
                block = block[: size + 2]
                text = " ".join(_word(random, 2, 9) for _ in range(width // size // 2 + 1))
                _write(block, text.lower(), (0, int(size) - 2), int(size), ink, random)
            row += len(block)
    return page


def write_notice(sheet: np.ndarray, random: Generator) -> None:
    """Even lines of text and nothing else, as on a sign, a slide or a letter."""
    height, width, _ = sheet.shape
    size = int(np.exp(random.uniform(1.6, 3.4)))
    margin = int(random.integers(4, 30))
    ink = _ink(random)
    for row in range(margin + size, height - 4, int(size * random.uniform(1.1, 2.5))):
        text = " ".join(_word(random, 2, 8) for _ in range(random.integers(1, 2 + width // size // 3)))
        _write(sheet[:, :-margin], text if size > 14 else text.lower(), (margin, row), size, ink, random)


def _any(pictures: Sequence[np.ndarray], random: Generator) -> np.ndarray:
    return pictures[random.integers(len(pictures))]


def _ink(random: Generator) -> list[float]:
    return list((random.uniform(0, 110) + random.normal(0, random.choice([5, 45]), 3)).clip(0, 255))


def _pastel(random: Generator) -> np.ndarray:
    return np.asarray(random.uniform(185, 250) + random.normal(0, random.choice([4, 12, 25]), 3))


def _paper(real: Sequence[np.ndarray], random: Generator) -> np.ndarray:
    """Tinted in patches, with security printing, and sometimes a margin or a frame."""
    rows, columns = random.integers(1, 9, 2)
    tints = _pastel(random) + random.normal(0, random.uniform(0, 16), (rows, columns, 3))
    page = cv2.resize(tints.clip(0, 255).astype(np.uint8), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    if random.random() < 0.5:
        _overprint(page, _any(real, random), random.uniform(0.05, 0.25), random)
    pattern = page.copy()
    ink = _ink(random)
    for _ in range(random.integers(4)):
        centre = random.integers((WIDTH, HEIGHT)).tolist()
        for radius in range(4, random.integers(15, 120), random.integers(2, 9)):
            cv2.ellipse(pattern, centre, (radius, radius * 3 // 4), random.uniform(0, 180), 0, 360, ink)
    strength = random.uniform(0.03, 0.25)
    page = cv2.addWeighted(page, 1 - strength, pattern, strength, 0)

    inset = int(random.integers(3, 10))
    if random.random() < 0.03:
        cv2.rectangle(page, (0, 0), (WIDTH - 1, HEIGHT - 1), _pastel(random).tolist(), 2 * inset)
    if random.random() < 0.05:
        cv2.rectangle(page, (inset, inset), (WIDTH - inset, HEIGHT - inset), ink)
    if random.random() < 0.06:  # A dark design.
        page = cv2.multiply(page, (*random.uniform(0.4, 0.9, 3), 0))
    return np.asarray(page)


def _overprint(area: np.ndarray, document: np.ndarray, strength: float, random: Generator) -> None:
    """With a piece of a real document."""
    width = int(WIDTH * random.uniform(0.3, 0.5))
    height = int(HEIGHT * random.uniform(0.4, 0.75))
    left = int(WIDTH * random.uniform(0.25, 0.4))
    top = random.integers(6, HEIGHT - height - 6)
    piece = cv2.resize(document[top : top + height, left : left + width], area.shape[1::-1])
    shade = 1 - strength * (1 - np.minimum(piece / np.float32(np.median(piece) + 1), 1))
    area[:] = area * shade[..., None]


def _write(page: np.ndarray, text: str, place: tuple[int, int], size: int, ink: list[float], random: Generator) -> None:
    font = cv2.FontFace(str(random.choice(_FONTS)))
    written = page.copy()  # OpenCV cannot write on a slice.
    cv2.putText(written, text, place, ink, font, size, int(random.choice([300, 400, 600])))
    page[:] = written


def _word(random: Generator, shortest: int, longest: int) -> str:
    return "".join(random.choice(_LETTERS, random.integers(shortest, longest + 1)))


def _draw_machine_readable_zone(page: np.ndarray, top: int, random: Generator) -> None:
    if random.random() < 0.6:
        whiteness = random.uniform(0.2, 1)
        page[top:] = page[top:] * (1 - whiteness) + whiteness * random.uniform(205, 255)
    if random.random() < 0.2:
        return
    lines = random.choice([2, 2, 2, 3])
    pitch = (HEIGHT - top - random.integers(6, 16)) // lines
    strip = np.full((lines * 14 + 4, 44 * 8, 3), 255, np.uint8)
    for line in range(lines):
        text = f"{_word(random, 5, 14)}<<{_word(random, 4, 26)}".ljust(60, "<")
        _write(strip, text, (0, 14 * line + 13), 12, [random.uniform(0, 90)] * 3, random)
    inset = random.integers(7, 20)
    zone = page[top + 3 : top + 3 + lines * pitch, inset:-inset]
    zone[:] = zone * (cv2.resize(strip, zone.shape[1::-1], interpolation=cv2.INTER_AREA) / np.float32(255))


def _draw_heading(page: np.ndarray, random: Generator) -> int:
    """Returns the row under it."""
    bottom = int(random.integers(18, 42))
    ink = _ink(random)
    if random.random() < 0.2:
        is_dark = random.random() < 0.5
        page[random.choice([0, 0, 5]) : bottom] = ink if is_dark else _pastel(random).clip(0, 255)
        ink = [240.0] * 3 if is_dark else ink
    if random.random() < 0.9:
        title = " ".join(_word(random, 4, 10) for _ in range(random.integers(1, 5)))
        place = (int(random.integers(6, 100)), bottom - int(random.integers(3, 10)))
        _write(page[:, :-6], title, place, int(random.integers(7, 16)), ink, random)
    if random.random() < 0.4:
        left = random.choice([6, WIDTH - 46])
        _draw_emblem(page[4:bottom, left : left + 40], random)
    return bottom


def _draw_portraits(page: np.ndarray, real: np.ndarray, top: int, bottom: int, random: Generator) -> tuple[int, int]:
    """Returns the columns between which the fields go."""
    height = min(int(HEIGHT * random.uniform(0.4, 0.68)), bottom - top - 1)
    width = int(height * random.uniform(0.68, 0.86))
    row = random.integers(top, bottom - height)
    inset = int(random.integers(4, 26))
    is_left = random.random() < 0.7
    column = inset if is_left else WIDTH - inset - width

    portrait = _coloured_portrait(real, random)
    area = page[row : row + height, column : column + width]
    picture = cv2.resize(portrait, (width, height), interpolation=cv2.INTER_AREA)
    area[:] = picture if random.random() < 0.45 else area * (picture / np.float32(255))
    if random.random() < 0.4:  # A faint copy.
        row = random.integers(top, bottom - 40)
        column = random.integers(170, 250) if is_left else random.integers(10, 130)
        area = page[row : row + 40, column : column + 30]
        area[:] = area * (0.4 + 0.6 * cv2.resize(portrait, (30, 40), interpolation=cv2.INTER_AREA) / 255)
    return (inset + width + 6, WIDTH - 6) if is_left else (8, WIDTH - inset - width - 4)


def _coloured_portrait(grey: np.ndarray, random: Generator) -> np.ndarray:
    """Its middle tones get the colour of skin."""
    if random.random() < 0.12:
        return np.asarray(cards.portrait(random, cards.colour(random, 170)))
    levels = np.linspace(0, 1, 256)[:, None]
    redness = random.uniform(0, 0.55)
    gammas = np.exp(random.uniform(-0.3, 0.6) + redness * np.array([-0.8, 0.1, 0.7]))
    black = random.uniform(0, 0.45) * random.random()
    white = random.choice([1, 1, random.uniform(0.7, 1)])
    table = (255 * (black + (white - black) * levels**gammas)).astype(np.uint8)
    return np.asarray(table[grey[:, :: random.choice([1, -1])]])


def _draw_fields(area: np.ndarray, random: Generator) -> None:
    height, width, _ = area.shape
    pitch = int(random.integers(13, 30))
    size = int(random.integers(7, 13))
    ink = _ink(random)
    is_form = random.random() < 0.2  # Values are centred on ruled lines.
    for row in range(pitch, height, pitch):
        column = int(random.integers(width // 5, width // 2)) if is_form else 2
        text = _word(random, 3, 12)
        if random.random() < 0.4:
            text += " " * random.integers(3, 14) + _word(random, 1, 10)
        line = area[row - pitch : row]
        _write(line, text, (column, pitch - 2), size, ink, random)
        _write(line, _word(random, 5, 24).lower(), (2, max(4, pitch - size - 3)), 5, ink, random)
        if is_form:
            line[-1] = line[-1] * 0.75


def _draw_emblem(area: np.ndarray, random: Generator) -> None:
    """A signature, a seal, a bar code, or a flag or chip."""
    height, width, _ = area.shape
    drawn = area.copy()
    size = np.minimum(random.integers((18, 12), (60, 36)), (width - 1, height - 1))
    start = random.integers((width, height) - size)
    ink = _ink(random)
    match int(random.integers(4)):
        case 0:
            points = start + random.random((12, 2)) * size
            cv2.polylines(drawn, [points.astype(np.int32)], False, ink, 1, cv2.LINE_AA)
        case 1:
            cv2.circle(drawn, (start + size // 2).tolist(), int(size.min() // 2), ink, int(random.choice([-1, 2])))
        case 2:
            for column in start[0] + random.integers(size[0], size=size[0] // 2):
                drawn[start[1] : start[1] + size[1], column] = ink
        case _:
            cv2.rectangle(drawn, start.tolist(), (start + size).tolist(), cards.colour(random), cv2.FILLED)
    opacity = random.uniform(0.3, 1)
    area[:] = cv2.addWeighted(drawn, opacity, area, 1 - opacity, 0)
