"""Warnings about a model's scores as a whole: that they tell nothing, run the wrong way, or have saturated."""

from collections.abc import Iterator, Sequence

import numpy as np

from raypad._reduction.merge import Merged
from raypad._reduction.scores import Scores
from raypad._reduction.slices import View
from raypad._runtime.console import counted, some
from raypad.results import Slice

# From this AUC, a species is ranked too well for the direction of the scores to be wrong.
_RANKED_WELL = 0.7
# From this one, turning the scores round would gain next to nothing.
_NEAR_CHANCE = 0.45


def with_warning(overall: Slice, unranked: str | None, scores: Scores) -> Slice:
    """The slice of all images, led by a note if its scores tell nothing or look reversed."""
    warning = unranked or _reversal_warning(overall, scores)
    if warning is None:
        return overall
    return overall.model_copy(update={"notes": [warning, *overall.notes]})


def _reversal_warning(overall: Slice, scores: Scores) -> str | None:
    if overall.pooled is None or overall.pooled.auc >= 0.5:
        return None
    aucs = {species: rates.auc for species, rates in overall.species.items() if rates}
    caught = [species for species, auc in aucs.items() if auc >= _RANKED_WELL]
    missed = [species for species, auc in aucs.items() if auc < 0.5]
    if caught:
        return (
            f"AUC is {overall.pooled.auc:.3f}: the model tells {some(caught, len(caught))} from bona fide, but finds "
            f"{some(missed, len(missed))} less suspect than real cards. Such attacks beat it, unless they are "
            "mislabelled (see --label-map)."
        )
    if overall.pooled.auc >= _NEAR_CHANCE:
        return f"AUC is {overall.pooled.auc:.3f}: on these images, the model is no better than chance."
    if _has_raypads_direction(scores):
        return (
            f"AUC is {overall.pooled.auc:.3f}, which is worse than chance. These attacks beat the model, "
            "unless the labels were read the wrong way round (see --label-map)."
        )
    higher = scores.higher
    opposite = "bona_fide" if higher == "attack" else "attack"
    return (
        f"The scores look reversed: AUC is {overall.pooled.auc:.3f} with higher = {higher}. "
        f"If the labels were read the wrong way round, give --label-map. If higher means {opposite}, declare it. "
        "If neither is so, these attacks beat the model."
    )


def _has_raypads_direction(scores: Scores) -> bool:
    """Whether raypad trained the model, fitted its weights or made its scores from class probabilities."""
    if scores.fusion:
        return scores.fusion.rule == "fit"
    return scores.seen is not None or "probabilities" in scores.provenance


def saturation_notes(merged: Merged, view: View, extremes: Sequence[float], higher: str) -> Iterator[str]:
    """Of probabilities that were rounded to 0 or 1 in both classes. `extremes` are on raypad's scale."""
    sign = 1 if higher == "attack" else -1
    on_own_scale = [sign * score for score in extremes]
    if min(on_own_scale) < 0 or max(on_own_scale) > 1:
        return
    for end in (0.0, 1.0):
        if end not in on_own_scale:
            continue
        cut = 0.0 + sign * end
        before, through = merged.below(np.array([cut, np.nextafter(cut, np.inf)]))
        tied = through - before
        bona_fide = int(tied[list(view.bona_fide)].sum())
        attacks = int(tied[list(view.attacks)].sum())
        if bona_fide and attacks:
            share = 100 * (bona_fide + attacks) / sum(merged.totals(view))
            yield (
                f"{share:.3g}% of the scores tie at {end} across both classes ({bona_fide:,} bona fide, "
                f"{counted(attacks, 'attack')}). No threshold can part them, and an EER among them is interpolated. "
                "Save logits in place of probabilities."
            )
