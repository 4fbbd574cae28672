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
# As in id01_03_02: the type of document, the document, and the clip.
_CLIP_NAME = re.compile(r"(?P<document>[^_]+_\d+)_\d+")


def describe(path: str, tree: Tree) -> LayoutImage | None:
    match = _PATH.fullmatch(path)
    if not match:
        return None
    label = "bona_fide" if match["kind"] == "origins" else match["kind"]
    quad = tree.quad(f"{match['root']}markup/{match['image']}.json", _first_corners)
    clip_name = _CLIP_NAME.fullmatch(match["clip"])
    columns = {
        "label": label,
        "subject": clip_name["document"] if clip_name else match["clip"],
        "clip": f"{match['kind']}/{match['clip']}",  # Each kind of fraud uses the originals' names again.
    }
    return LayoutImage(columns, quad, former={"subject": match["clip"]})


def _first_corners(annotation: Any) -> object:
    templates = list(annotation["document"]["templates"].values())
    return templates[0]["template_quad"] if templates else None
