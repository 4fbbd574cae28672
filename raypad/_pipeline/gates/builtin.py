"""The gates that need no rule."""

from collections.abc import Iterable, Mapping

from raypad._runtime.console import counted
from raypad.results import Gate, Result


def failure_gates(results: Iterable[Result], limit: float | None) -> list[Gate]:
    """`--max-failures`: the share of a dataset's images that a model gave no score."""
    if limit is None:
        return []
    gates = []
    for result in results:
        images = result.images
        unit = "clips" if result.clips else "images"
        share = images.failed / images.total
        message = (
            f"{images.failed:,} of {images.total:,} {unit} failed ({share:.2%}); --max-failures allows {limit:.2%}."
        )
        if result.perturbation:
            message = f"With {result.perturbation}, {message}"
        gates.append(_share_gate("max_failures", result, share=share, limit=limit, message=message))
    return gates


def drift_gates(results: Iterable[Result], limit: float) -> list[Gate]:
    """`--max-drift`: the share of sampled images whose verdict differs between fast mode and reference mode."""
    gates = []
    for result in results:
        drift = result.drift
        if drift is None:
            continue
        share = drift.changed / drift.images
        message = (
            f"Fast mode changes the verdict on {drift.changed:,} of {counted(drift.images, 'sampled image')} "
            f"({share:.2%}); --max-drift allows {limit:.2%}."
        )
        if share > limit:
            message += " Run it with --mode reference."
        gates.append(_share_gate("max_drift", result, share=share, limit=limit, message=message))
    return gates


def unusable_gates(*, models: Mapping[str, str], datasets: Mapping[str, str]) -> list[Gate]:
    """A failed gate for each model and dataset that was left out. Both mappings give the reason by name."""
    gates = [_unusable(reason, model=name) for name, reason in models.items()]
    gates += [_unusable(reason, dataset=name) for name, reason in datasets.items()]
    return gates


def _share_gate(name: str, result: Result, *, share: float, limit: float, message: str) -> Gate:
    return Gate(
        name=name,
        model=result.model,
        dataset=result.dataset,
        value=share,
        limit=limit,
        passed=share <= limit,
        message=message,
    )


def _unusable(reason: str, *, model: str = "", dataset: str = "") -> Gate:
    return Gate(name="usable", model=model, dataset=dataset, value=None, limit=0, passed=False, message=reason)
