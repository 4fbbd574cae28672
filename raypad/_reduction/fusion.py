"""`--fuse`: a model whose score of an image is made of other models' scores of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypad._metrics.curve import Floats
from raypad._metrics.hashing import Hashes
from raypad._reduction.image_counts import ImageCounts
from raypad._reduction.request import FusionRule
from raypad._reduction.scores import Scores
from raypad._reduction.side_by_side import SideBySide, lacking_images, member_scores
from raypad._runtime import files
from raypad._runtime.failures import FailureKind
from raypad._runtime.workers import Workers, scatter_each
from raypad.results import Fusion

_RULES: dict[str, Callable[..., Floats]] = {"mean": np.mean, "max": np.max, "min": np.min, "fit": np.sum}
# In a mean, a member whose scores spread this many times as widely as another's drowns it out.
_UNLIKE_SPREAD = 3
# So does, in a max or a min, one that decides this share of the images.
_DOMINANT_SHARE = 0.99
# What is true of a fused model, where it is of its first member.
_SHARED_PROVENANCE = ("dataset", "dataset_fingerprint", "labels", "labels_fingerprint", "join", "per")

_REASONS = pa.array(
    [
        FailureKind.NOT_FINITE.reason("a model that it is made of has failed"),
        FailureKind.MISSING.reason("a model that it is made of has no row"),
    ],
    pa.large_string(),
)


class _Scales(NamedTuple):
    """Of the images that every member scored. The arrays have an entry for each member, and all add up over parts."""

    images: int
    sums: Floats
    squares: Floats
    decided: Floats  # the images whose fused score is this member's alone


@dataclass(frozen=True)
class FusedScores:
    """`fusion` applied to `rows`, which are those of `members`."""

    rule: FusionRule
    fusion: Fusion
    members: Sequence[Scores]
    rows: SideBySide

    def scores(self, workers: Workers) -> Scores:
        calls = [[part, self.fusion, self.rows.described] for part in self.rows.parts]
        outputs = list(scatter_each(workers, 2, _fuse_part, calls))
        by_field = zip(*(workers.get(scales) for _, scales in outputs), strict=True)
        scales = _Scales(*(np.sum(field, axis=0) for field in by_field))
        first = self.members[0]
        return Scores(
            model=self.rule.name,
            dataset=first.dataset,
            higher=self.rule.direction([member.higher for member in self.members]),
            parts=[table for table, _ in outputs],
            columns=[*self.rows.described, "score", "failure"],
            rows=max(member.rows for member in self.members),
            perturbation=first.perturbation,
            provenance=self._provenance(),
            notes=(_explanation(self.fusion), *_scale_warnings(self.rule.name, self.fusion, scales)),
            joined_labels=first.joined_labels,
            seen=_seen_by_any(self.members),
            ingested=first.ingested,
            clips=first.clips and first.clips.model_copy(update={"failed_frames": None}),
            images=_frame_counts(self.members),
            found=first.found,
            fusion=self.fusion,
        )

    def _provenance(self) -> dict[str, str]:
        first = self.members[0].provenance
        provenance = {key: first[key] for key in _SHARED_PROVENANCE if key in first}
        provenance["fuse"] = f"{'+'.join(self.fusion.members)}:{self.fusion.rule}"
        origin = "model" if self.members[0].ingested else "scores"
        fingerprints = [member.provenance.get(f"{origin}_fingerprint") for member in self.members]
        provenance[f"{origin}_fingerprint"] = files.fingerprint(fingerprints, self.fusion.model_dump())
        if origin == "scores":
            provenance["scores"] = ", ".join(dict.fromkeys(member.place for member in self.members))
        return provenance


def _seen_by_any(members: Sequence[Scores]) -> Hashes | None:
    seen = [member.seen for member in members if member.seen is not None]
    return np.unique(np.concatenate(seen)) if seen else None


def _frame_counts(members: Sequence[Scores]) -> ImageCounts | None:
    """Clips no longer say which frames they had, so of those seen in training this has the most of any member."""
    counts = [member.images for member in members if member.images]
    if not counts:
        return None
    return ImageCounts(total=counts[0].total, seen_in_training=max(count.seen_in_training for count in counts))


def fixed_fusion(rule: FusionRule, members: Sequence[Scores]) -> Fusion:
    """A member whose direction is not that of the fused score is negated."""
    higher = rule.direction([member.higher for member in members])
    weights = [1.0 if member.higher == higher else -1.0 for member in members]
    return Fusion(rule=rule.rule, members=list(rule.members), weights=weights)


def _fuse_part(table: pa.Table, fusion: Fusion, described: Sequence[str]) -> tuple[pa.Table, _Scales]:
    terms = member_scores(table)
    has_failed = ~np.isfinite(terms).all(axis=0)
    terms[:, has_failed] = 0
    terms *= np.array(fusion.weights)[:, None]
    fused = _RULES[fusion.rule](terms, axis=0) + fusion.offset
    fused[has_failed] = np.nan

    reason_codes = pc.if_else(has_failed, lacking_images(table).cast(pa.int8()), None).combine_chunks()
    table = table.select(described).append_column("score", pa.array(fused))
    table = table.append_column("failure", pa.DictionaryArray.from_arrays(reason_codes, _REASONS))

    is_chosen = terms == fused
    decided = (is_chosen & (is_chosen.sum(axis=0) == 1)).sum(axis=1)
    squares = np.einsum("ij,ij->i", terms, terms)
    return table, _Scales(int((~has_failed).sum()), terms.sum(axis=1), squares, decided)


def _explanation(fusion: Fusion) -> str:
    weighted = list(zip(fusion.weights, fusion.members, strict=True))
    if fusion.rule == "fit":
        terms = "".join(f" {'-' if weight < 0 else '+'} {abs(weight):g} * {member}" for weight, member in weighted)
        return f"Its score is {fusion.offset:g}{terms}, the log-odds of attack, fitted on the development set."
    terms = ", ".join(member if weight > 0 else f"-{member}" for weight, member in weighted)
    turned = ", where a minus makes higher mean attack" if min(fusion.weights) < 0 else ""
    return f"Its score is {fusion.rule}({terms}){turned}. Nothing is rescaled."


def _scale_warnings(name: str, fusion: Fusion, scales: _Scales) -> list[str]:
    if fusion.rule == "fit" or not scales.images:
        return []
    remedy = f"To fit weights, give --dev and --fuse '{name}={'+'.join(fusion.members)}:fit'."
    if fusion.rule != "mean":
        if scales.decided.max() < _DOMINANT_SHARE * scales.images:
            return []
        return [f"The {fusion.rule} is nearly always the score of {fusion.members[scales.decided.argmax()]}. {remedy}"]

    means = scales.sums / scales.images
    spreads = np.sqrt(np.maximum(scales.squares / scales.images - means**2, 0))
    widest = int(spreads.argmax())
    narrowest = int(spreads.argmin())
    if spreads[widest] <= _UNLIKE_SPREAD * spreads[narrowest]:
        return []
    return [
        f"The scales are unlike, so the mean mostly follows {fusion.members[widest]}: its standard deviation is "
        f"{spreads[widest]:.3g}, and that of {fusion.members[narrowest]} is {spreads[narrowest]:.3g}. {remedy}"
    ]
