"""What a run found: `results.json` as types.

Rates run from 0 to 1, and thresholds are on the scale of the model's own scores. docs/metrics.md defines each rate.
"""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, PrivateAttr

if TYPE_CHECKING:
    import pandas as pd

__all__ = [
    "AtThreshold",
    "Change",
    "Clips",
    "Comparison",
    "CropCounts",
    "CrossValidation",
    "Differential",
    "Drift",
    "Execution",
    "Flips",
    "Fold",
    "Fusion",
    "Gap",
    "Gate",
    "Images",
    "LabelReading",
    "Movement",
    "Point",
    "Proportion",
    "Rates",
    "Resampling",
    "Result",
    "Robustness",
    "Run",
    "Slice",
    "Spread",
    "Threshold",
    "WeakSpot",
]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


@dataclass(frozen=True)
class _Curves:
    """The curves of all images, by species or under None for all attacks. They are neither stored nor compared.

    A result of a stored run has its `Detail` in their place.
    """

    by_species: dict[str | None, Any] = field(default_factory=dict, compare=False)
    stored: Any = field(default=None, compare=False)


class _Shown(_Record):
    """A record that shows itself in a notebook, and as text in IPython."""

    @abstractmethod
    def _blocks(self) -> Any:
        """Its paragraphs, tables and figures."""

    def _repr_html_(self) -> str:
        from raypad._reporting.display import as_html

        return as_html(self._blocks())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        from raypad._reporting.display import as_text

        printer.text(as_text(self._blocks()))


class Point(_Record):
    """An operating point: a threshold with the errors that it really gives.

    `threshold` is None where no finite one reaches the point, and `infinity` then says which infinite one does.
    Where failed images put a rate's limit out of every threshold's reach, the errors exceed it, and the slice says so.
    """

    threshold: float | None
    infinity: Literal["+inf", "-inf"] | None = None
    apcer: float
    bpcer: float
    attacks_accepted: int
    bona_fide_rejected: int


class Rates(_Record):
    """The rates of one view of a slice: all attacks pooled, one species, or the worst species.

    Other rates that were asked for, such as `bpcer50`, are attributes too. `points` and the 95% `intervals` are keyed
    by the rate's name.
    """

    model_config = ConfigDict(extra="allow")

    eer: float
    bpcer10: float
    bpcer20: float
    bpcer100: float
    av_rank: float
    auc: float
    points: dict[str, Point] = {}
    intervals: dict[str, tuple[float, float]] = {}

    def values(self) -> dict[str, float]:
        """Every rate by its name."""
        return self.model_dump(exclude={"points", "intervals"})


class Proportion(_Record):
    """`errors` of `total` images, with a 95% interval.

    It allows for subjects where the result's `resampling` is over them, and otherwise takes images as independent.
    """

    errors: int
    total: int
    interval: tuple[float, float] | None


class AtThreshold(_Record):
    """A slice's errors at one fixed threshold. A rate is None if the slice has no image that it counts.

    `acer` is the mean of `bpcer` and `worst_apcer`, and `hter` that of `bpcer` and the pooled `apcer`. `species` holds
    each species' APCER.
    """

    apcer: float | None
    worst_apcer: float | None
    bpcer: float | None
    acer: float | None
    hter: float | None
    species: dict[str, float]
    attacks: Proportion
    bona_fide: Proportion
    species_counts: dict[str, Proportion]


class Slice(_Record):
    """The images that share a value, such as a country, or all of them.

    `labels` counts the images of each label. `bpnrr` is the share of bona fide images that failed, and `apnrr` that of
    each species. `at` has the keys of `Result.thresholds`.
    """

    bona_fide: int
    attacks: int
    notes: list[str] = []
    pooled: Rates | None = None
    worst_species: Rates | None = None
    species: dict[str, Rates | None] = {}
    labels: dict[str, int] = {}
    failed: int = 0
    bpnrr: float | None = None
    apnrr: dict[str, float] = {}
    at: dict[str, AtThreshold] = {}


class Threshold(_Record):
    """A fixed threshold and where it came from. `score >= value` means the class that `Result.higher` names.

    JSON has no infinite numbers, so an infinite threshold has the `value` None, and its sign in `infinity`.
    Both are None for a model's own decisions, and for an infinite threshold that the first release stored.
    """

    value: float | None
    infinity: Literal["+inf", "-inf"] | None = None
    source: str


