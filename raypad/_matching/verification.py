"""One matcher through the reduce, twice: as comparisons, and as transactions. Then all that needs its threshold."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import pyarrow as pa

import raypad
from raypad._matching import grouping, identification, quality, zoo
from raypad._matching.comparisons import Cut
from raypad._matching.options import MatchOptions
from raypad._matching.transactions import transactions
from raypad._matching.whole_system import Cards, whole_system
from raypad._metrics.detail import Detail
from raypad._metrics.thresholds import at_threshold, describe_threshold, threshold_value
from raypad._reduction.reduce import Extras, FixedThreshold, reduce_scores
from raypad._reduction.request import Request
from raypad._reduction.scores import Scores
from raypad._runtime.workers import Workers
from raypad.errors import InputError
from raypad.matching_results import MatchErrors, MatchingResult, MatchSlice
from raypad.results import Slice


@dataclass(frozen=True)
class Matched:
    """`detail` has the comparisons' curves, and `users` the zoo's table."""

    result: MatchingResult
    detail: Detail
    users: pa.Table | None


def verify(
    scores: Scores, options: MatchOptions, request: Request, fte: float | None, cards: Cards | None, workers: Workers
) -> Matched:
    if "transaction" not in scores.columns and (cards or options.attempts or options.policy != "any"):
        raise InputError(
            f"--pad, --attempts and --policy need the column 'transaction', which {scores.provenance['scores']} lacks."
        )
    # FMR and FNMR leave out what was not acquired. FAR and FRR reject it.
    attempts = reduce_scores(scores, request, workers, Extras(figures=True), {}, pa.array([], pa.large_string()))
    renamed = {name: name for name in attempts.result.thresholds if not name.startswith("bpcer")}
    renamed |= {f"bpcer{ap}": f"fmr{rate}" for rate, ap in options._aps().items() if attempts.operating}
    cuts = {new: Cut(threshold_value(attempts.result, old), scores.higher) for old, new in renamed.items()}
    chosen = next((name for name in ("given", "eer") if name in cuts), None)

    gathered = grouping.by_person(scores, workers) if {"transaction", "probe"} & set(scores.columns) else scores
    decided, policy = scores, "one attempt"
    if "transaction" in scores.columns:
        parts = [
            workers.submit(transactions, part, scores.higher, options.attempts, options.policy)
            for part in gathered.parts
        ]
        decided = replace(scores, parts=parts)
        how_many = f"up to {options.attempts}" if options.attempts else "all"
        policy = f"{'any' if options.policy == 'any' else 'the mean'} of {how_many} attempts"
    carried = {old: FixedThreshold(cuts[new].value, "") for old, new in renamed.items()}
    whole = attempts.result
    if decided is not scores or attempts.result.images.failed:
        whole = reduce_scores(decided, request, workers, Extras(), carried, None).result

    def described(ours: Slice, theirs: Slice | None) -> MatchSlice:
        return _slice(ours, theirs, renamed, options, fte)

    cut = cuts[chosen] if chosen else None
    users = zoo.users_of(scores, cut, workers) if cut and "probe_subject" in scores.columns else None
    result = MatchingResult(
        model=scores.model,
        dataset=scores.dataset,
        signature=_signature(scores, options, policy),
        higher=options.higher,
        provenance=dict(scores.provenance),
        resampling=attempts.result.resampling,
        policy=policy,
        fte=fte,
        thresholds={
            name: describe_threshold(each.value, "given" if "given" in name else "these comparisons")
            for name, each in cuts.items()
        },
        threshold=chosen,
        overall=described(attempts.result.overall, whole.overall),
        by={
            name: {value: described(each, whole.by[name].get(value)) for value, each in of.items()}
            for name, of in attempts.result.by.items()
        },
        quality=quality.trade_off(scores, cut, workers) if cut and "quality" in scores.columns else [],
        identification=identification.identify(gathered, cuts, sorted(set(options.rank)), workers)
        if "probe" in scores.columns
        else None,
        zoo=users.zoo if users else None,
        whole_system=whole_system(decided, cards, cut, workers) if cards and cut else None,
    )
    return Matched(result, attempts.detail, users.table if users else None)


def _slice(
    attempts: Slice, whole: Slice | None, renamed: Mapping[str, str], options: MatchOptions, fte: float | None
) -> MatchSlice:
    """`whole` is None where the slice holds later attempts only: a transaction belongs where its first one does."""
    rates, aps, at = attempts.pooled, options._aps(), {}
    for old, new in renamed.items():
        ours, theirs = attempts.at[old], whole.at[old] if whole else at_threshold((0, 0), {})
        far, frr = theirs.apcer, theirs.bpcer
        at[new] = MatchErrors(
            fmr=ours.apcer,
            fnmr=ours.bpcer,
            far=far,
            frr=frr,
            gfar=None if fte is None or far is None else far * (1 - fte) ** (1 + options.impostors_enrol),
            gfrr=None if fte is None or frr is None else fte + (1 - fte) * frr,
            false_matches=ours.attacks,
            false_non_matches=ours.bona_fide,
            false_accepts=theirs.attacks,
            false_rejects=theirs.bona_fide,
        )
    decided = whole.pooled if whole else None
    intervals = {
        name: rates.intervals.get(key)
        for name, key in [("eer", "eer"), *((rate, f"bpcer{ap}") for rate, ap in aps.items())]
        if rates
    }
    intervals["transaction_eer"] = decided.intervals.get("eer") if decided else None
    notes = [] if rates else ["No genuine or no impostor comparisons, so no EER."]
    if rates and (few := [rate for rate, ap in aps.items() if attempts.attacks < ap]):
        notes.append(
            f"With {attempts.attacks:,} impostor comparisons, FMR {' and '.join(few)} allows no false match at all."
        )
    if rates and rates.auc < 0.5:
        notes.append(
            f"The scores look reversed: AUC is {rates.auc:.3f} with higher = {options.higher}. Check --higher."
        )
    return MatchSlice(
        genuine=attempts.bona_fide,
        impostor=attempts.attacks,
        fta=attempts.failed / (attempts.bona_fide + attempts.attacks + attempts.failed),
        eer=rates.eer if rates else None,
        transaction_eer=decided.eer if decided else None,
        fnmr_at_fmr={rate: rates.values()[f"bpcer{ap}"] for rate, ap in aps.items() if rates},
        intervals={name: interval for name, interval in intervals.items() if interval},
        at=at,
        notes=notes,
    )


def _signature(scores: Scores, options: MatchOptions, policy: str) -> str:
    rules = {
        "raypad": raypad.__version__,
        "higher": options.higher,
        "policy": policy,
        "where": ";".join(options.where),
        "bootstrap": options.bootstrap and f"{options.bootstrap},seed={options.seed}",
        "scores": scores.provenance["scores_fingerprint"][:12],
    }
    return "|".join(f"{key}:{value}" for key, value in rules.items() if value)
