"""MIDV-500 and MIDV-2019. Each folder is one card, filmed in several conditions."""

import re

from raypad._datasets.layouts.tree import LayoutImage, Tree


def describe(path: str, tree: Tree) -> LayoutImage | None:
    if not (match := re.fullmatch(r"((?:.*/)?(\d\d_([a-z]+)[^/]*))/images/([^/]+)/([^/]+)\.\w+", path)):
        return None
    folder, card, country, condition, frame = match.groups()
    quad = tree.quad(f"{folder}/ground_truth/{condition}/{frame}.json", lambda annotation: annotation["quad"])
    return LayoutImage({"country": country.upper(), "subject": card, "condition": condition}, quad)
