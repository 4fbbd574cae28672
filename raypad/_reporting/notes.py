"""The notes of results, gathered so that each is said once."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from raypad._datasets.labels import BONA_FIDE
from raypad._metrics.ranking import has_scores
from raypad._reporting.formatting import unit_of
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


def on_the_page(leaderboards: Sequence[Leaderboard], *, public: bool) -> list[tuple[str, str]]:
    """Each warning with its models. Doubts about a whole result come before those about single rates."""
    results = []
    of_single_rates = set()
    for leaderboard in leaderboards:
        for entry in leaderboard.entries:
            result = entry.result
            notes = [*result.notes, *_of_counts(result)] if public else result.notes
            results.append(result.model_copy(update={"dataset": leaderboard.title, "notes": notes}))
            # Where the scores tell nothing or are worse than a guess, the first note says so.
            is_useless = result.unranked or (result.overall.pooled and result.overall.pooled.auc < 0.5)
            of_single_rates.update(result.overall.notes[1:] if is_useless else result.overall.notes)
    return sorted(warnings_of(results).items(), key=lambda warning: warning[0] in of_single_rates)


def _of_counts(result: Result) -> Iterator[str]:
    """A public report has lost the notes, which may name images, but must still warn."""
    images = result.images
    if images.seen_in_training:
        yield f"{counted(images.seen_in_training, 'image')} trained or validated the model, so its rates flatter it."
    if images.failed:
        yield f"{counted(images.failed, unit_of(result))} got no score."
    if images.whole_frame:
        yield f"No card was surely found in {counted(images.whole_frame, 'image')}, so the whole frame was scored."
    if images.unknown:
        yield f"Left out, for want of a score or a label: {counted(images.unknown, 'filename')}."


def of_reading(leaderboard: Leaderboard) -> dict[str, str]:
    """How the clips and labels were read. Each sentence has its models."""
    return shared_notes({entry.name: of_clips(entry.result) + of_labels(entry.result) for entry in leaderboard.entries})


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
