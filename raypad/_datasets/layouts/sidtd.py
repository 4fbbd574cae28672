"""SIDTD: MIDV-2020's documents, and forgeries of them."""

import re

from raypad._datasets.layouts.tree import LayoutImage, Tree

_PATH = re.compile(
    r"""
    (?P<source>templates|clips) [^/]* /
    Images /
    (?P<folder>reals|fakes) /
    (?P<card> (?P<country>[a-z]+) _ [a-z_]+ _ \d+ ) [^/]* $
    """,
    re.VERBOSE,
)


def describe(path: str, tree: Tree) -> LayoutImage | None:
    match = _PATH.search(path)
    if not match:
        return None
    columns = {
        "label": "bona_fide" if match["folder"] == "reals" else "composite",
        "country": match["country"].upper(),
        "subject": match["card"],
        "source": match["source"],
    }
    return LayoutImage(columns)
