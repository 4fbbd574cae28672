"""A downloaded dataset's files, with the annotations among them."""

import json
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from raypad._images.quads import Quad, parse_quad
from raypad._runtime import files
from raypad.errors import InputError


class LayoutImage(NamedTuple):
    """`columns` lacks `label` where the dataset gives none. `former` is as in `ListedImage`."""

    columns: Mapping[str, str]
    quad: Quad | None = None
    former: Mapping[str, str] = {}


class Tree:
    """Reads the annotation files among `listed_files`, which are keyed by the paths that a layout sees."""

    def __init__(self, listed_files: Mapping[str, files.File]) -> None:
        self._files = listed_files
        self.used: set[str] = set()
        self._read_json = lru_cache(maxsize=64)(_read_json)  # One file may annotate a whole clip.

    def quad(self, annotation_path: str, pick: Callable[[Any], object]) -> Quad | None:
        """The corners that `pick` finds in a JSON file, or None if the file is absent or empty."""
        file = self._files.get(annotation_path)
        if file is None:
            return None
        self.used.add(annotation_path)
        try:
            annotation = self._read_json(file.uri)
            return parse_quad(pick(annotation)) if annotation else None
        except (ValueError, LookupError, TypeError, AttributeError, StopIteration):
            raise InputError(
                f"{files.redacted(file.uri)} does not hold corners as this layout does. Mend or remove it."
            ) from None


def _read_json(uri: str) -> Any:
    text = files.read_text(uri).strip()
    return json.loads(text) if text else None
