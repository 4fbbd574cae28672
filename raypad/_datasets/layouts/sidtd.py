"""SIDTD: MIDV-2020's documents, and forgeries of them."""

import re
from pathlib import PurePosixPath

from raypad._datasets.layouts.tree import LayoutImage, Tree

_PATH = re.compile(
    r"""
    (?P<source> (?P<medium>templates|clips) (?:_cropped)? ) [^/]* /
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
    if match["medium"] == "clips":
        # As in alb_id_14_fake_6_52_frame_06_dewarped.jpg.
        clip_name = PurePosixPath(path).stem.partition("_frame")[0]
        columns["clip"] = f"{match['source']}/{match['folder']}/{clip_name}"
    return LayoutImage(columns, former={"source": match["medium"]})
