"""What each row of a matcher's table is: a genuine comparison, an impostor's, or a presentation attack."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypad._datasets.label_words import may_mean_bona_fide
from raypad._datasets.labels import BONA_FIDE, UNKNOWN, is_bona_fide, map_entry_for
from raypad._datasets.tables.columns import as_numbers, as_text, encode, is_no_number
from raypad._runtime.text import folded, tidy
from raypad.errors import InputError

GENUINE = "genuine"
IMPOSTOR = "impostor"
SUBJECT_COLUMNS = ("probe_subject", "reference_subject")
NAME_COLUMNS = (*SUBJECT_COLUMNS, "probe", "transaction")
NUMBER_COLUMNS = ("quality", "attempt")
ATTACK_COLUMNS = ("attack_type", "attack type", "probe_attack_type", "probe attack type")  # bob writes the third.

# Columns that labelling adds. A user's column names are in lower case, so these cannot clash with one.
WRITTEN_LABEL = "Label"
SPECIES = "Species"  # null unless the row is an attack

# In a column of labels these mean genuine. In one of attacks they do not.
_AFFIRMATIONS = ("positive", "yes", "true", "1", "+1", "1.0")
_GENUINE_WORDS = (GENUINE, "same", "match", "mated", "target", *_AFFIRMATIONS)
_IMPOSTOR_WORDS = (
    *(IMPOSTOR, "imposter", "different", "mismatch", "nonmatch", "nomatch", "nonmated", "nontarget", "negative"),
    *("no", "false", "0", "0.0", "-1", "-1.0"),
)
_NO_ATTACK_WORDS = ("nan", "licit", "zero-effort", "zero effort")


def pair_meaning(text: str, label_map: Mapping[str, str]) -> str | None:
    """`genuine` or `impostor`, or None for a label that says neither."""
    entry = map_entry_for(text, label_map)
    word = folded(text if entry is None else label_map[entry])
    word = re.sub(r"(?<=[a-z])[ _-]", "", word)
    if word in _GENUINE_WORDS:
        return GENUINE
    return IMPOSTOR if word in _IMPOSTOR_WORDS else None


def reduce_labels(genuine: np.ndarray) -> pa.Array:
    """The column `label` as the reduce takes it."""
    return pa.DictionaryArray.from_arrays(genuine.astype(np.int8), [IMPOSTOR, BONA_FIDE])


def have_same_subject(table: pa.Table) -> np.ndarray:
    return np.asarray(pc.equal(table["probe_subject"], table["reference_subject"]).to_numpy())


@dataclass(frozen=True)
class Labelling:
    """How to tell the rows of one table apart. Without `by_label`, its subjects say which are genuine."""

    location: str
    by_label: bool
    label_map: Mapping[str, str]
    attack_column: str | None

    def apply(self, table: pa.Table) -> pa.Table:
        """Check the rows, and add the reduce's columns `label` and `subject`. An attack's `label` is `impostor`."""
        columns = dict(zip(table.column_names, table.columns, strict=True))
        is_attack = np.zeros(len(table), bool)
        if self.attack_column:
            codes, species = encode(table[self.attack_column], self._species_of)
            columns[SPECIES] = as_text(pa.array(species, pa.string())).take(codes)
            is_attack = columns[SPECIES].is_valid().to_numpy(zero_copy_only=False)
        for name in NAME_COLUMNS:
            if name in columns:
                columns[name] = self._checked_names(columns[name], name, is_attack)
        for name in NUMBER_COLUMNS:
            if name in columns:
                columns[name] = as_numbers(columns[name], f"{name!r} in {self.location}")
        if "label" in columns:
            columns[WRITTEN_LABEL] = columns["label"]

        if self.by_label:
            is_genuine = self._labelled_genuine(columns["label"], is_attack)
        else:
            is_genuine = have_same_subject(pa.table(columns))
        columns["label"] = reduce_labels(is_genuine & ~is_attack)
        if subject_columns := [name for name in SUBJECT_COLUMNS if name in columns]:
            columns["subject"] = columns[subject_columns[0]]  # The bootstrap resamples these.
        return pa.table(columns)

    def _species_of(self, text: str) -> str:
        """Empty for a row that is no attack."""
        species = folded(text)
        if is_no_number(species) or species in _NO_ATTACK_WORDS or is_bona_fide(text):
            return ""
        if pair_meaning(text, {}) and species not in _AFFIRMATIONS:
            return ""  # One column may tell all three apart, as in target, nontarget and spoof.
        if species in ("yes", "true"):
            return "attack"
        if species == UNKNOWN or may_mean_bona_fide(text):
            raise InputError(
                f"{self.location} has the {self.attack_column} {text!r}, which may mean no attack. "
                "Leave the cell empty if so, and otherwise name the kind of attack, such as print."
            )
        return species

    def _checked_names(self, column: pa.ChunkedArray, name: str, is_attack: np.ndarray) -> pa.Array:
        """An attack need not be anyone's, so its names may be empty."""
        names = as_text(column)
        if not names.null_count:
            return names
        if names.filter(~is_attack).null_count:
            raise InputError(f"{self.location} has a row with no {name}. Fill in or remove it.")
        return names.fill_null("")

    def _labelled_genuine(self, labels: pa.ChunkedArray, is_attack: np.ndarray) -> np.ndarray:
        codes, texts = encode(labels, tidy)
        meanings = [pair_meaning(text, self.label_map) for text in texts]
        for code in np.flatnonzero(np.bincount(codes[~is_attack])):
            if meanings[code] is None:
                raise self._unclear_label(texts[code])
        is_genuine: np.ndarray = np.array([meaning == GENUINE for meaning in meanings])[codes]
        return is_genuine

    def _unclear_label(self, text: str) -> InputError:
        label = f"the label {text!r}" if text else "an empty label"
        return InputError(
            f"{self.location} has {label}, which says neither genuine nor impostor. Say which with "
            f"--label-map '{text}=genuine' or --label-map '{text}=impostor'. "
            "If such rows are attacks, name their kind in a column attack_type."
        )
