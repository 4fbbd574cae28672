"""What `raypad report --public` keeps of a result. What is taken out here can reach no page, table or figure."""

import re
from collections import Counter
from collections.abc import Mapping

from raypad._metrics.keys import ThresholdKey, ThresholdKind
from raypad._reporting.leaderboard import Entry
from raypad._runtime.failures import FailureKind
from raypad.errors import InputError
from raypad.results import Result, Run, Threshold

_IDENTIFYING_COLUMNS = {"filename", "subject", "quad"}
_PUBLIC_OPTIONS = ("report", "convention", "on_failure")
# The conditions of --where may hold any character, so they end only where a later part of the signature starts.
_WHERE_IN_SIGNATURE = re.compile(r"where:.*?(?=\|(label_map|bootstrap|dataset|scores):)", re.DOTALL)


def made_public(entry: Entry) -> Entry:
    """Aggregates only: no filename, subject, location or score of an image."""
    return Entry(
        result=_public_result(entry.result),
        detail=entry.detail.model_copy(update={"worst": []}),
        run=_public_run(entry.run),
        rows=None,
        perturbed=[_public_result(result) for result in entry.perturbed],
    )


def _public_result(result: Result) -> Result:
    breakdowns = [breakdown for breakdown in result.by if _IDENTIFYING_COLUMNS.isdisjoint(breakdown.split(","))]
    replacements = {
        "images": result.images.model_copy(update={"reasons": _public_reasons(result.images.reasons)}),
        "notes": [],
        "execution": result.execution.model_copy(update={"notes": []}),
        "provenance": {},
        "signature": _public_signature(result.signature),
        "thresholds": {name: _public_threshold(name, threshold) for name, threshold in result.thresholds.items()},
        "by": {breakdown: result.by[breakdown] for breakdown in breakdowns},
        "differentials": {name: value for name, value in result.differentials.items() if name in breakdowns},
    }
    return result.model_copy(update=replacements)


def _public_reasons(reasons: Mapping[str, int]) -> dict[str, int]:
    """A score file's own `failure` column may hold any text, so only raypad's kinds of failure keep their names."""
    public = Counter[str]()
    for reason, count in reasons.items():
        kind = FailureKind.of(reason)
        public[kind.value if kind else "other"] += count
    return dict(public)


def _public_signature(signature: str) -> str:
    if any(re.search(f"[:;]{column}!?=", signature) for column in _IDENTIFYING_COLUMNS):
        return _WHERE_IN_SIGNATURE.sub("where:withheld", signature)
    return signature


def _public_threshold(name: str, threshold: Threshold) -> Threshold:
    """The source of a development threshold names a file."""
    if ThresholdKey.parse(name).kind is ThresholdKind.DEVELOPMENT:
        return threshold.model_copy(update={"source": "a development set"})
    return threshold


def _public_run(run: Run) -> Run:
    if run.crossval and run.crossval.hold_out in _IDENTIFYING_COLUMNS:
        raise InputError(f"Each fold of run {run.run} is named for a {run.crossval.hold_out}. Leave out --public.")
    config = {option: value for option, value in run.config.items() if option in _PUBLIC_OPTIONS}
    return run.model_copy(update={"config": config, "gates": [], "changes": [], "results": []})
