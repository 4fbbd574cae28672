"""The notes of results, gathered so that each is said once."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from raypad._datasets.labels import BONA_FIDE
from raypad._metrics.ranking import has_scores
from raypad._reporting.leaderboard import Leaderboard
from raypad._runtime.console import counted
from raypad._runtime.text import folded
from raypad.results import Result

_MOST_LABELS_NAMED = 12


def warnings_of(results: Sequence[Result]) -> dict[str, str]:
    """Each distinct warning, with the models that have it and, if there are several, their datasets."""
    notes_by_dataset: defaultdict[str, dict[str, list[str]]] = defaultdict(dict)
    for result in results:
        notes_by_dataset[result.dataset][result.model] = _notes_of(result)

    datasets_by_note: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for dataset, notes_by_model in notes_by_dataset.items():
        for note, models in shared_notes(notes_by_model).items():
            datasets_by_note[note][models].append(dataset)

    warnings = {}
    for note, datasets_by_models in datasets_by_note.items():
        subjects = []
        for models, datasets in datasets_by_models.items():
            is_everywhere = len(datasets) == len(notes_by_dataset)
            subjects.append(models if is_everywhere else f"{models} on {', '.join(datasets)}")
        warnings[note] = "; ".join(subjects)
    return warnings


def _notes_of(result: Result) -> list[str]:
    """A model that did not start has a note that gives the reason, so the one with the bare fact is left out."""
    of_rates = result.overall.notes if has_scores(result) else []
    return [*of_rates, *result.notes, *result.execution.notes]


def of_clips(result: Result) -> list[str]:
    """One sentence on how `--per` made the scores, or none."""
    clips = result.clips
    if clips is None:
        return []
    return [
        f"Rates count clips: {counted(clips.frames, 'frame')} make {counted(result.images.total, 'clip')} "
        f"by {clips.column!r}, each with the {clips.rule} of its frames' scores."
    ]


def of_labels(result: Result) -> list[str]:
    """One sentence on how the labels were read, or none for a result that does not say."""
    phrases: list[str] = []
    for reading in result.labels[:_MOST_LABELS_NAMED]:
        written = reading.written or "an empty label"
        meaning = "bona fide" if reading.label == BONA_FIDE else "attack"
        if reading.label not in (BONA_FIDE, "attack", folded(reading.written)):
            meaning = f"the attack {reading.label}"
        if phrases:
            phrases.append(f"{written} as {meaning} ({reading.count:,})")
        else:
            phrases.append(f"{written} read as {meaning} ({counted(reading.count, 'clip' if result.clips else 'row')})")
    if unnamed := result.labels[_MOST_LABELS_NAMED:]:
        phrases.append(f"and {len(unnamed):,} more")
    return [f"Labels: {', '.join(phrases)}."] if phrases else []


def notes_beside_ranking(leaderboard: Leaderboard) -> list[tuple[str, str]]:
    """The page's warnings, each with its models. The ranking itself says why a model shows as N/A."""
    notes_by_model = {}
    for entry in leaderboard.entries:
        notes = [note for note in _notes_of(entry.result) if note != entry.result.unranked]
        notes_by_model[entry.name] = [*of_clips(entry.result), *of_labels(entry.result), *notes]
    return sorted(shared_notes(notes_by_model).items())


def shared_notes(notes_by_model: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Each distinct note, with the names of the models that have it."""
    models_by_note = defaultdict(list)
    for model, notes in notes_by_model.items():
        for note in dict.fromkeys(notes):
            models_by_note[note].append(model)

    shared = {}
    for note, models in models_by_note.items():
        is_about_all = len(models) > 1 and len(models) == len(notes_by_model)
        shared[note] = "All models" if is_about_all else ", ".join(models)
    return shared
