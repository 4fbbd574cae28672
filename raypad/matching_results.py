"""What `raypad matching` found: its `results.json` as types.

Rates are shares from 0 to 1, and None where there is nothing to count. Thresholds are on the matcher's own scale.
"""

from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, PrivateAttr

from raypad.results import Gate, LabelReading, Proportion, Resampling, Threshold, _Curves, _Record, _Shown

if TYPE_CHECKING:
    import pandas as pd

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
    """The errors at one threshold.

    The false match and false non-match rates (`fmr`, `fnmr`) are of the comparisons that gave a score. The false
    accept and false reject rates (`far`, `frr`) are of all transactions. Their generalised forms (`gfar`, `gfrr`)
    allow for people who could not enrol, and need `--enrolment`. The impostor attack presentation match rate
    (`iapmr`) is of the attacks that gave a score, which `species_matches` counts by their kind.
    """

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
    iapmr: float | None = None
    attack_matches: Proportion | None = None
    species_matches: dict[str, Proportion] = Field(default_factory=dict)


class MatchSlice(_Record):
    """The rates of the comparisons that share a value, such as a country, or of all of them.

    `genuine` and `impostor` count the comparisons that gave a score, and `fta` (failure to acquire) is the share that
    gave none. `fnmr_at_fmr` is keyed by FMR, `intervals` by FMR, `eer` or `transaction_eer`, and `at` by threshold.
    `attacks` counts the presentation attacks that gave a score. They are in no rate but the IAPMR.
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
    attacks: int = 0


class QualityStep(_Record):
    """The rates of genuine attempts if every sample below `quality` is refused, and so counts as not acquired."""

    quality: float
    fta: float
    fnmr: float | None


class OpenSet(_Record):
    """The false positive and false negative identification rates at one threshold. `fnir` is keyed by rank."""

    fpir: float | None
    fnir: dict[int, float]


class Identification(_Record):
    """Searches of a gallery. One is mated if the gallery holds the probe's own subject, who is its mate.

    `cmc[r - 1]` is the share of mated searches whose mate is within rank r. A tie counts against the mate.
    """

    mated: int
    non_mated: int
    cmc: list[float]
    at: dict[str, OpenSet]


class User(_Record):
    """One person's mean scores and errors. An impostor comparison counts for both of its subjects."""

    subject: str
    genuine_mean: float | None
    impostor_mean: float | None
    false_non_matches: int
    false_matches: int


class Zoo(_Record):
    """The users whose scores stand out, in classes that are named after animals.

    `members` names up to 100 of each class but the ordinary one, the sheep. `worst` are the users with most errors.
    """

    users: int
    counts: dict[str, int]
    members: dict[str, list[str]]
    worst: list[User]


class WholeSystem(_Record):
    """The errors of the card's check (PAD) and the face's check together.

    `unmatched` counts the transactions that are left out because they have no PAD row, and `unmatched_cards` the PAD
    rows that have no transaction. `unscored_cards` are rejected. An infinite `pad_threshold` is None, and has its sign
    in `pad_threshold_infinity`.
    """

    pad_threshold: float | None
    pad_threshold_infinity: Literal["+inf", "-inf"] | None = None
    turned_away: Proportion
    attacks_through: Proportion
    species_through: dict[str, Proportion]
    impostors_through: Proportion
    unmatched: int
    unmatched_cards: int = 0
    unscored_cards: int = 0
    card_labels: list[LabelReading] = Field(default_factory=list)


class MatchingResult(_Shown):
    """One matcher. `threshold` names the one of `thresholds` that quality, the zoo and the whole system use.

    `labels` says which were read as `genuine` and which as `impostor`. It is empty where the subjects decided that.
    """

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
    labels: list[LabelReading] = Field(default_factory=list)
    _curves: _Curves = PrivateAttr(default_factory=_Curves)

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each slice. The first is that of all comparisons."""
        from raypad._matching import notebook

        return notebook.frame_of_slices(self)

    def curve(self) -> "pd.DataFrame":
        """Exact points of the DET curve: enough to plot, each with its threshold."""
        from raypad._matching import notebook

        return notebook.frame_of_curve(self)

    def _blocks(self) -> Any:
        from raypad._matching import notebook

        return notebook.blocks([self])


class MatchingRun(_Shown):
    """One run of the command, with a result for each matcher."""

    format: Literal[1] = 1
    kind: Literal["matching"] = "matching"
    run: str
    status: Literal["ok"] = "ok"
    gates: tuple[Gate, ...] = ()
    results: list[MatchingResult]
    created: str
    versions: dict[str, str]
    config: dict[str, Any]

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each matcher, with its rates on all comparisons."""
        from raypad._matching import notebook

        return notebook.frame_of_matchers(self.results)

    def _blocks(self) -> Any:
        from raypad._matching import notebook

        return notebook.blocks(self.results)