class WeakSpot(_Record):
    """Images that one threshold gets wrong more often than others, by more than chance explains.

    They are those of one slice, whose `breakdown` may cross two columns, and is empty for all images. `label` is
    `bona_fide`, a species, or None for all attacks. The others are those of that label outside the slice or, for a
    whole species, the other attacks.
    """

    threshold: str
    breakdown: str
    value: str
    label: str | None
    errors: int
    total: int
    other_errors: int
    other_total: int


class Differential(_Record):
    """How unevenly one threshold treats the slices of a breakdown. Even treatment is FDR 1 and GARBE 0."""

    fdr: float
    garbe: float


class CropCounts(_Record):
    """The images of one label that were to be cropped to their card. The last two kinds were scored as whole frames."""

    total: int
    doubtful: int = 0  # the finder was not sure of its corners
    not_found: int = 0


class Images(_Record):
    """What became of every image. With `--per`, all but `whole_frame`, `crops` and `seen_in_training` count clips."""

    total: int  # before any exclusion
    failed: int
    excluded: int = 0
    whole_frame: int = 0  # scored without cropping, because no card was found in them, or only doubtfully
    crops: dict[str, CropCounts] = {}  # by label, for a model that aligns
    seen_in_training: int = 0
    unknown: int = 0  # filenames that only one of the joined tables has, which are not evaluated
    repeated: int = 0  # filenames with several rows
    reasons: dict[str, int] = {}  # the failed images, by kind of failure
    fingerprint: str = ""  # equal for results that are about the same images


class LabelReading(_Record):
    """How `count` images were read whose label is `written` so: as `bona_fide`, or as the attack that `label` names."""

    written: str
    label: str
    count: int


class Clips(_Record):
    """How `--per` made one score of the `frames` that share a value of `column`. The result then counts clips.

    A fused model has no `failed_frames`, since it is made of its members' scores of whole clips.
    """

    column: str
    rule: str
    frames: int
    failed_frames: int | None


class Fusion(_Record):
    """How `--fuse` made a model. The score of each of `members` is multiplied by its entry in `weights`.

    The rules `mean`, `max` and `min` take that of the products, and have weights of 1 or -1. The rule `fit` takes their
    sum plus `offset`, and was fitted on `fitted_on` images or clips of the development set.
    """

    rule: str
    members: list[str]
    weights: list[float]
    offset: float = 0
    fitted_on: int = 0


class Execution(_Record):
    """How the scores were made, and how fast. This is the only part of a result that resuming a run may change.

    `seconds` is the wall time of the scoring stage, start-up included, and the steady rate leaves start-up out.
    `time_shares` divides the workers' time into reading, decoding, finding the card and running the model.
    `decoders` says how many of the images each decoder took, whether their scores are new or reused. It leaves out
    images that were not decoded by raypad, and those that the first release scored.
    """

    scored: int = 0
    reused: int = 0
    seconds: float = 0
    images_per_second: float | None = None
    steady_images_per_second: float | None = None
    seconds_per_image: float | None = None
    time_shares: dict[str, float] = {}
    decoders: dict[str, int] = {}
    notes: list[str] = []


class Drift(_Record):
    """Fast mode against reference mode on a sample of `images`, in the model's own scores.

    `changed` is the most verdicts that differ at any one of the result's thresholds.
    """

    images: int
    changed: int
    mean_difference: float
    largest_difference: float


class Resampling(_Record):
    """How the bootstrap intervals were made. `grouped` is the method for large inputs."""

    replicates: int
    seed: int
    over: Literal["subjects", "images"]
    grouped: bool


class Gap(_Record):
    """A pooled rate on perturbed images minus that on the clean ones. The interval is of the same resamples."""

    difference: float
    interval: tuple[float, float] | None = None
    significant: bool = False


class Flips(_Record):
    """How many of the `images` got the other verdict once perturbed, at one of the result's thresholds."""

    threshold: str
    images: int
    flipped: int
    attacks_now_accepted: int
    bona_fide_now_rejected: int


class Robustness(_Record):
    """Perturbed images against the clean ones. `gaps` is keyed by rate. Without a threshold there are no `flips`."""

    gaps: dict[str, Gap]
    flips: Flips | None


