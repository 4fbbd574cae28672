"""The steps between labelled scores and the reduce, for all models at once: `--per`, and then `--fuse`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from raypad._reduction import compare
from raypad._reduction.clips import PerClip
from raypad._reduction.fusion import FusedScores, fixed_fusion
from raypad._reduction.fusion_weights import FittedFusion, fit_fusion
from raypad._reduction.reduce import FixedThreshold, row_selection
from raypad._reduction.request import FusionRule, Request
from raypad._reduction.scores import Scores
from raypad._reduction.side_by_side import side_by_side
from raypad._runtime.workers import Workers
from raypad.errors import InputError
from raypad.results import Result


@dataclass(frozen=True)
class Development:
    """What a development set has settled, by model: thresholds, and the weights of those that are fused by `fit`."""

    thresholds: Mapping[str, Mapping[str, FixedThreshold]] = field(default_factory=dict)
    fitted: Mapping[str, FittedFusion] = field(default_factory=dict)


def develop(all_scores: Sequence[Scores], request: Request, workers: Workers) -> Development:
    """From each model's scores on the development set. `request` is that of `compare.for_development`."""
    by_model = {scores.model: _per_clip(scores, request, workers) for scores in all_scores}
    thresholds = {model: compare.carry(scores, request, workers) for model, scores in by_model.items()}
    fitted = {}
    for rule, members in _fusions_among(by_model, request):
        rows = side_by_side(members, request, workers)
        fusion = fixed_fusion(rule, members)
        if rule.rule == "fit":
            first = members[0]
            selection = row_selection(first, request, excluded=None)
            fitted[rule.name] = fit_fusion(rule, rows, selection, workers, dataset=first.dataset, row_count=first.rows)
            fusion = fitted[rule.name].fusion
        fused = FusedScores(rule, fusion, members, rows).scores(workers)
        thresholds[rule.name] = compare.carry(fused, request, workers)
    return Development(thresholds, fitted)


def combine(all_scores: Sequence[Scores], request: Request, development: Development, workers: Workers) -> list[Scores]:
    """What to reduce of one dataset: each model's scores, and then those of each fused model whose members are here."""
    by_model = {scores.model: _per_clip(scores, request, workers) for scores in all_scores}
    fused = [_fuse(rule, members, request, development, workers) for rule, members in _fusions_among(by_model, request)]
    return [*by_model.values(), *fused]


def combine_like(result: Result, scores_of: Callable[[str], Scores], request: Request, workers: Workers) -> Scores:
    """The scores of a result's model on other images. `scores_of` gives those of a model that is not fused."""
    if result.fusion is None:
        return _per_clip(scores_of(result.model), request, workers)
    (rule,) = (rule for rule in request.fusions if rule.name == result.model)
    members = [_per_clip(scores_of(model), request, workers) for model in rule.members]
    return FusedScores(rule, result.fusion, members, side_by_side(members, request, workers)).scores(workers)


def _per_clip(scores: Scores, request: Request, workers: Workers) -> Scores:
    return PerClip(request.per, request).apply(scores, workers) if request.per else scores


def _fusions_among(by_model: Mapping[str, Scores], request: Request) -> list[tuple[FusionRule, list[Scores]]]:
    possible = [rule for rule in request.fusions if all(member in by_model for member in rule.members)]
    return [(rule, [by_model[member] for member in rule.members]) for rule in possible]


def _fuse(
    rule: FusionRule, members: Sequence[Scores], request: Request, development: Development, workers: Workers
) -> Scores:
    if rule.rule == "fit" and rule.name not in development.fitted:
        raise rule.lacks_development()
    rows = side_by_side(members, request, workers)
    if rule.rule != "fit":
        return FusedScores(rule, fixed_fusion(rule, members), members, rows).scores(workers)

    fitted = development.fitted[rule.name]
    fused = FusedScores(rule, fitted.fusion, members, rows).scores(workers)
    share = fitted.share_fitted(rows, row_selection(fused, request, excluded=None), workers)
    # `--dev` may name one of several datasets, which is then evaluated like the others.
    is_development_set = fused.ingested and fused.dataset == fitted.dataset
    if share > 0.5 and not is_development_set:
        raise InputError(
            f"{share:.0%} of {fused.dataset} is in the development set too, so the weights of {rule.name} would be "
            "fitted on the test set. Give --dev other images, or part the two with --where and --dev-where."
        )
    if share:
        warning = f"Its weights were fitted on {100 * share:.3g}% of this set, so its rates flatter it."
        return replace(fused, notes=(*fused.notes, warning))
    return fused
