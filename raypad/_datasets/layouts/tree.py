"""A downloaded dataset's files, with the annotations among them."""

import json
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from raypad._images.quads import Quad, parse_quad
from raypad._runtime import files
from raypad.errors import InputError


class LayoutImage(NamedTuple):
    """`columns` lacks `label` where the dataset gives none."""

    columns: Mapping[str, str]
    quad: Quad | None = None


class Tree:
    def __init__(self, listed_files: Mapping[str, files.File]) -> None:
        self._files = listed_files
        self._parsed = lru_cache(64)(lambda uri: json.loads(files.read_text(uri).strip() or "null"))

    def quad(self, annotation: str, pick: Callable[[Any], object]) -> Quad | None:
        """The corners that `pick` finds in a JSON file, or None if the file is absent or empty."""
        if (file := self._files.get(annotation)) is None:
            return None
        try:
            return parse_quad(pick(parsed)) if (parsed := self._parsed(file.uri)) else None
        except (ValueError, LookupError, TypeError, AttributeError, StopIteration):
            raise InputError(
                f"{files.redacted(file.uri)} does not hold corners as this layout does. Mend or remove it."
            ) from None
