"""What a matching result says of its input: how the labels were read, and what looks mistaken."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from raypad._datasets.labels import map_entry_for
from raypad._datasets.tables.columns import is_number, repeated_values
from raypad._matching.labelling import GENUINE, IMPOSTOR, Labelling, pair_meaning
from raypad._matching.survey import SATURATED_SCORES, Survey
from raypad._runtime.console import counted, some
from raypad.errors import InputError
from raypad.results import LabelReading

_LOOK_ALIKES_NAMED = 3


def label_readings(survey: Survey, labelling: Labelling | None) -> list[LabelReading]:
    """Genuine first. There are none unless the labels said which comparisons are genuine."""
    if not (labelling and labelling.by_label):
        return []
    counts: Counter[tuple[str, str]] = Counter()
    for label, count in survey.labels.items():
        counts[pair_meaning(label.text, labelling.label_map) or "", label.text] += count
    return [LabelReading(written=text, label=label, count=count) for (label, text), count in sorted(counts.items())]


def of_input(survey: Survey, labelling: Labelling | None) -> list[str]:
    notes = list(_of_labels(survey, labelling)) if labelling else []
    return [*notes, *_of_look_alike_subjects(survey.subjects), *_of_saturation(survey)]


def _of_labels(survey: Survey, labelling: Labelling) -> Iterator[str]:
    texts = sorted({label.text for label in survey.labels})
    disagreements = survey.disagreements(labelling.label_map)
    if disagreements:
        causes = []
        if disagreements[GENUINE]:
            causes.append(f"{disagreements[GENUINE]:,} labelled genuine with two different subjects")
        if disagreements[IMPOSTOR]:
            causes.append(f"{disagreements[IMPOSTOR]:,} labelled impostor with the same subject twice")
        outcome = "The labels were followed."
        if not labelling.by_label:
            outcome = "The subjects were followed. To follow the labels, give --column label=label."
        rows = counted(disagreements.total(), "row")
        yield f"Labels and subjects disagree on {rows}: {', and '.join(causes)}. {outcome}"

    unclear = [text for text in texts if text and pair_meaning(text, labelling.label_map) is None]
    if unclear:
        yield (
            f"The column label holds {some(unclear, len(unclear))}, which is neither genuine nor impostor, so the "
            "subjects were followed. If it marks attacks, give --column attack_type=label."
        )

    has_numbers = any(is_number(text) and map_entry_for(text, labelling.label_map) is None for text in texts)
    is_confirmed = not disagreements and all(label.has_same_subject is not None for label in survey.labels)
    if labelling.by_label and has_numbers and not is_confirmed:
        yield (
            "The labels are bare numbers, so 1 is taken for genuine. "
            "If 1 is an impostor, give --label-map 1=impostor --label-map 0=genuine."
        )


def of_label_map(
    label_map: Mapping[str, str], readings: Collection[LabelReading], pad_labels: Collection[LabelReading]
) -> Iterator[str]:
    """Names entries without effect. One that would apply to both tables is refused: a label means one thing."""
    of_comparisons = {map_entry_for(reading.written, label_map) for reading in readings}
    of_cards = {map_entry_for(reading.written, label_map) for reading in pad_labels}
    for entry, label in label_map.items():
        if entry in of_comparisons and entry in of_cards:
            raise InputError(
                f"--label-map '{entry}={label}' matches labels both of the comparisons and of --pad. "
                "Write those of one table in words, such as genuine and impostor."
            )
        if entry not in of_comparisons | of_cards:
            yield f"--label-map '{entry}={label}' matches no label that was read, so it has no effect."


def _of_saturation(survey: Survey) -> Iterator[str]:
    if survey.outside_0_to_1:
        return
    for score in SATURATED_SCORES:
        genuine = survey.saturated[score, GENUINE]
        impostor = survey.saturated[score, IMPOSTOR]
        if genuine and impostor:
            yield (
                f"{genuine:,} genuine and {counted(impostor, 'impostor comparison')} tie at the score {score}, and no "
                "threshold can part them. Save the scores before they are rounded or clipped."
            )


def _of_look_alike_subjects(subjects: pa.Array) -> Iterator[str]:
    """A spreadsheet drops the zero of 08, and pandas writes 8.0 for 8 in a column with gaps."""
    plain = pc.utf8_lower(pc.utf8_normalize(subjects, "NFKC"))
    plain = pc.replace_substring_regex(plain, r"^0*(\d+)(?:[.,]0+)?$", r"\1")
    clashes = repeated_values(plain).sort()
    if not len(clashes):
        return
    examples = []
    for clash in clashes[:_LOOK_ALIKES_NAMED]:
        first, second, *_ = sorted(subjects.filter(pc.equal(plain, clash)).to_pylist())
        examples.append(f"{first!r} and {second!r}")
    if len(clashes) > len(examples):
        examples.append(f"{len(clashes) - len(examples):,} more")
    yield (
        f"Names that look like one subject are counted as two: {'; '.join(examples)}. "
        "If they are one person, write them alike, or the rates are wrong."
    )
