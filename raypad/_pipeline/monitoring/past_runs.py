"""Runs that a tick compares itself with: the previous one, and the pinned one that the user accepted."""

from dataclasses import dataclass

from raypad._metrics.keys import ThresholdKey, ThresholdKind
from raypad._metrics.thresholds import threshold_value
from raypad._pipeline.monitoring.history import rate_defining_options
from raypad._pipeline.plan import Plan
from raypad._reduction.reduce import FixedThreshold
from raypad._store.layout import read_record
from raypad._store.usage import Usage, usage_of
from raypad.errors import InputError
from raypad.results import Result, Run

# The others came from that run's gates, or are no number at all.
_CARRIED_KINDS = (ThresholdKind.FITTED, ThresholdKind.GIVEN, ThresholdKind.DEVELOPMENT)


@dataclass(frozen=True)
class PastRun:
    """A finished run, with the units that it read."""

    run: Run
    usage: Usage

    @property
    def name(self) -> str:
        return self.run.run

    def result(self, model: str, dataset: str) -> Result | None:
        """On the clean images."""
        for result in self.run.results:
            if (result.model, result.dataset, result.perturbation) == (model, dataset, None):
                return result
        return None

    def thresholds(self, model: str, dataset: str) -> dict[str, FixedThreshold]:
        """Those of one result, to apply to other images."""
        result = self.result(model, dataset)
        if result is None:
            return {}
        return {
            name: FixedThreshold(threshold_value(result, name), f"run {self.name}")
            for name in result.thresholds
            if ThresholdKey.parse(name).kind in _CARRIED_KINDS
        }


def load_past_run(store: str, name: str) -> PastRun | None:
    """None unless the store has a finished run of that name that scored images."""
    record = read_record(f"{store}/runs/{name}/results.json")
    usage = usage_of(store, name)
    if record is None or usage is None:
        return None
    return PastRun(Run.model_validate(record), usage)


def load_pinned_run(pinned: str, plan: Plan) -> PastRun:
    """`pinned` is the run's name or its folder. Its rates must compare with those that the plan will give."""
    name = pinned.rstrip("/").rpartition("/")[2]
    past_run = load_past_run(plan.store.uri, name)
    if past_run is None:
        raise InputError(f"--pinned names {pinned!r}, which is no finished run on images. See the store's runs/.")
    now = rate_defining_options(plan.options.model_dump(mode="json"))
    then = rate_defining_options(past_run.run.config)
    differing_flags = [f"--{option.replace('_', '-')}" for option in now | then if now.get(option) != then.get(option)]
    if differing_flags:
        raise InputError(
            f"The pinned run had another {' and '.join(differing_flags)}, so its rates do not compare. Pin a new run."
        )
    return past_run
