"""MIDV-Holo. Its documents are of an invented country."""

import re
from typing import Any

from raypad._datasets.layouts.tree import LayoutImage, Tree

_PATH = re.compile(
    r"""
    (?P<root>.*/|) images /
    (?P<image>
        (?:fraud/)?
        (?P<kind> origins | copy_without_holo | pseudo_holo_copy | photo_holo_copy | photo_replacement ) /
        (?:.*/)?
        (?P<clip>[^/]+) /
        [^/]+
    )
    """,
    re.VERBOSE,
)


def describe(path: str, tree: Tree) -> LayoutImage | None:
    match = _PATH.fullmatch(path)
    if not match:
        return None
    label = "bona_fide" if match["kind"] == "origins" else match["kind"]
    quad = tree.quad(f"{match['root']}markup/{match['image']}.json", _first_corners)
    return LayoutImage({"label": label, "subject": match["clip"]}, quad)


def _first_corners(annotation: Any) -> object:
    templates = list(annotation["document"]["templates"].values())
    return templates[0]["template_quad"] if templates else None
