"""Evaluating one matcher: its comparisons, then its transactions, and then everything that needs a threshold."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa

import raypad
from raypad._matching import input_notes
from raypad._matching.attacks import reduce_attacks
from raypad._matching.comparisons import NO_NAMES, changed, without_attacks
from raypad._matching.development import Development
from raypad._matching.grouping import partition_by_person
from raypad._matching.identification import identify
from raypad._matching.labelling import SUBJECT_COLUMNS, Labelling
from raypad._matching.options import MatchOptions
from raypad._matching.quality import quality_trade_off
from raypad._matching.survey import Survey, survey_rows
from raypad._matching.thresholds import MatchThreshold
from raypad._matching.transactions import as_transactions, describe_policy
from raypad._matching.verification import Verification, threshold_keys
from raypad._matching.whole_system import PadDecisions, whole_system
from raypad._matching.zoo import analyse_users
from raypad._metrics.detail import Detail
from raypad._metrics.keys import ThresholdKey, ThresholdKind, main_threshold
from raypad._metrics.thresholds import describe_threshold, threshold_value
from raypad._reduction.reduce import Extras, FixedThreshold, reduce_scores
from raypad._reduction.request import Request
from raypad._reduction.scores import Scores
from raypad._runtime.console import some
from raypad._runtime.options import pairs
from raypad._runtime.workers import Workers
from raypad.errors import InputError
from raypad.matching_results import MatchingResult, QualityStep, WholeSystem, Zoo
from raypad.results import Result, Threshold


@dataclass(frozen=True)
class MatcherEvaluation:
    """A result with what its figures need: `detail` has the comparisons' curves, and `users` the zoo's table."""

    result: MatchingResult
    detail: Detail
    users: pa.Table | None


@dataclass
class _Analyses:
    """Those that use the main threshold alone. Each stays empty if the input lacks what it needs."""

    zoo: Zoo | None = None
    users: pa.Table | None = None
    quality: list[QualityStep] = field(default_factory=list)
    whole_system: WholeSystem | None = None


def evaluate_matcher(
    rows: Scores,
    labelling: Labelling | None,
    options: MatchOptions,
    *,
    request: Request,
    development: Development,
    fte: float | None,
    pad: PadDecisions | None,
    workers: Workers,
) -> MatcherEvaluation:
    """Work out all that the columns of `rows` allow. Plain lists have no `labelling`."""
    # `--where` was applied in reading, so that every part of the evaluation sees the same rows.
    request = replace(request, where={})
    _require_transactions_if_needed(rows, options, pad)
    survey = survey_rows(rows, workers)
    _require_comparisons(rows, survey, options)
    labels = input_notes.label_readings(survey, labelling)
    notes = input_notes.of_input(survey, labelling)
    notes += input_notes.of_label_map(dict(pairs(options.label_map)), labels, pad.readings if pad else [])
    notes += development.notes

    scores = changed(rows, without_attacks, workers) if survey.species else rows
    has_transactions = "transaction" in scores.columns
    has_searches = {"probe", *SUBJECT_COLUMNS} <= set(scores.columns)

    comparisons = reduce_scores(
        scores, request, workers, extras=Extras(figures=True), carried=development.thresholds, excluded=NO_NAMES
    )
    carried = _thresholds_to_carry(comparisons.result, options)
    thresholds = {
        name: MatchThreshold(threshold_value(comparisons.result, key), scores.higher)
        for name, key in threshold_keys(comparisons.result, options).items()
    }

    partitioned = partition_by_person(scores, workers) if has_transactions or has_searches else scores
    transactions = as_transactions(partitioned, options, workers) if has_transactions else scores
    # Where each comparison is a transaction and has a score, a second reduce would only repeat the first.
    transaction_result = comparisons.result
    if has_transactions or comparisons.result.images.failed:
        transaction_result = _reduce_transactions(transactions, carried, request, workers)
    attacks = reduce_attacks(rows, survey.species, carried, request, workers) if survey.species else None
    verification = Verification(comparisons.result, comparisons.detail, transaction_result, attacks, options, fte)
    overall = verification.overall()

    identification = None
    if has_searches:
        identification = identify(partitioned, thresholds, sorted(set(options.rank)), workers)

    threshold_name = main_threshold(thresholds)
    analyses = _Analyses()
    if threshold_name:
        if pad and survey.species:
            # The whole system meets the attacks too.
            transactions = as_transactions(partition_by_person(rows, workers), options, workers)
        analyses = _analyse(scores, transactions, thresholds[threshold_name], pad=pad, workers=workers)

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
        thresholds={name: _as_stored(name, threshold, development) for name, threshold in thresholds.items()},
        threshold=threshold_name,
        overall=overall.model_copy(update={"notes": [*notes, *overall.notes]}),
        by=verification.breakdowns(),
        quality=analyses.quality,
        identification=identification,
        zoo=analyses.zoo,
        whole_system=analyses.whole_system,
        labels=labels,
    )
    result._curves = comparisons.result._curves
    return MatcherEvaluation(result, comparisons.detail, users=analyses.users)


def _require_transactions_if_needed(scores: Scores, options: MatchOptions, pad: PadDecisions | None) -> None:
    are_needed = pad or options.attempts or options.policy != "any"
    if are_needed and "transaction" not in scores.columns:
        raise InputError(
            f"--pad, --attempts and --policy need the column 'transaction', which {scores.provenance['scores']} lacks."
        )


def _require_comparisons(rows: Scores, survey: Survey, options: MatchOptions) -> None:
    if survey.comparisons:
        return
    place = rows.provenance["scores"]
    if options.where:
        place += f", with --where {' '.join(options.where)},"
    if not survey.species:
        raise InputError(f"{place} has no rows.")
    raise InputError(
        f"{place} has only attacks ({some(sorted(survey.species), len(survey.species))}). "
        "Add the genuine and impostor comparisons, with an empty attack type."
    )


def _thresholds_to_carry(comparisons: Result, options: MatchOptions) -> dict[str, FixedThreshold]:
    """Transactions and attacks are judged at the thresholds of the comparisons."""
    keys = threshold_keys(comparisons, options).values()
    return {key: FixedThreshold(threshold_value(comparisons, key), source="") for key in keys}


def _reduce_transactions(
    transactions: Scores, carried: Mapping[str, FixedThreshold], request: Request, workers: Workers
) -> Result:
    """A transaction with no score counts as rejected."""
    return reduce_scores(transactions, request, workers, extras=Extras(), carried=carried, excluded=None).result


def _analyse(
    scores: Scores, transactions: Scores, threshold: MatchThreshold, *, pad: PadDecisions | None, workers: Workers
) -> _Analyses:
    analyses = _Analyses()
    if set(SUBJECT_COLUMNS) <= set(scores.columns):
        zoo_analysis = analyse_users(scores, threshold, workers)
        analyses.zoo = zoo_analysis.zoo
        analyses.users = zoo_analysis.users
    if "quality" in scores.columns:
        analyses.quality = quality_trade_off(scores, threshold, workers)
    if pad:
        analyses.whole_system = whole_system(transactions, pad, threshold, workers)
    return analyses


def _as_stored(name: str, threshold: MatchThreshold, development: Development) -> Threshold:
    if name in development.thresholds:
        return describe_threshold(threshold.value, development.thresholds[name].source)
    is_given = ThresholdKey.parse(name).kind is ThresholdKind.GIVEN
    return describe_threshold(threshold.value, source="given" if is_given else "these comparisons")


def _signature(scores: Scores, options: MatchOptions, policy: str) -> str:
    """One line that says how the rates were made."""
    parts = [f"raypad:{raypad.__version__}", f"higher:{options.higher}", f"policy:{policy}"]
    if options.where:
        parts.append(f"where:{';'.join(options.where)}")
    if options.label_map:
        parts.append(f"label_map:{';'.join(options.label_map)}")
    if options.bootstrap:
        parts.append(f"bootstrap:{options.bootstrap},seed={options.seed}")
    if fingerprint := scores.provenance.get("scores_fingerprint"):
        parts.append(f"scores:{fingerprint[:12]}")
    return "|".join(parts)
