"""FantasyID. Its folders say all that its CSV files do. The country is the card's design."""

import re

from raypad._datasets.layouts.tree import LayoutImage, Tree


def describe(path: str, tree: Tree) -> LayoutImage | None:
    if not (match := re.search(r"([^/]+)/(?:bonafide|attack/([^/]+))/([^/]+)/(([^/-]+)[^/]*)\.\w+$", path)):
        return None
    split, method, device, card, design = match.groups()
    return LayoutImage(
        {"label": method or "bona_fide", "country": design, "subject": card, "split": split, "device": device}
    )
