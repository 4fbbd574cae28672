"""Columns for --by and --where that raypad works out from the images, such as `resolution` and `sharpness`.

Their ranges are fixed, so that a slice means the same in every run, and are named so that they sort in order.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from raypad._store.image_index import EXIF_SIZE, FILE_SIZE, FORMAT, HEIGHT, JPEG_QUALITY, WIDTH
from raypad._store.image_rows import IndexedRows
from raypad._store.measure_tables import BRIGHTNESS, SATURATION, SHARPNESS

# Each range's name, by its least value.
_Ranges = Mapping[float, str]

_MEGAPIXELS: _Ranges = {0: "0-0.3MP", 0.3: "0.3-1MP", 1: "1-2MP", 2: "2-4MP", 4: "4-8MP", 8: "8MP+"}
_SIDES: _Ranges = {0: "0000-0499", 500: "0500-0999", 1000: "1000-1999", 2000: "2000-3999", 4000: "4000+"}
_ASPECT_RATIOS: _Ranges = {0: "0-0.65", 0.65: "0.65-0.9", 0.9: "0.9-1.1", 1.1: "1.1-1.55", 1.55: "1.55+"}
_FILE_SIZES: _Ranges = {0: "0-0.1MB", 1e5: "0.1-0.3MB", 3e5: "0.3-1MB", 1e6: "1-3MB", 3e6: "3MB+"}
_JPEG_QUALITIES: _Ranges = {0: "1-59", 60: "60-79", 80: "80-89", 90: "90-94", 95: "95-100"}
_EXIF_SIZES: _Ranges = {0: "no", 1: "yes"}
_SHARPNESSES: _Ranges = {0: "0-2", 2: "2-4", 4: "4-6", 6: "6-9", 9: "9+"}
_BRIGHTNESSES: _Ranges = {0: "0-20", 20: "20-40", 40: "40-60", 60: "60-80", 80: "80+"}
_SATURATIONS: _Ranges = {0: "0-10", 10: "10-20", 20: "20-40", 40: "40+"}


def numbers(table: pa.Table, column: str) -> NDArray[np.float64]:
    """With NaN where there is none."""
    return np.asarray(table[column].cast(pa.float64()).to_numpy())


def _ranges(values: NDArray[np.float64], names: _Ranges) -> pa.Array:
    positions = np.searchsorted(list(names), values, "right") - 1
    return pa.array(names.values()).take(pa.array(positions, mask=np.isnan(values)))


def _ranges_of(column: str, names: _Ranges, table: pa.Table) -> pa.Array:
    return _ranges(numbers(table, column), names)


_COLUMNS: dict[str, Callable[[pa.Table], pa.Array]] = {
    "format": lambda table: table[FORMAT],
    "resolution": lambda table: _ranges(numbers(table, WIDTH) * numbers(table, HEIGHT) / 1e6, _MEGAPIXELS),
    "width": partial(_ranges_of, WIDTH, _SIDES),
    "height": partial(_ranges_of, HEIGHT, _SIDES),
    "aspect_ratio": lambda table: _ranges(numbers(table, WIDTH) / numbers(table, HEIGHT), _ASPECT_RATIOS),
    "bytes": partial(_ranges_of, FILE_SIZE, _FILE_SIZES),
    "jpeg_quality": partial(_ranges_of, JPEG_QUALITY, _JPEG_QUALITIES),
    "exif": partial(_ranges_of, EXIF_SIZE, _EXIF_SIZES),
    "sharpness": partial(_ranges_of, SHARPNESS, _SHARPNESSES),
    "brightness": partial(_ranges_of, BRIGHTNESS, _BRIGHTNESSES),
    "saturation": partial(_ranges_of, SATURATION, _SATURATIONS),
}
IMAGE_COLUMNS = tuple(_COLUMNS)
# The measure behind each column for which the images must be decoded.
MEASURE_OF = {"sharpness": SHARPNESS, "brightness": BRIGHTNESS, "saturation": SATURATION}


def image_columns_among(wanted: Collection[str], own_columns: Collection[str]) -> list[str]:
    """A column of the user's own wins over raypad's of that name."""
    return [name for name in IMAGE_COLUMNS if name in wanted and name not in own_columns]


def with_image_columns(rows: IndexedRows, names: Sequence[str]) -> IndexedRows:
    """The rows must have the facts of the index, and the measures behind these columns."""
    if not names:
        return rows
    buckets = [rows.workers.submit(_add_columns, bucket, names) for bucket in rows.buckets]
    return replace(rows, columns=[*rows.columns, *names], buckets=buckets)


def _add_columns(bucket: pa.Table, names: Sequence[str]) -> pa.Table:
    for name in names:
        bucket = bucket.append_column(name, _COLUMNS[name](bucket))
    return bucket
