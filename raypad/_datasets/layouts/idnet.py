"""IDNet: synthetic documents of ten European countries and ten US states, and six kinds of forgery of each."""

import re

from raypad._datasets.layouts.tree import LayoutImage, Tree

_PATH = re.compile(
    r"""
    (?P<design>[^/]+) /
    (?: positive | fraud\d+_(?P<method>[^/]+) ) /
    (?P<stem>[^/]+) \.\w+ $
    """,
    re.VERBOSE,
)


def describe(path: str, tree: Tree) -> LayoutImage | None:
    match = _PATH.search(path)
    if not match:
        return None
    # A document is named for its portrait, and a forgery for its document. A few forgeries name none.
    portrait = match["stem"].partition("_fake")[0]
    subject = match["stem"] if portrait == "generated" else portrait
    return LayoutImage(
        {"label": match["method"] or "bona_fide", "country": match["design"].upper(), "subject": subject}
    )
