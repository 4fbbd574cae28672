"""SIDTD: MIDV-2020's documents, and forgeries of them."""

import re

from raypad._datasets.layouts.tree import LayoutImage, Tree


def describe(path: str, tree: Tree) -> LayoutImage | None:
    if not (match := re.search(r"(templates|clips)[^/]*/Images/(reals|fakes)/(([a-z]+)_[a-z_]+_\d+)[^/]*$", path)):
        return None
    source, folder, card, country = match.groups()
    label = "bona_fide" if folder == "reals" else "composite"
    return LayoutImage({"label": label, "country": country.upper(), "subject": card, "source": source})
