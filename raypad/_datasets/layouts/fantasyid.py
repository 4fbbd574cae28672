"""FantasyID. Its folders say all that its CSV files do. The country is the card's design."""

import re

from raypad._datasets.layouts.tree import LayoutImage, Tree

_PATH = re.compile(
    r"""
    (?P<split>[^/]+) /
    (?: bonafide | attack/(?P<method>[^/]+) ) /
    (?P<device>[^/]+) /
    (?P<card> (?P<design>[^/-]+) [^/]* ) \.\w+ $
    """,
    re.VERBOSE,
)


def describe(path: str, tree: Tree) -> LayoutImage | None:
    match = _PATH.search(path)
    if not match:
        return None
    columns = {
        "label": match["method"] or "bona_fide",
        "country": match["design"],
        "subject": match["card"],
        "split": match["split"],
        "device": match["device"],
    }
    return LayoutImage(columns)
