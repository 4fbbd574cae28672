"""Choosing the threshold of an export, and gathering what has been measured at it."""

from collections.abc import Sequence

from raypad._exporting import measuring
from raypad._exporting.options import ThresholdOptions
from raypad._metrics.keys import DEVELOPMENT_EER, EER, GIVEN, ThresholdKey, ThresholdKind
from raypad._models.export_record import MeasuredRates, ModelThreshold
from raypad._models.folder import Model
from raypad._models.own_threshold import given_threshold, operating_point, own_rates, own_threshold
from raypad._runtime.console import counted
from raypad._store.plan import Dataset
from raypad.errors import InputError
from raypad.results import Result


def threshold_and_rates(
    model: Model,
    argument: str,
    options: ThresholdOptions,
    run_results: Sequence[Result],
    dataset: Dataset | None,
    out: str,
) -> tuple[ModelThreshold | None, list[MeasuredRates]]:
    """`argument` is the model as the user named it. A `dataset` with no labels plays no part."""
    labelled = dataset if dataset and "label" in dataset.columns else None
    results = list(run_results)
    chosen = _choice_before_measuring(model, options, results, can_measure=labelled is not None)
    if labelled:
        value = chosen.value if chosen else None
        result = measuring.result_on(labelled, model, argument, options, value, out)
        results.append(result)
        if chosen is None and (options._rate() or result.overall.pooled):
            chosen = _choice_among([result], [options._rate() or EER])
    if chosen is None:
        return None, []

    own = own_threshold(model)
    rates = list(own_rates(model)) if own and own.value == chosen.value else []
    for result in results:
        if name := _name_of(chosen.value, result):
            rates.append(_rates(result, name, chosen))
    return chosen, rates


def _choice_before_measuring(
    model: Model, options: ThresholdOptions, run_results: Sequence[Result], *, can_measure: bool
) -> ModelThreshold | None:
    """None where it is left to the dataset, if there is one."""
    own = own_threshold(model)
    rate = options._rate()
    if options.threshold is not None:
        if run_results and not can_measure and not _name_of(options.threshold, run_results[0]):
            raise InputError(
                f"The run has no rates at the threshold {options.threshold!r}. Evaluate again with that --threshold, "
                "which scores nothing twice, or give a --dataset with labels."
            )
        return given_threshold(options.threshold)

    if run_results and rate:
        return _choice_among(run_results, [str(ThresholdKey.development(rate)), rate])
    if run_results:
        given = run_results[0].thresholds.get(GIVEN)
        if own and _name_of(own.value, run_results[0]) and (given is None or given.value == own.value):
            return own
        return _choice_among(run_results, [GIVEN, DEVELOPMENT_EER, EER])

    if rate and can_measure:
        return None
    trained = model.training.threshold if model.training else None
    if rate and not (own and trained and trained.name == rate):
        raise InputError(
            f"A threshold for {operating_point(rate)} must be chosen on labelled images. "
            "Give a --dataset with labels, or a --run of this model."
        )
    return own


def _choice_among(results: Sequence[Result], names: Sequence[str]) -> ModelThreshold:
    """The first of these thresholds that the results have."""
    result = results[0]
    name = next((name for name in names if name in result.thresholds), None)
    if name is None and result.overall.pooled is None:
        raise InputError(f"No threshold can be chosen on {result.dataset}. It needs both bona fide images and attacks.")
    if name is None:
        raise InputError(
            f"The run has no threshold for {operating_point(names[-1])}. Evaluate again with the same --bpcer or --ap, "
            "which scores nothing twice."
        )
    threshold = result.thresholds[name]
    if any(other.thresholds.get(name) != threshold for other in results):
        datasets = ", ".join(other.dataset for other in results)
        raise InputError(f"The run has a threshold for each of {datasets}. Name one with --run-dataset.")

    key = ThresholdKey.parse(name)
    images = result.dataset if key.kind is ThresholdKind.FITTED else threshold.source
    purpose = f"{operating_point(key.base)} on {images}"
    if threshold.value is None:
        raise InputError(
            f"The threshold for {purpose} gives every image the same verdict. "
            "Ask for another --bpcer or --ap, or choose on more images."
        )
    if key.kind is ThresholdKind.GIVEN:
        return given_threshold(threshold.value)
    return ModelThreshold(value=threshold.value, source=f"chosen for {purpose}")


def _name_of(value: float, result: Result) -> str | None:
    return next((name for name, threshold in result.thresholds.items() if threshold.value == value), None)


def _rates(result: Result, name: str, chosen: ModelThreshold) -> MeasuredRates:
    errors = result.overall.at[name]
    images = result.dataset
    if result.images.seen_in_training:
        images += f", with {counted(result.images.seen_in_training, 'image')} of its training"
    # A threshold is some image's own score, so an operating point that equals it was made from the same images.
    is_own_point = any(
        threshold.value == chosen.value and ThresholdKey.parse(key).kind is ThresholdKind.FITTED
        for key, threshold in result.thresholds.items()
    )
    return MeasuredRates(
        images=images,
        was_chosen_on=is_own_point,
        apcer=errors.apcer,
        bpcer=errors.bpcer,
        attacks=errors.attacks,
        bona_fide=errors.bona_fide,
        species=errors.species_counts,
    )
