"""What figures and later comparisons need beyond the rates. It is stored as a run's `details.json`."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict


class _DetailRecord(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Trace(_DetailRecord):
    """Enough points of a curve to plot it, as counts of errors."""

    attacks_accepted: list[int]
    bona_fide_rejected: list[int]


class SliceDetail(_DetailRecord):
    """A slice's curves, and what a paired comparison with another model needs.

    `av_rank` holds the pooled AV_rank of each bootstrap replicate. `subjects` counts those of the smaller class.
    `extrapolated` names each BPCER_AP for which the attacks are too few, so that its interval may be too narrow.
    `accepted` counts the images of each label that each threshold of `Detail.ladder` accepts. See `packed_counts`.
    """

    pooled: Trace | None = None
    species: dict[str, Trace] = {}
    av_rank: list[float | None] = []
    subjects: int = 0
    extrapolated: list[str] = []
    accepted: dict[str, list[int]] = {}


class Histogram(_DetailRecord):
    """How many finite scores of each label lie between each two `edges`, which are on the user's scale."""

    edges: list[float]
    counts: dict[str, list[int]]


class Example(_DetailRecord):
    """An image at either end of a group's scores.

    The group is the images of its `label` in one slice or, if `pooled`, all the attacks there.
    """

    filename: str
    label: str
    score: float
    breakdown: str = ""
    value: str = ""
    pooled: bool = False


class ModelInput(_DetailRecord):
    """How a photo became what the model saw.

    `keys` are those of its `model.yaml` that say so. `files` has a digest of each file in its folder that they need.
    """

    keys: dict[str, Any]
    is_network: bool
    uses_quads: bool
    files: dict[str, str]


class Past(_DetailRecord):
    """The overall pooled rates of one `rescore` run."""

    run: str
    created: str
    images: int
    rates: dict[str, float]


class Detail(_DetailRecord):
    """What goes with one result. `by` has the keys of `Result.by`.

    `worst` has each group's images that scored most like the other class, and then the one that scored least so.
    No other field names an image, so erasure looks only there.

    `ladder` has thresholds along the whole curve, from the strictest to the most lenient. None is an image's score.
    Those of `Result.thresholds` may be, so `stand_ins` has a number for each that is not, and gives the same counts.
    """

    overall: SliceDetail = SliceDetail()
    by: dict[str, dict[str, SliceDetail]] = {}
    histogram: Histogram | None = None
    worst: list[Example] = []
    history: list[Past] = []
    ladder: list[float] = []
    stand_ins: dict[str, float] = {}
    input: ModelInput | None = None


class Details(_DetailRecord):
    """The whole file: a `Detail` for each of a run's results, in their order."""

    format: Literal[1] = 1
    results: list[Detail]
