"""The rates of the validation images, and the one threshold that a trained model comes with."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from raypad._metrics.keys import EER, RateKey
from raypad._models.training_record import ChosenThreshold, Epoch
from raypad._runtime.console import counted, say
from raypad._runtime.options import RateOptions
from raypad._training.options import ThresholdOptions
from raypad.errors import InputError
from raypad.results import Rates


class ValidationScores(NamedTuple):
    scores: Sequence[float]
    is_attack: Sequence[bool]

    def rates(self, options: ThresholdOptions | None = None) -> Rates | None:
        """With all attacks pooled. None if only one class is left to validate."""
        # The tasks that crop do without the reduce.
        from raypad._reduction.compare import of_table
        from raypad._reduction.request import request_from

        options = options or ThresholdOptions()
        request = request_from(RateOptions(by=(), bootstrap=0, ap=options.ap, bpcer=options.bpcer), models=[])
        table = {"score": self.scores, "label": list(map(int, self.is_attack))}
        return of_table(table, request=request).overall.pooled


def thresholds_of(rates: Rates) -> dict[str, float | None]:
    return {name: point.threshold for name, point in rates.points.items()}


def choose_threshold(
    best: Epoch, validation: ValidationScores | None, options: ThresholdOptions
) -> tuple[Epoch, ChosenThreshold | None]:
    """Also gives the epoch, with the rates and thresholds that the options add."""
    if validation is None and (options.bpcer or options.ap):
        raise InputError(
            "The checkpoint is from an earlier release, which kept no validation scores. Leave out --bpcer and --ap, "
            "or delete it to train afresh."
        )
    rates = validation.rates(options) if validation else None
    if validation is None or rates is None:
        return best, None

    key = _chosen_rate(options)
    point = rates.points[str(key or EER)]
    attacks = sum(validation.is_attack)
    chosen = ChosenThreshold(
        name=str(key or EER),
        value=point.threshold,
        attacks=attacks,
        attacks_accepted=point.attacks_accepted,
        bona_fide=len(validation.is_attack) - attacks,
        bona_fide_rejected=point.bona_fide_rejected,
    )
    if key:
        _warn_of_too_few(key, chosen)
    return best.model_copy(update={"rates": rates.values(), "thresholds": thresholds_of(rates)}), chosen


def _chosen_rate(options: ThresholdOptions) -> RateKey | None:
    if options.bpcer:
        return RateKey.apcer_at(Fraction(str(options.bpcer[0])))
    if options.ap:
        return RateKey.bpcer_at(options.ap[0])
    return None


def _warn_of_too_few(key: RateKey, chosen: ChosenThreshold) -> None:
    if key.ap:
        rate = "an APCER"
        images = counted(chosen.attacks, "attack")
        count = chosen.attacks
    else:
        rate = "a BPCER"
        images = counted(chosen.bona_fide, "bona fide image")
        count = chosen.bona_fide
    if key.limit and count * key.limit < 1:
        say(
            f"Validation has only {images}, too few to measure {rate} of {100 * float(key.limit):g}%. "
            "On new images it is likely to be higher."
        )
