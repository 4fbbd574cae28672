"""What `raypad matching` found: its `results.json` as types. Thresholds are on the matcher's own scale."""

from typing import Any, Literal

from raypad.results import Gate, Proportion, Resampling, Threshold, _Record

__all__ = [
    "Identification",
    "MatchErrors",
    "MatchSlice",
    "MatchingResult",
    "MatchingRun",
    "OpenSet",
    "QualityStep",
    "User",
    "WholeSystem",
    "Zoo",
]


class MatchErrors(_Record):
    """At one threshold. FMR and FNMR are of comparisons that gave a score; FAR and FRR of all transactions."""

    fmr: float | None
    fnmr: float | None
    far: float | None
    frr: float | None
    gfar: float | None
    gfrr: float | None
    false_matches: Proportion
    false_non_matches: Proportion
    false_accepts: Proportion
    false_rejects: Proportion


class MatchSlice(_Record):
    """`genuine` and `impostor` count the comparisons that gave a score.

    `fnmr_at_fmr` is keyed by FMR, and `intervals` by that or by `eer` and `transaction_eer`.
    """

    genuine: int
    impostor: int
    fta: float
    eer: float | None
    transaction_eer: float | None
    fnmr_at_fmr: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    at: dict[str, MatchErrors]
    notes: list[str]


class QualityStep(_Record):
    """Genuine attempts when those under `quality` count as not acquired."""

    quality: float
    fta: float
    fnmr: float | None


class OpenSet(_Record):
    """At one threshold. `fnir` is by rank."""

    fpir: float | None
    fnir: dict[int, float]


class Identification(_Record):
    """`cmc[r - 1]` is the share of mated searches whose mate is within rank r. A tie counts against the mate."""

    mated: int
    non_mated: int
    cmc: list[float]
    at: dict[str, OpenSet]


class User(_Record):
    subject: str
    genuine_mean: float | None
    impostor_mean: float | None
    false_non_matches: int
    false_matches: int


class Zoo(_Record):
    """`members` names up to 100 of each class but the sheep. `worst` are the users with most errors."""

    users: int
    counts: dict[str, int]
    members: dict[str, list[str]]
    worst: list[User]


class WholeSystem(_Record):
    """Both checks in a row, over the transactions that have a PAD row. `unmatched` ones have none."""

    pad_threshold: float | None
    pad_threshold_infinity: Literal["+inf", "-inf"] | None = None
    turned_away: Proportion
    attacks_through: Proportion
    species_through: dict[str, Proportion]
    impostors_through: Proportion
    unmatched: int


class MatchingResult(_Record):
    """One matcher. `threshold` names the one of `thresholds` that quality, the zoo and the whole system use."""

    model: str
    dataset: str
    signature: str
    higher: Literal["genuine", "impostor"]
    provenance: dict[str, str]
    resampling: Resampling | None
    policy: str
    fte: float | None
    thresholds: dict[str, Threshold]
    threshold: str | None
    overall: MatchSlice
    by: dict[str, dict[str, MatchSlice]]
    quality: list[QualityStep]
    identification: Identification | None
    zoo: Zoo | None
    whole_system: WholeSystem | None


class MatchingRun(_Record):
    format: Literal[1] = 1
    kind: Literal["matching"] = "matching"
    run: str
    status: Literal["ok"] = "ok"
    gates: tuple[Gate, ...] = ()
    results: list[MatchingResult]
    created: str
    versions: dict[str, str]
    config: dict[str, Any]
