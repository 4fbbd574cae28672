"""The threshold that comes with a model: that of its export, or that of its training."""

from raypad._metrics.keys import EER, RateKey, RateKind
from raypad._metrics.thresholds import proportion
from raypad._models.export_record import MeasuredRates, ModelThreshold, read_export_record
from raypad._models.folder import Model

_VALIDATION_IMAGES = "the validation images of its training"


def own_threshold(model: Model) -> ModelThreshold | None:
    """None too where training chose a point that accepts every image, and where its scores are no longer the same."""
    if model.is_altered:
        return None
    if exported := read_export_record(model.contents):
        return exported.threshold
    if model.training is None:
        return None
    if chosen := model.training.threshold:
        rate = chosen.name
        value = chosen.value
    else:
        rate = EER
        value = model.training.best.thresholds.get(EER)
    if value is None:
        return None
    return ModelThreshold(value=value, source=f"chosen for {operating_point(rate)} on {_VALIDATION_IMAGES}")


def own_rates(model: Model) -> list[MeasuredRates]:
    """What is known of the errors at its `own_threshold`. The first release's training did not count them."""
    if exported := read_export_record(model.contents):
        return exported.rates
    if model.training is None or model.training.threshold is None:
        return []
    chosen = model.training.threshold
    rates = MeasuredRates(
        images=_VALIDATION_IMAGES,
        was_chosen_on=True,
        apcer=chosen.apcer,
        bpcer=chosen.bpcer,
        attacks=proportion(chosen.attacks_accepted, chosen.attacks),
        bona_fide=proportion(chosen.bona_fide_rejected, chosen.bona_fide),
    )
    return [rates]


def operating_point(rate: str) -> str:
    """The name of a rate, such as `bpcer100`, as what its threshold was chosen for."""
    key = RateKey.parse(rate)
    if key is None or key.limit is None:
        return "the EER"
    limited = "APCER" if key.kind is RateKind.BPCER_AT_APCER else "BPCER"
    return f"{limited} of at most {float(key.limit) * 100:.3g}%"


def given_threshold(value: float) -> ModelThreshold:
    return ModelThreshold(value=value, source="given with --threshold")


def threshold_sentence(threshold: ModelThreshold, higher: str) -> str:
    """With every digit, since a threshold is some image's own score."""
    return f"A score >= {threshold.value!r} is {higher.replace('_', ' ')}. This threshold was {threshold.source}."
