"""MIDV-2020, and DLC-2021, which films the same documents and annotates them alike."""

import re
from typing import Any

from raypad._datasets.layouts.tree import LayoutImage, Tree

# An item is a photo, or the folder of a clip's frames.
_PATH = re.compile(
    r"""
    (?P<root>.*/|) images /
    (?P<document> (?P<country>[a-z]+) _ [^/]+ ) /
    (?P<item> (?P<number>\d+) [^/]* )
    (?P<frame>/[^/]+)?
    """,
    re.VERBOSE,
)

_DLC_LABELS = {"or": "bona_fide", "cc": "colour_copy", "cg": "grey_copy", "re": "screen"}
_DLC_FRAME = re.compile(r"/\d+\.(?P<code>or|cc|cg|re)\d+/[^/]+$")


def describe(path: str, tree: Tree) -> LayoutImage | None:
    match = _PATH.fullmatch(path)
    if not match:
        return None
    document = match["document"]
    columns = {"country": match["country"].upper(), "subject": f"{document}_{match['number']}", "document": document}
    if match["frame"]:
        columns["clip"] = f"{document}/{match['item']}"

    # A clip has an annotation file of its own. Photos share one for their type of document.
    annotation_name = columns.get("clip", document)
    annotation_path = f"{match['root']}annotations/{annotation_name}.json"
    filename = path.rpartition("/")[2]
    return LayoutImage(columns, tree.quad(annotation_path, lambda annotation: _via_corners(annotation, filename)))


def describe_dlc(path: str, tree: Tree) -> LayoutImage | None:
    match = _DLC_FRAME.search(path)
    if not match:
        return None
    image = describe(path, tree)
    if not image:
        return None
    return LayoutImage({"label": _DLC_LABELS[match["code"]], **image.columns}, image.quad)


def _via_corners(annotation: Any, filename: str) -> list[tuple[float, float]] | None:
    """An image's corners in a project file of the VGG Image Annotator (VIA)."""
    for image in annotation.get("_via_img_metadata", {}).values():
        if image["filename"].rpartition("/")[2] != filename:
            continue
        for region in image["regions"]:
            if region["region_attributes"].get("field_name") == "doc_quad":
                shape = region["shape_attributes"]
                return list(zip(shape["all_points_x"], shape["all_points_y"], strict=True))
    return None
