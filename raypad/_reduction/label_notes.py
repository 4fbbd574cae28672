"""What a result says of its labels: how they were read, and what in them or in the options looks mistaken."""

from collections import Counter
from collections.abc import Iterator, Mapping

from raypad._datasets.labels import BONA_FIDE, doubtful_labels_warning, is_bare_number, map_entry_for
from raypad._datasets.tables.where import Condition, listed
from raypad._metrics.keys import GROUPS
from raypad._reduction.cell_labels import WrittenLabel, species_label
from raypad._reduction.prepare import Tally
from raypad._reduction.request import Request
from raypad._runtime.console import counted, some
from raypad._runtime.text import folded
from raypad.results import LabelReading, Slice


def label_readings(labels: Mapping[WrittenLabel, int]) -> list[LabelReading]:
    """Bona fide first, and then the attacks by name."""
    counts: Counter[tuple[str, str]] = Counter()
    for written, count in labels.items():
        counts[written.meaning, written.text] += count
    readings = [LabelReading(written=text, label=label, count=count) for (label, text), count in sorted(counts.items())]
    return sorted(readings, key=lambda reading: reading.label != BONA_FIDE)


def unmatched_conditions(tally: Tally, request: Request) -> list[Condition]:
    return [condition for condition in listed(request.where) if not tally.found[condition]]


def label_notes(tally: Tally, request: Request, breakdowns: Mapping[str, Mapping[str, Slice]]) -> Iterator[str]:
    texts = {written.text for written in tally.labels}
    if any(is_bare_number(text, request.label_map) for text in texts):
        yield (
            "The labels are bare numbers, so 0 is taken for bona fide and 1 for attack. "
            "If 1 is a real card, give --label-map 1=bona_fide --label-map 0=attack."
        )
    if warning := doubtful_labels_warning(texts, request.label_map):
        yield warning

    used_entries = {map_entry_for(text, request.label_map) for text in texts}
    for entry, label in request.label_map.items():
        if entry not in used_entries:
            yield f"--label-map '{entry}={label}' matches no label of the images that count, so it has no effect."
    for condition in unmatched_conditions(tally, request):
        yield f"--where '{condition}' names a value that no row has. Check its spelling."

    yield from _of_bona_fide_with_a_species(tally.labels)
    yield from _of_breakdowns_by_species(breakdowns, request)


def _of_bona_fide_with_a_species(labels: Mapping[WrittenLabel, int]) -> Iterator[str]:
    attack_species = {species_label(written, place="") for written in labels} - {BONA_FIDE}
    disputed: Counter[str] = Counter()
    for written, count in labels.items():
        if written.meaning == BONA_FIDE and folded(written.species or "") in attack_species:
            disputed[folded(written.species or "")] += count
    if disputed:
        yield (
            f"The label and --species disagree on {counted(disputed.total(), 'row')}: counted as bona fide, "
            f"though the species is {some(sorted(disputed), len(disputed))}."
        )


def _of_breakdowns_by_species(breakdowns: Mapping[str, Mapping[str, Slice]], request: Request) -> Iterator[str]:
    """A column that has one value for the bona fide images and others for the attacks is most likely their species."""
    for column, slices in breakdowns.items():
        if column in (GROUPS, "country", "label", "subject", "filename", request.species) or "," in column:
            continue
        bona_fide_slices = sum(rates.bona_fide > 0 for rates in slices.values())
        has_attacks = any(rates.attacks for rates in slices.values())
        if bona_fide_slices == 1 and has_attacks and not any(rates.pooled for rates in slices.values()):
            yield (
                f"No slice of --by {column} has both bona fide images and attacks. If it names the kind of attack, "
                f"give --species {column} or --column label={column} instead, to compare each with all bona fide."
            )
