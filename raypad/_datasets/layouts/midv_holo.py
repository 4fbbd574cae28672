"""MIDV-Holo. Its documents are of an invented country."""

import re
from typing import Any

from raypad._datasets.layouts.tree import LayoutImage, Tree

_KINDS = "origins|copy_without_holo|pseudo_holo_copy|photo_holo_copy|photo_replacement"


def _corners(annotation: Any) -> object:
    return next((template["template_quad"] for template in annotation["document"]["templates"].values()), None)


def describe(path: str, tree: Tree) -> LayoutImage | None:
    if not (match := re.fullmatch(rf"(.*/|)images/((?:fraud/)?({_KINDS})/(?:.*/)?([^/]+)/[^/]+)", path)):
        return None
    root, below, kind, clip = match.groups()
    columns = {"label": "bona_fide" if kind == "origins" else kind, "subject": clip}
    return LayoutImage(columns, tree.quad(f"{root}markup/{below}.json", _corners))
