"""MIDV-500 and MIDV-2019. Each folder is one card, filmed in several conditions."""

import re

from raypad._datasets.layouts.tree import LayoutImage, Tree

_PATH = re.compile(
    r"""
    (?P<folder> (?:.*/)? (?P<card> \d\d _ (?P<country>[a-z]+) [^/]* ) ) /
    images /
    (?P<condition>[^/]+) /
    (?P<frame>[^/]+) \.\w+
    """,
    re.VERBOSE,
)


def describe(path: str, tree: Tree) -> LayoutImage | None:
    match = _PATH.fullmatch(path)
    if not match:
        return None
    columns = {
        "country": match["country"].upper(),
        "subject": match["card"],
        "condition": match["condition"],
        "clip": f"{match['card']}/{match['condition']}",
    }
    annotation_path = f"{match['folder']}/ground_truth/{match['condition']}/{match['frame']}.json"
    return LayoutImage(columns, tree.quad(annotation_path, lambda annotation: annotation["quad"]))
