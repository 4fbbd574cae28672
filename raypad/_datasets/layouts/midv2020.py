"""MIDV-2020, and DLC-2021, which films the same documents and annotates them alike."""

import re
from typing import Any

from raypad._datasets.layouts.tree import LayoutImage, Tree

_DLC_LABELS = {"or": "bona_fide", "cc": "colour_copy", "cg": "grey_copy", "re": "screen"}


def _from_via(annotation: Any, filename: str) -> list[tuple[float, float]] | None:
    shapes = (
        region["shape_attributes"]
        for image in annotation.get("_via_img_metadata", {}).values()
        if image["filename"].rpartition("/")[2] == filename
        for region in image["regions"]
        if region["region_attributes"].get("field_name") == "doc_quad"
    )
    return next((list(zip(each["all_points_x"], each["all_points_y"], strict=True)) for each in shapes), None)


def describe(path: str, tree: Tree) -> LayoutImage | None:
    if not (match := re.fullmatch(r"(.*/|)images/(([a-z]+)_[^/]+)/((\d+)[^/]*)(/[^/]+)?", path)):
        return None
    root, kind, country, item, number, frame = match.groups()
    annotation = f"{root}annotations/{kind}{f'/{item}' if frame else ''}.json"
    quad = tree.quad(annotation, lambda parsed: _from_via(parsed, path.rpartition("/")[2]))
    return LayoutImage({"country": country.upper(), "subject": f"{kind}_{number}", "document": kind}, quad)


def describe_dlc(path: str, tree: Tree) -> LayoutImage | None:
    clip = re.search(rf"/\d+\.({'|'.join(_DLC_LABELS)})\d+/[^/]+$", path)
    if not clip or not (found := describe(path, tree)):
        return None
    return LayoutImage({"label": _DLC_LABELS[clip[1]], **found.columns}, found.quad)
