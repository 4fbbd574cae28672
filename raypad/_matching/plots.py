"""A matching run's figures. Every position in one is on the unit square."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from raypad._datasets.labels import BONA_FIDE
from raypad._matching.evaluation import MatcherEvaluation
from raypad._matching.labelling import IMPOSTOR
from raypad._matching.zoo import YAGER_DUNSTONE_CLASSES
from raypad._metrics.curve import Floats
from raypad._reporting import plots
from raypad._reporting.formatting import percent
from raypad._reporting.plots import Line, Pen, Plot, pen

_MAX_DOTS_PER_CLASS = 600
_NO_POINTS = np.empty((0, 2))
_GREY_PEN = Pen("#7d8794", dashes=())


def det(evaluations: Sequence[MatcherEvaluation], axes: plots.Axes = "normal") -> Plot:
    """Each matcher's detection error trade-off, with its EER marked."""
    overall_rates = [evaluation.result.overall for evaluation in evaluations]
    largest_class = max(max(rates.genuine, rates.impostor, 1) for rates in overall_rates)
    scale = plots.Scale(axes, largest_class)
    lines = []
    for number, evaluation in enumerate(evaluations):
        trace = evaluation.detail.overall.pooled
        eer = evaluation.result.overall.eer
        if trace and eer is not None:
            line = scale.line(evaluation.result.model, pen(number), trace, rates=None)
            lines.append(replace(line, marks=scale(np.array([[eer, eer]])), remark=f"EER {percent(eer)}%"))
    diagonal = (0, 0, 1, 1)
    return Plot(
        title="DET",
        lines=lines,
        x_title="FMR (%)",
        y_title="FNMR (%)",
        x_ticks=scale.ticks(),
        y_ticks=scale.ticks(),
        guides=[diagonal],
    )


def cmc(evaluations: Sequence[MatcherEvaluation]) -> Plot:
    """Each matcher's cumulative match characteristic, with rank 1 marked."""
    curves = {}
    for number, evaluation in enumerate(evaluations):
        identification = evaluation.result.identification
        if identification and identification.cmc:
            curves[number] = np.array(identification.cmc)
    last_rank = max([2, *(len(curve) for curve in curves.values())])
    lowest_share = min([0.99, *(curve[0] for curve in curves.values())])
    bottom = np.floor(10 * lowest_share) / 10

    lines = []
    for number, curve in curves.items():
        x = np.arange(len(curve)) / (last_rank - 1)
        y = (curve - bottom) / (1 - bottom)
        points = np.column_stack([x, y])
        texts = [f"{percent(share)}% within rank {rank}" for rank, share in enumerate(curve.tolist(), start=1)]
        readings = list(zip(x.tolist(), y.tolist(), texts, strict=True))
        model = evaluations[number].result.model
        lines.append(Line(model, pen(number), points=points, marks=points[:1], remark=texts[0], readings=readings))
    labelled_ranks = sorted({1, last_rank // 2, last_rank})
    return Plot(
        title="CMC",
        lines=lines,
        x_title="rank",
        y_title="mate found (%)",
        x_ticks=[((rank - 1) / (last_rank - 1), str(rank)) for rank in labelled_ranks],
        y_ticks=plots.round_ticks(100 * bottom, 100),
    )


def distribution(evaluation: MatcherEvaluation) -> Plot | None:
    """Histograms of the genuine and the impostor scores, with the main threshold."""
    histogram = evaluation.detail.histogram
    if histogram is None:
        return None
    result = evaluation.result
    pens = {BONA_FIDE: ("genuine", pen(0)), IMPOSTOR: (IMPOSTOR, pen(1))}
    threshold = result.thresholds[result.threshold].value if result.threshold else None
    return plots.of_histogram(histogram, pens, threshold, result.higher)


def zoo(users: pa.Table | None) -> Plot | None:
    """A dot for each user who has both a genuine and an impostor mean. The guides are the quartiles."""
    if users is None:
        return None
    users = users.drop_null()
    if not len(users):
        return None
    means = np.column_stack([users["genuine_mean"].to_numpy(), users["impostor_mean"].to_numpy()])
    spread = np.ptp(means, axis=0)
    margin = np.where(spread > 0, 0.05 * spread, 0.5)
    low = means.min(axis=0) - margin
    high = means.max(axis=0) + margin
    positions = (means - low) / (high - low)

    guides = []
    for x, y in np.quantile(positions, [0.25, 0.75], axis=0).tolist():
        guides.append((x, 0.0, x, 1.0))
        guides.append((0.0, y, 1.0, y))
    return Plot(
        title="Zoo",
        lines=_dots_by_class(users, positions),
        x_title="mean genuine score",
        y_title="mean impostor score",
        x_ticks=plots.round_ticks(float(low[0]), float(high[0])),
        y_ticks=plots.round_ticks(float(low[1]), float(high[1])),
        guides=guides,
    )


def _dots_by_class(users: pa.Table, positions: Floats) -> list[Line]:
    """A large class is thinned to an even sample."""
    memberships = {name: users[name].to_numpy() for name in YAGER_DUNSTONE_CLASSES}
    in_no_class = ~np.any(list(memberships.values()), axis=0)
    groups = [("others", _GREY_PEN, in_no_class)]
    for number, (name, is_member) in enumerate(memberships.items()):
        groups.append((name, pen(number)._replace(dashes=()), is_member))

    lines = []
    for name, class_pen, is_member in groups:
        dots = positions[is_member]
        if len(dots):
            step = 1 + len(dots) // _MAX_DOTS_PER_CLASS
            lines.append(Line(name, class_pen, points=_NO_POINTS, marks=dots[::step]))
    return lines
