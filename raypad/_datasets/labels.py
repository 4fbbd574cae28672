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
_SAY_NOTHING = ("true", "false", "yes", "no", "nan", "none", "null", "n/a", UNKNOWN)
# Others' words for bona fide, which are not the contract's, and too likely to be no attack.
_SUSPECT = ("original", "origin", "authentic", "normal", "legit", "valid")


def usual_spellings(counted: Iterable[tuple[str, int]]) -> dict[str, str]:
    """Values that differ only in case are one value, shown as it is most often written."""
    counts: Counter[str] = Counter()
    for value, count in counted:
        counts[value] += count
    return {folded(value): value for value in sorted(counts, key=lambda value: (-counts[value], value), reverse=True)}


def is_bona_fide(text: str) -> bool:
    return re.sub(r"[ _-]", "", folded(text)) in _BONA_FIDE_SPELLINGS


def label_of(text: str, label_map: Mapping[str, str]) -> str:
    """`bona_fide`, or the name of an attack species."""
    label = folded(text)
    mapped = {folded(key): folded(value) for key, value in label_map.items()}
    if label in mapped:
        return BONA_FIDE if is_bona_fide(mapped[label]) else mapped[label]
    if is_bona_fide(label):
        return BONA_FIDE
    if label in _NUMBERED:
        return _NUMBERED[label]
    letters = re.sub(r"[\W\d_]", "", label)
    misspelt = (
        "bonafid" in letters
        or letters.removesuffix("s") in (*_BONA_FIDE_SPELLINGS, *_SUSPECT)
        or any(sorted(letters) == sorted(word) for word in _BONA_FIDE_SPELLINGS)
        or get_close_matches(letters, _BONA_FIDE_SPELLINGS, cutoff=0.8)
    )
    if misspelt or not letters or label in _SAY_NOTHING:
        doubt = "looks like a misspelt bona_fide" if misspelt else "says neither bona fide nor which attack"
        raise InputError(
            f"The label {text!r} {doubt}. Correct it, or say what it means with "
            f"--label-map '{label}=bona_fide' or --label-map '{label}=SPECIES'."
        )
    return label
