"""How rates and their names read, the same in the terminal, the report and exported tables."""

from raypad.matching_results import MatchingResult
from raypad.results import Result

HEADLINE = ("eer", "bpcer10", "bpcer20", "bpcer100", "av_rank")


def percent(rate: float | None) -> str:
    """Two decimals, or more where that would show a rate with errors as 0."""
    if rate is None:
        return "-"
    return f"{100 * rate:.2f}" if rate == 0 or abs(rate) >= 5e-5 else f"{100 * rate:.1g}"


def span(interval: tuple[float, float] | None) -> str:
    return f"{percent(interval[0])} to {percent(interval[1])}" if interval else ""


def rate_name(key: str) -> str:
    if key.startswith("apcer_at_bpcer"):
        return f"APCER at BPCER {100 * float(key.removeprefix('apcer_at_bpcer')):g}%"
    return "AV_rank" if key == "av_rank" else key.upper()


def threshold_name(key: str) -> str:
    if key.startswith("dev_"):
        return f"development {rate_name(key.removeprefix('dev_'))}"
    if key.startswith(("pinned_", "gate_")):
        kind, _, rest = key.partition("_")
        return f"{kind} {threshold_name(rest)}"
    return "own decisions" if key == "class" else key if key.startswith("given") else rate_name(key)


def at_threshold(key: str) -> str:
    return "its own operating point" if key == "class" else f"the {threshold_name(key)} threshold"


def rule(result: Result, threshold: str) -> str:
    """A threshold with its inequality, in full, so that applying it gives the same rates."""
    if (value := result.thresholds[threshold].value) is None:
        return "its class column" if threshold == "class" else "no finite threshold"
    return f"score >= {value!r} is {result.higher.replace('_', ' ')}"


def chosen_elsewhere(result: Result) -> list[str]:
    """The thresholds that were not fitted to these images."""
    return [name for name in result.thresholds if name.startswith(("given", "dev_", "class"))]


def resampling(result: Result | MatchingResult) -> str:
    if (how := result.resampling) is None:
        return ""
    over = "subjects" if how.over == "subjects" else "single rows, as there is no subject column"
    return f"95% intervals from {how.replicates:,} bootstrap replicates over {over}{' (grouped)' * how.grouped}."
