"""The failure-to-enrol rate (FTE): the share of people for whom the system could make no reference."""

from raypad._datasets import tables
from raypad._datasets.tables.columns import as_text
from raypad._runtime.text import folded
from raypad.errors import InputError

ENROLMENT_COLUMNS = ("subject", "enrolled")

_YES = ("1", "1.0", "true", "yes")
_NO = ("0", "0.0", "false", "no")


def failure_to_enrol(source: tables.Source) -> float:
    """From a table of `subject` and `enrolled`. A subject with several rows is enrolled if any of them says so."""
    source.require(*ENROLMENT_COLUMNS)
    table = tables.read(source.pieces, ENROLMENT_COLUMNS)
    subjects = as_text(table["subject"]).to_pylist()
    answers = as_text(table["enrolled"]).to_pylist()

    enrolled_subjects = set()
    for subject, written_answer in zip(subjects, answers, strict=True):
        answer = folded(written_answer or "")
        if subject is None or answer not in _YES + _NO:
            raise InputError(
                f"{source.location} has the subject {subject!r} with enrolled {written_answer!r}. "
                "Give a name, and yes or no."
            )
        if answer in _YES:
            enrolled_subjects.add(subject)

    everyone = set(subjects)
    if not everyone:
        raise InputError(f"{source.location} has no rows.")
    return len(everyone - enrolled_subjects) / len(everyone)
