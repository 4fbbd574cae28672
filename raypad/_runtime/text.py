"""Comparing what people typed, however they spaced or capitalised it."""

import unicodedata

_PLAIN = {0x2018: "'", 0x2019: "'", 0x2010: "-", 0x2013: "-", 0x200B: None, 0xFEFF: None}


def tidy(text: str) -> str:
    """`text` without stray spaces, and with accents in one form."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def folded(text: str) -> str:
    """What is left of a value when case and stray spaces, a full stop and forms of one character do not count."""
    return tidy(unicodedata.normalize("NFKC", text).translate(_PLAIN)).casefold().removesuffix(".")


def column_name(written: str) -> str:
    name = folded(written)
    return name.replace(" ", "_") if name in ("probe subject", "reference subject") else name
