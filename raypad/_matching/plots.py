"""A matching run's figures."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from raypad._datasets.labels import BONA_FIDE
from raypad._matching.comparisons import IMPOSTOR
from raypad._matching.verification import Matched
from raypad._reporting import plots
from raypad._reporting.plots import Line, Pen, Plot, pen

_MOST_DOTS = 600
_NONE = np.empty((0, 2))


def det(systems: Sequence[Matched]) -> Plot:
    scale = plots.Scale(
        "normal", max(max(1, each.result.overall.genuine, each.result.overall.impostor) for each in systems)
    )
    lines = [
        replace(scale.line(each.result.model, pen(number), trace, None), marks=scale([eer, eer])[None])
        for number, each in enumerate(systems)
        if (trace := each.detail.overall.pooled) and (eer := each.result.overall.eer) is not None
    ]
    return Plot("DET", lines, "FMR (%)", "FNMR (%)", scale.ticks(), scale.ticks(), [(0, 0, 1, 1)])


def cmc(systems: Sequence[Matched]) -> Plot:
    curves = {
        number: found.cmc for number, each in enumerate(systems) if (found := each.result.identification) and found.cmc
    }
    ranks = max([2, *map(len, curves.values())])
    low = np.floor(10 * min([0.99, *(each[0] for each in curves.values())])) / 10
    lines = [
        Line(systems[number].result.model, pen(number), points, points[:1])
        for number, each in curves.items()
        for points in [np.c_[np.arange(len(each)) / (ranks - 1), (np.array(each) - low) / (1 - low)]]
    ]
    x_ticks = [((rank - 1) / (ranks - 1), str(rank)) for rank in sorted({1, ranks // 2, ranks})]
    return Plot("CMC", lines, "rank", "mate found (%)", x_ticks, plots.round_ticks(100 * low, 100))


def distribution(system: Matched) -> Plot | None:
    result, histogram = system.result, system.detail.histogram
    if histogram is None:
        return None
    pens = {BONA_FIDE: ("genuine", pen(0)), IMPOSTOR: (IMPOSTOR, pen(1))}
    threshold = result.thresholds[result.threshold].value if result.threshold else None
    return plots.of_histogram(histogram, pens, threshold, result.higher)


def zoo(users: pa.Table | None) -> Plot | None:
    """Every user, or an even sample of each class. The guides are the quartiles."""
    if users is None or not len(users := users.drop_null()):
        return None
    means = np.c_[users["genuine_mean"].to_numpy(), users["impostor_mean"].to_numpy()]
    margin = np.where(np.ptp(means, axis=0) > 0, 0.05 * np.ptp(means, axis=0), 0.5)
    low, high = means.min(0) - margin, means.max(0) + margin
    places = (means - low) / (high - low)
    flags = {name: users[name].to_numpy() for name in ("doves", "chameleons", "phantoms", "worms")}
    pens = {"others": Pen("#a5adb8", ())} | {name: pen(number)._replace(dashes=()) for number, name in enumerate(flags)}
    lines = [
        Line(name, pens[name], _NONE, places[chosen][:: 1 + int(chosen.sum()) // _MOST_DOTS])
        for name, chosen in ({"others": ~np.any([*flags.values()], axis=0)} | flags).items()
        if chosen.any()
    ]
    guides = [
        guide for x, y in np.quantile(places, [0.25, 0.75], axis=0).tolist() for guide in ((x, 0, x, 1), (0, y, 1, y))
    ]
    x_ticks, y_ticks = map(plots.round_ticks, low.tolist(), high.tolist())
    return Plot("Zoo", lines, "mean genuine score", "mean impostor score", x_ticks, y_ticks, guides)
