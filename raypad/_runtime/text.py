"""Comparing what people typed, however they spaced or capitalised it."""

import unicodedata
from functools import lru_cache

# What word processors and spreadsheets put in place of plain characters, or add unseen.
_PLAIN_CHARACTERS = str.maketrans(
    {
        "\N{LEFT SINGLE QUOTATION MARK}": "'",
        "\N{RIGHT SINGLE QUOTATION MARK}": "'",
        "\N{HYPHEN}": "-",
        "\N{EN DASH}": "-",
        "\N{ZERO WIDTH SPACE}": None,
        "\N{ZERO WIDTH NO-BREAK SPACE}": None,  # the byte order mark
    }
)


def tidy(text: str) -> str:
    """`text` without stray spaces, and with accents in one form."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def folded(text: str) -> str:
    """A form for comparing texts, in which case, stray spaces, a final full stop and look-alikes do not count."""
    plain = unicodedata.normalize("NFKC", text).translate(_PLAIN_CHARACTERS)
    return tidy(plain).casefold().removesuffix(".")


@lru_cache(maxsize=4096)  # Thousands of shards have the same few columns.
def column_name(written: str) -> str:
    """The name by which raypad knows a column. Its own names of two words may be written with a space."""
    name = folded(written)
    if name in ("probe subject", "reference subject"):
        return name.replace(" ", "_")
    return name
