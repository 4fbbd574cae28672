"""What a label means, however it is spelt."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from raypad._runtime.text import folded
from raypad.errors import InputError

BONA_FIDE = "bona_fide"
UNKNOWN = "unknown"

_BONA_FIDE_SPELLINGS = ("bonafide", "genuine", "real", "live")
# The 2024 competition's rule.
_NUMBERED = {"0": BONA_FIDE, "0.0": BONA_FIDE, "1": "attack", "1.0": "attack"}
_MEANINGLESS = ("true", "false", "yes", "no", "nan", "none", "null", "n/a", UNKNOWN)
# Some datasets use these for bona fide. They are not read as that, but taking one for an attack species would be worse.
_LIKE_BONA_FIDE = ("original", "origin", "authentic", "normal", "legit", "valid")


def usual_spellings(counted: Iterable[tuple[str, int]]) -> dict[str, str]:
    """The most frequent spelling of each value, by its `folded` form. Of equals, the first in order wins."""
    counts: Counter[str] = Counter()
    for spelling, count in counted:
        counts[spelling] += count
    usual: dict[str, str] = {}
    for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
        usual.setdefault(folded(spelling), spelling)
    return usual


def is_bona_fide(text: str) -> bool:
    return re.sub(r"[ _-]", "", folded(text)) in _BONA_FIDE_SPELLINGS


def label_of(text: str, label_map: Mapping[str, str]) -> str:
    """`bona_fide`, or the name of an attack species. A label that could be either is refused."""
    label = folded(text)
    mapped = {folded(written): folded(meant) for written, meant in label_map.items()}
    if label in mapped:
        return BONA_FIDE if is_bona_fide(mapped[label]) else mapped[label]
    if is_bona_fide(label):
        return BONA_FIDE
    if label in _NUMBERED:
        return _NUMBERED[label]

    letters = re.sub(r"[\W\d_]", "", label)
    if _resembles_bona_fide(letters):
        raise _unclear_label(text, "looks like a misspelt bona_fide")
    if not letters or label in _MEANINGLESS:
        raise _unclear_label(text, "says neither bona fide nor which attack")
    return label


def _resembles_bona_fide(letters: str) -> bool:
    is_synonym = letters.removesuffix("s") in (*_BONA_FIDE_SPELLINGS, *_LIKE_BONA_FIDE)
    is_anagram = any(sorted(letters) == sorted(word) for word in _BONA_FIDE_SPELLINGS)
    is_close = bool(get_close_matches(letters, _BONA_FIDE_SPELLINGS, cutoff=0.8))
    return "bonafid" in letters or is_synonym or is_anagram or is_close


def _unclear_label(text: str, doubt: str) -> InputError:
    label = folded(text)
    return InputError(
        f"The label {text!r} {doubt}. Correct it, or say what it means with "
        f"--label-map '{label}=bona_fide' or --label-map '{label}=SPECIES'."
    )
