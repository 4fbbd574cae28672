"""The words by which a label may mean bona fide without being one of its usual spellings."""

import re

_NEGATIONS = ("non", "not", "no", "un", "without")
# These negate the word before them only where they end the label: `spoof_none`, but not `print_no_glare`.
_CLOSING_NEGATIONS = ("none", "not", "no", "false")
# These may stand between a negation and its word, as in `not_an_attack` or `non_presentation_attack`.
_FILLERS = ("a", "an", "presentation", "physical", "digital")
_BONA_FIDE_WORDS = (
    *("bonafide", "genuine", "real", "live", "alive", "living", "liveness"),
    *("original", "authentic", "legit", "legitimate", "pristine", "positive"),
)
# These may also describe an attack, as in `print_normal_light`, so they count only as the whole label.
_BONA_FIDE_NAMES = ("normal", "valid", "origin", "orig", "pos", "clean", "benign", "natural", "client", "true")
# What a label is of, as in `liveface` or `clean_images`.
_SUBJECT = re.compile(r"(face|image|img|photo|video|card|id|doc|document|person|sample|access|user|scan|capture)?s?$")
_ATTACK_STEMS = (
    *("attack", "spoof", "fake", "deepfake", "fraud", "forg", "counterfeit", "impost", "morph", "synth"),
    *("tamper", "manipulat", "alter", "modif", "edit", "recaptur", "print", "screen", "replay", "copy"),
    *("mask", "swap", "faceswap", "inject"),
)


def may_mean_bona_fide(text: str) -> bool:
    """Whether the label negates a word for attack, or holds a word for bona fide that is not negated."""
    words = _words(text)
    if _is_among("".join(words), _BONA_FIDE_NAMES):
        return True
    for before, word, after in _in_context(words):
        is_negated = before in _NEGATIONS
        if _is_bona_fide_word(word) and not is_negated:
            return True
        if word.startswith(_ATTACK_STEMS) and (is_negated or after == "free"):
            return True
    return len(words) > 1 and words[-2].startswith(_ATTACK_STEMS) and words[-1] in _CLOSING_NEGATIONS


def negates_bona_fide(text: str) -> bool:
    """Whether the label says `not_live`, `unreal` or the like."""
    return any(before in _NEGATIONS and _is_bona_fide_word(word) for before, word, _ in _in_context(_words(text)))


def _is_bona_fide_word(word: str) -> bool:
    return _is_among(word, _BONA_FIDE_WORDS)


def _is_among(word: str, words: tuple[str, ...]) -> bool:
    return word in words or _SUBJECT.sub("", word) in words


def _words(text: str) -> list[str]:
    """In lower case. `NonSpoof` and `nonspoof` are two words each, and `bona fide` is one."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()
    spaced = re.sub(r"bona[\W_]*fide", "bonafide", spaced)
    spaced = re.sub(r"face[\W_]*swap", "faceswap", spaced)
    words = []
    for word in re.findall(r"[^\W\d_]+", spaced):
        if word not in _FILLERS:
            words += _split_off_negation(word)
    return words


def _split_off_negation(word: str) -> list[str]:
    for negation in _NEGATIONS:
        rest = word.removeprefix(negation)
        if rest != word and (rest.startswith(_ATTACK_STEMS) or _is_bona_fide_word(rest)):
            return [negation, rest]
    return [word]


def _in_context(words: list[str]) -> list[tuple[str, str, str]]:
    """Each word between its neighbours."""
    padded = ["", *words, ""]
    return list(zip(padded, padded[1:], padded[2:], strict=False))
