"""What a result says beside its rates: how it was made, what became of every image, and what looks wrong."""

from collections import Counter
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

import raypad
from raypad._datasets.tables.where import listed
from raypad._reduction.crop_counts import crop_notes, crops_by_label
from raypad._reduction.prepare import Tally
from raypad._reduction.request import Request
from raypad._reduction.scores import Scores
from raypad._runtime import files
from raypad._runtime.console import counted, some
from raypad.results import Execution, Images, Resampling

_FAILURES_NAMED = 10
_FINGERPRINT_DIGITS = 12


def signature(higher: str, provenance: Mapping[str, str], request: Request) -> str:
    """One line with all that the rates depend on. Results with one signature can be compared."""
    fields = {
        "raypad": raypad.__version__,
        "convention": request.questions.convention,
        "higher": higher,
        "failures": "exclude" if request.exclude else "reject",
        "sandbox": provenance.get("sandbox"),
        "reencoding": provenance.get("reencoding"),
        "perturbation": provenance.get("perturbation"),
        "join": provenance.get("join"),
        "species": request.species,
        "probabilities": provenance.get("probabilities"),
        "per": provenance.get("per"),
        "fuse": provenance.get("fuse"),
        "where": ";".join(map(str, listed(request.where))),
        "label_map": ";".join(f"{text}={label}" for text, label in request.label_map.items()),
        "bootstrap": f"{request.bootstrap},seed={request.seed}" if request.bootstrap else None,
    }
    for key, value in provenance.items():
        if "_fingerprint" in key:
            fields[key.removesuffix("_fingerprint")] = value[:_FINGERPRINT_DIGITS]
    return "|".join(f"{key}:{value}" for key, value in fields.items() if value)


def why_unranked(tally: Tally) -> str | None:
    """Why the model shows as N/A, if it does."""
    if not tally.extremes:
        return "No image has a finite score."
    if min(tally.extremes) == max(tally.extremes):
        return "All finite scores are equal."
    return None


def image_notes(scores: Scores, tally: Tally, failures: pa.Table | None, request: Request) -> list[str]:
    """Which images failed, had no card found in them, or trained the model. `failures` lists those with filenames."""
    notes = []
    unit = "clip" if scores.clips else "image"
    for kind, count in sorted(tally.reasons.items()):
        notes.append(f"{counted(count, unit)} failed ({kind}){_name_failures(failures, kind, count)}.")
    notes += crop_notes(crops_by_label(tally.images, request.label_map))
    if tally.images.seen_in_training:
        images = counted(tally.images.seen_in_training, "image")
        notes.append(f"{images} of this set trained or validated the model, so its rates flatter it.")
    return notes


def _name_failures(failures: pa.Table | None, kind: str, count: int) -> str:
    if not failures:
        return ""
    filenames = failures["filename"].filter(pc.starts_with(failures["failure"], kind))
    if not len(filenames):
        return ""
    return f": {some(filenames[:_FAILURES_NAMED].to_pylist(), count, _FAILURES_NAMED)}"


def image_counts(scores: Scores, tally: Tally, request: Request) -> Images:
    kept_by_label: Counter[str] = Counter()
    for cell, count in tally.kept.items():
        kept_by_label[cell.label] += count
    fingerprint = ""
    if kept_by_label:
        fingerprint = files.fingerprint(dict(kept_by_label), tally.images_hash % 2**64)
    return Images(
        total=tally.total.total(),
        failed=tally.failed.total(),
        excluded=tally.total.total() - tally.kept.total(),
        whole_frame=tally.images.doubtful.total() + tally.images.not_found.total(),
        crops=crops_by_label(tally.images, request.label_map),
        seen_in_training=tally.images.seen_in_training,
        unknown=scores.unknown,
        repeated=scores.repeated,
        reasons=dict(sorted(tally.reasons.items())),
        fingerprint=fingerprint,
    )


def execution(scores: Scores, tally: Tally) -> Execution:
    """What the scoring stage reported, with what the rows themselves say of it."""
    seconds_per_image = tally.images.seconds / tally.images.total
    decoders = dict(sorted(tally.images.decoders.items()))
    return scores.execution.model_copy(update={"seconds_per_image": seconds_per_image or None, "decoders": decoders})


def resampling(request: Request, tally: Tally, *, grouped: bool) -> Resampling:
    return Resampling(
        replicates=request.bootstrap,
        seed=request.seed,
        over="subjects" if tally.with_subject else "images",
        grouped=grouped,
    )
