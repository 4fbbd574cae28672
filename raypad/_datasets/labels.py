"""What a label means, however it is spelt."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from raypad._datasets.label_words import may_mean_bona_fide, negates_bona_fide
from raypad._runtime.console import some
from raypad._runtime.text import folded
from raypad.errors import InputError

BONA_FIDE = "bona_fide"
UNKNOWN = "unknown"

_BONA_FIDE_SPELLINGS = ("bonafide", "genuine", "real", "live")
# The 2024 competition's rule.
_NUMBERED = {"0": BONA_FIDE, "0.0": BONA_FIDE, "1": "attack", "1.0": "attack"}
_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(?:[.,]0+)?")
# These say that an image is an attack, and not of which species.
_ANY_ATTACK = ("attack", "fake", "spoof")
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
    label = ingested_label_of(text, label_map)
    refuse_doubtful_labels([text], label_map)
    return label


def ingested_label_of(text: str, label_map: Mapping[str, str]) -> str:
    """As `label_of`, but one of the `doubtful_labels` is a species. Datasets were once stored with those."""
    label = plain_label(text, label_map)
    if label == BONA_FIDE or map_entry_for(text, label_map) is not None or negates_bona_fide(text):
        return label
    letters = re.sub(r"[\W\d_]", "", label)
    if _resembles_bona_fide(letters):
        raise _unclear_label(text, "looks like a misspelt bona_fide")
    if not letters or label in _MEANINGLESS:
        raise _unclear_label(text, "says neither bona fide nor which attack")
    return label


def plain_label(text: str, label_map: Mapping[str, str]) -> str:
    """What the label means, taken at its word. Nothing is refused."""
    entry = map_entry_for(text, label_map)
    label = folded(text if entry is None else label_map[entry])
    if is_bona_fide(label):
        return BONA_FIDE
    return _NUMBERED.get(label, label) if entry is None else label


def map_entry_for(text: str, label_map: Mapping[str, str]) -> str | None:
    """The key of `label_map` that applies to a label. Failing one that is written alike, `1` maps `1.0` and `+1`."""
    for comparable in (folded, _plain_number):
        for written in reversed(list(label_map)):
            if comparable(written) == comparable(text):
                return written
    return None


def _plain_number(text: str) -> str:
    number = _WHOLE_NUMBER.fullmatch(folded(text))
    return number[1] if number else folded(text)


def is_bare_number(text: str, label_map: Mapping[str, str]) -> bool:
    """Whether it is a 0 or a 1 that only the competition's rule gives a meaning."""
    return folded(text) in _NUMBERED and map_entry_for(text, label_map) is None


def labels_agree(first: str, second: str) -> bool:
    """Of two plain labels. `attack` agrees with every species."""
    if BONA_FIDE in (first, second):
        return first == second
    return first == second or first in _ANY_ATTACK or second in _ANY_ATTACK


def doubtful_labels(texts: Iterable[str], label_map: Mapping[str, str]) -> list[str]:
    """Those that would be read as a species, though they may well mean bona fide."""
    unmapped = [text for text in texts if map_entry_for(text, label_map) is None]
    return sorted({text for text in unmapped if may_mean_bona_fide(text) and not is_bona_fide(text)})


def refuse_doubtful_labels(texts: Iterable[str], label_map: Mapping[str, str]) -> None:
    doubtful = doubtful_labels(texts, label_map)
    if not doubtful:
        return
    first, *others = doubtful
    also = f", as may {some(others, len(others))}" if others else ""
    raise _unclear_label(first, f"may mean bona fide{also}")


def doubtful_labels_warning(texts: Iterable[str], label_map: Mapping[str, str]) -> str | None:
    """For the labels of a dataset, which `ingested_label_of` lets pass."""
    doubtful = doubtful_labels(texts, label_map)
    if not doubtful:
        return None
    label = folded(doubtful[0])
    return (
        f"Counted as attacks, though the label may mean bona fide: {some(doubtful, len(doubtful))}. "
        f"Say which with --label-map '{label}=bona_fide' or --label-map '{label}=SPECIES'."
    )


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