class Result(_Shown):
    """One model on one dataset.

    `unranked` is the reason when it shows as N/A. `signature` names everything that the rates depend on. `by` is keyed
    by breakdown and then by value, and `differentials` by breakdown and then by threshold. `weak_spots` begins with
    the weakest, and is None where none were looked for.
    """

    model: str
    dataset: str
    perturbation: str | None = None  # as it was given, or None for the clean images
    rank: int | None = None
    baseline: bool = False
    unranked: str | None = None
    signature: str
    higher: Literal["attack", "bona_fide"]
    notes: list[str] = []
    provenance: dict[str, str] = {}
    images: Images
    labels: list[LabelReading] = []
    clips: Clips | None = None
    fusion: Fusion | None = None
    execution: Execution = Execution()
    drift: Drift | None = None
    robustness: Robustness | None = None
    resampling: Resampling | None = None
    thresholds: dict[str, Threshold] = {}
    overall: Slice
    by: dict[str, dict[str, Slice]] = {}
    differentials: dict[str, dict[str, Differential]] = {}
    weak_spots: list[WeakSpot] | None = None
    _curves: _Curves = PrivateAttr(default_factory=_Curves)

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each view of each slice. The first is that of all images, with all attacks pooled."""
        from raypad._reporting import frames

        return frames.of_result(self)

    def curve(self, species: str | None = None) -> "pd.DataFrame":
        """Exact points of the DET curve of all attacks, or of one species: enough to plot, each with its threshold."""
        from raypad._reporting import frames

        return frames.of_curve(self, species)

    def _blocks(self) -> Any:
        from raypad._reporting import notebook

        return notebook.of_result(self)


class Comparison(_Record):
    """A pooled rate of `model` minus that of `other`, on the same resamples."""

    dataset: str
    model: str
    other: str
    rate: str
    difference: float
    interval: tuple[float, float]
    significant: bool


class Gate(_Record):
    """A limit that the run was held to."""

    name: str
    model: str
    dataset: str
    value: float | None
    limit: float
    passed: bool
    message: str


class Movement(_Record):
    """A rate in the run before and in this one.

    `slice` is COLUMN=VALUE, or empty for all images. `view` is `pooled`, `worst_species` or a species.
    """

    slice: str
    view: str
    rate: str
    before: float | None
    after: float | None


class Change(_Record):
    """One result against the run before.

    `new_images` holds the errors on the added and replaced shards, at each of that earlier run's thresholds.
    """

    model: str
    dataset: str
    previous_run: str
    model_changed: bool
    shards_added: list[str]
    shards_replaced: list[str]
    shards_removed: list[str]
    new_species: list[str]
    new_countries: list[str]
    movements: list[Movement]
    new_images: dict[str, AtThreshold]


class Fold(_Record):
    """One value held out, which is the `dataset` of its result. `model` is the folder of what was trained without it.

    `rates` has the result's pooled rates, and those at each threshold from the validation images, as `dev_eer/apcer`.
    """

    held_out: str
    model: str
    training_images: int
    validation_images: int
    test_images: int
    rates: dict[str, float]


class Spread(_Record):
    """One rate over the `folds` that have it, which all count alike. A single fold has no `standard_deviation`."""

    folds: int
    mean: float
    standard_deviation: float | None
    lowest: float
    highest: float


class CrossValidation(_Record):
    """The folds of `raypad crossval`. `summary` has the keys of `Fold.rates`."""

    hold_out: str
    folds: list[Fold]
    summary: dict[str, Spread]


class Run(_Shown):
    """Everything one command found."""

    format: Literal[1] = 1
    kind: Literal["pad"] = "pad"
    run: str
    status: Literal["ok", "gate_failed"]
    gates: list[Gate]
    results: list[Result]
    comparisons: list[Comparison] = []
    changes: list[Change] = []
    crossval: CrossValidation | None = None
    created: str
    versions: dict[str, str] = {}
    config: dict[str, Any] = {}

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each result, with its rank and its rates on all images."""
        from raypad._reporting import frames

        return frames.of_run(self)

    def _blocks(self) -> Any:
        from raypad._reporting import notebook

        return notebook.of_run(self)
