"""What a result says beside its rates: how it was made, what became of every image, and what looks wrong."""

from collections import defaultdict
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

import raypad
from raypad._reduction.prepare import Tally
from raypad._reduction.request import Request
from raypad._reduction.scores import Scores
from raypad._runtime import files
from raypad._runtime.console import counted, some
from raypad.results import Images, Resampling, Slice


def signature(higher: str, provenance: Mapping[str, str], request: Request) -> str:
    where = ";".join(f"{column}={value}" for column, values in request.where.items() for value in values)
    rules = {
        "raypad": raypad.__version__,
        "convention": request.questions.convention,
        "higher": higher,
        "failures": "exclude" if request.exclude else "reject",
        "sandbox": provenance.get("sandbox"),
        "where": where,
        "label_map": ";".join(f"{text}={label}" for text, label in request.label_map.items()),
        "bootstrap": request.bootstrap and f"{request.bootstrap},seed={request.seed}",
        **{key.removesuffix("_fingerprint"): value[:12] for key, value in provenance.items() if "_fingerprint" in key},
    }
    return "|".join(f"{key}:{value}" for key, value in rules.items() if value)


def why_unranked(tally: Tally) -> str | None:
    if not tally.extremes:
        return "No image has a finite score."
    return "All finite scores are equal." if min(tally.extremes) == max(tally.extremes) else None


def with_warning(overall: Slice, constant: str | None, higher: str) -> Slice:
    warning = constant
    if not constant and overall.pooled and overall.pooled.auc < 0.5:
        other = "bona_fide" if higher == "attack" else "attack"
        warning = (
            f"The scores look reversed: AUC is {overall.pooled.auc:.3f} with higher = {higher}. "
            f"If higher means {other}, declare it."
        )
    return overall.model_copy(update={"notes": [warning, *overall.notes]}) if warning else overall


def notes(tally: Tally, failures: pa.Table | None) -> list[str]:
    said = []
    for reason, count in sorted(tally.reasons.items()):
        rows = failures.filter(pc.starts_with(failures["failure"], reason)) if failures else None
        names = f": {some(rows['filename'][:10].to_pylist(), count, 10)}" if rows else ""
        said.append(f"{counted(count, 'image')} failed ({reason}){names}.")
    if tally.whole_frames:
        said.append(f"No card was found in {counted(tally.whole_frames, 'image')}, so the whole frame was scored.")
    if tally.seen:
        said.append(
            f"{counted(tally.seen, 'image')} of this set trained or validated the model, so its rates flatter it."
        )
    return said


def images(scores: Scores, tally: Tally) -> Images:
    labels: defaultdict[str, int] = defaultdict(int)
    for cell, count in tally.kept.items():
        labels[cell.label] += count
    return Images(
        total=tally.total.total(),
        failed=tally.failed.total(),
        excluded=tally.total.total() - tally.kept.total(),
        whole_frame=tally.whole_frames,
        seen_in_training=tally.seen,
        unknown=scores.unknown,
        repeated=scores.repeated,
        reasons=dict(sorted(tally.reasons.items())),
        fingerprint=files.fingerprint(labels, tally.images_hash % 2**64) if labels else "",
    )


def resampling(request: Request, tally: Tally, grouped: bool) -> Resampling:
    return Resampling(
        replicates=request.bootstrap,
        seed=request.seed,
        over="subjects" if tally.with_subject else "images",
        grouped=grouped,
    )
