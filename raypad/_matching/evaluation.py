"""Evaluating one matcher: its comparisons, then its transactions, and then everything that needs a threshold."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

import raypad
from raypad._matching.grouping import partition_by_probe_subject
from raypad._matching.identification import identify
from raypad._matching.options import MatchOptions
from raypad._matching.quality import quality_trade_off
from raypad._matching.thresholds import MatchThreshold
from raypad._matching.transactions import as_transactions, describe_policy
from raypad._matching.verification import Verification, threshold_keys
from raypad._matching.whole_system import PadDecisions, whole_system
from raypad._matching.zoo import analyse_users
from raypad._metrics.detail import Detail
from raypad._metrics.keys import EER, GIVEN, ThresholdKey, ThresholdKind
from raypad._metrics.thresholds import describe_threshold, threshold_value
from raypad._reduction.reduce import Extras, FixedThreshold, reduce_scores
from raypad._reduction.request import Request
from raypad._reduction.scores import Scores
from raypad._runtime.workers import Workers
from raypad.errors import InputError
from raypad.matching_results import MatchingResult
from raypad.results import Threshold


@dataclass(frozen=True)
class MatcherEvaluation:
    """A result with what its figures need: `detail` has the comparisons' curves, and `users` the zoo's table."""

    result: MatchingResult
    detail: Detail
    users: pa.Table | None


def evaluate_matcher(
    scores: Scores,
    options: MatchOptions,
    *,
    request: Request,
    fte: float | None,
    pad: PadDecisions | None,
    workers: Workers,
) -> MatcherEvaluation:
    """Work out all that the columns of `scores` allow."""
    has_transactions = "transaction" in scores.columns
    has_searches = "probe" in scores.columns
    if not has_transactions and (pad or options.attempts or options.policy != "any"):
        raise InputError(
            f"--pad, --attempts and --policy need the column 'transaction', which {scores.provenance['scores']} lacks."
        )

    # An empty list of exclusions leaves out the comparisons that have no score, and no others.
    no_names = pa.array([], pa.large_string())
    comparisons = reduce_scores(scores, request, workers, Extras(figures=True), carried={}, excluded=no_names)
    keys = threshold_keys(comparisons.result, options)
    thresholds = {
        name: MatchThreshold(threshold_value(comparisons.result, key), scores.higher) for name, key in keys.items()
    }

    partitioned = partition_by_probe_subject(scores, workers) if has_transactions or has_searches else scores
    transactions = as_transactions(partitioned, options, workers) if has_transactions else scores
    # Where each comparison is a transaction and has a score, a second reduce would only repeat the first.
    transaction_result = comparisons.result
    if has_transactions or comparisons.result.images.failed:
        carried = {key: FixedThreshold(thresholds[name].value, source="") for name, key in keys.items()}
        transaction_result = reduce_scores(transactions, request, workers, Extras(), carried, excluded=None).result
    verification = Verification(comparisons.result, transaction_result, options, fte)

    identification = None
    if has_searches:
        identification = identify(partitioned, thresholds, sorted(set(options.rank)), workers)

    zoo_analysis = None
    quality_steps = []
    both_checks = None
    main_threshold = _main_threshold_name(thresholds)
    if main_threshold:
        threshold = thresholds[main_threshold]
        if "probe_subject" in scores.columns:
            zoo_analysis = analyse_users(scores, threshold, workers)
        if "quality" in scores.columns:
            quality_steps = quality_trade_off(scores, threshold, workers)
        if pad:
            both_checks = whole_system(transactions, pad, threshold, workers)

    policy = describe_policy(options) if has_transactions else "one attempt"
    result = MatchingResult(
        model=scores.model,
        dataset=scores.dataset,
        signature=_signature(scores, options, policy),
        higher=options.higher,
        provenance=dict(scores.provenance),
        resampling=comparisons.result.resampling,
        policy=policy,
        fte=fte,
        thresholds={name: _as_stored(name, threshold) for name, threshold in thresholds.items()},
        threshold=main_threshold,
        overall=verification.overall(),
        by=verification.breakdowns(),
        quality=quality_steps,
        identification=identification,
        zoo=zoo_analysis.zoo if zoo_analysis else None,
        whole_system=both_checks,
    )
    return MatcherEvaluation(result, comparisons.detail, users=zoo_analysis.users if zoo_analysis else None)


def _main_threshold_name(thresholds: Mapping[str, MatchThreshold]) -> str | None:
    """The one that quality, the zoo and the whole system use: the user's first, or else that of the EER."""
    for name in (GIVEN, EER):
        if name in thresholds:
            return name
    return None


def _as_stored(name: str, threshold: MatchThreshold) -> Threshold:
    is_given = ThresholdKey.parse(name).kind is ThresholdKind.GIVEN
    return describe_threshold(threshold.value, source="given" if is_given else "these comparisons")


def _signature(scores: Scores, options: MatchOptions, policy: str) -> str:
    """One line that says how the rates were made."""
    parts = [f"raypad:{raypad.__version__}", f"higher:{options.higher}", f"policy:{policy}"]
    if options.where:
        parts.append(f"where:{';'.join(options.where)}")
    if options.bootstrap:
        parts.append(f"bootstrap:{options.bootstrap},seed={options.seed}")
    parts.append(f"scores:{scores.provenance['scores_fingerprint'][:12]}")
    return "|".join(parts)
