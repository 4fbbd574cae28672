"""The failure-to-enrol rate."""

from collections.abc import Mapping

from raypad._datasets import tables
from raypad._datasets.tables.columns import as_text
from raypad._runtime.text import folded
from raypad.errors import InputError

_OUTCOMES = dict.fromkeys(("1", "1.0", "true", "yes"), True) | dict.fromkeys(("0", "0.0", "false", "no"), False)


def failure_to_enrol(location: str, renames: Mapping[str, str]) -> float:
    """Of subjects. One with several rows is enrolled if any of them says so."""
    source = tables.open_source(location, renames)
    source.require("subject", "enrolled")
    table, enrolled = tables.read(source.pieces, ["subject", "enrolled"]), dict[str, bool]()
    for subject, text in zip(*(as_text(column).to_pylist() for column in table.columns), strict=True):
        if subject is None or (outcome := _OUTCOMES.get(folded(text or ""))) is None:
            raise InputError(
                f"{source.location} has the subject {subject!r} with enrolled {text!r}. Give a name, and yes or no."
            )
        enrolled[subject] = enrolled.get(subject, False) or outcome
    if not enrolled:
        raise InputError(f"{source.location} has no rows.")
    return list(enrolled.values()).count(False) / len(enrolled)
