"""From what a row's label and species columns hold to the label of its cell."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raypad._datasets.label_words import may_mean_bona_fide
from raypad._datasets.labels import (
    BONA_FIDE,
    UNKNOWN,
    ingested_label_of,
    labels_agree,
    plain_label,
    refuse_doubtful_labels,
)
from raypad._datasets.tables.columns import encode
from raypad._runtime.text import folded
from raypad.errors import InputError

_NO_SPECIES = (UNKNOWN, "-", "n/a", "na", "nan", "null")


class WrittenLabel(NamedTuple):
    """A label as the table has it, what it means, and what the `--species` column has beside it."""

    text: str
    meaning: str
    species: str | None


def read_labels(texts: Collection[str], label_map: Mapping[str, str], place: str, *, ingested: bool) -> dict[str, str]:
    """The meaning of each text. An empty one means nothing, unless it is mapped."""
    try:
        meanings = {text: ingested_label_of(text, label_map) for text in texts if text}
        if not ingested:
            refuse_doubtful_labels(texts, label_map)
    except InputError as error:
        raise InputError(f"In {place}: {error}") from None
    return meanings | {"": plain_label("", label_map)}


def species_label(written: WrittenLabel, place: str) -> str:
    """The label says whether an image is an attack, and the species column, where it is filled, which."""
    if written.species is None or written.meaning in (BONA_FIDE, ""):
        return written.meaning
    species = folded(written.species)
    if species == "none" or may_mean_bona_fide(written.species):
        raise InputError(
            f"In {place}, rows labelled {written.text!r} are read as attacks, but their species is "
            f"{written.species!r}. Correct them or, if they are real, give --label-map '{written.text}=bona_fide'."
        )
    return written.meaning if species in _NO_SPECIES else species


def disagreeing(own: pa.ChunkedArray, given: pa.ChunkedArray, label_map: Mapping[str, str]) -> NDArray[np.bool_]:
    """Whether each row has a label of its `own`, and is `given` one that means something else."""
    if own.null_count == len(own) or own.equals(given):
        return np.zeros(len(own), bool)
    own_codes, own_labels = encode(own, partial(plain_label, label_map=label_map))
    given_codes, given_labels = encode(given, partial(plain_label, label_map=label_map))
    pairs = own_codes.astype(np.int64) * len(given_labels) + given_codes
    disputed_pairs = []
    for pair in pc.unique(pairs).to_pylist():
        own_code, given_code = divmod(pair, len(given_labels))
        own_label = own_labels[own_code]
        if own_label and not labels_agree(own_label, given_labels[given_code]):
            disputed_pairs.append(pair)
    return np.isin(pairs, disputed_pairs) & np.asarray(own.is_valid(), np.bool_)
