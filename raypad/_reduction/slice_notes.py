"""What a slice's result says where its rates or intervals cannot be taken at face value."""

from collections.abc import Sequence

from raypad._metrics.curve import Ap
from raypad._metrics.keys import RateKey, RateKind
from raypad._metrics.rates import AV_RANK_WEIGHTS_BY_RATE
from raypad._reduction.curves import LocatedCurve
from raypad._reduction.uncertainty import CurveIntervals
from raypad._runtime.console import counted, some
from raypad.results import Slice


def few_attacks(counts: Slice, aps: Sequence[Ap]) -> list[str]:
    """Names the species that are too few, or all attacks if even they are."""
    sizes = {"": counts.attacks}
    if len(counts.species) > 1 and counts.attacks >= max(aps):
        sizes = {name: counts.labels[name] for name in counts.species}
    too_few = {species: size for species, size in sizes.items() if size < max(aps)}
    if not too_few:
        return []
    unmeasurable_ap = min(ap for ap in aps if ap > max(too_few.values()))
    attacks = " and ".join(counted(size, f"{species} attack".lstrip()) for species, size in too_few.items())
    verb = "is" if sum(too_few.values()) == 1 else "are"
    return [f"There {verb} only {attacks}, too few to measure an APCER of {100 / float(unmeasurable_ap):.3g}%."]


def unreachable_points(pooled: LocatedCurve) -> list[str]:
    """The curve's last point accepts even the images that failed, which no threshold does."""
    notes = []
    curve = pooled.curve
    for name, answer in pooled.answers.items():
        if not curve.accepts_failures(answer.point):
            continue
        key = RateKey.parse(name)
        failed = curve.bona_fide_rejected(answer.point - 1)
        cause = f"every threshold rejects the {failed:,} of {curve.bona_fide:,} bona fide images that failed"
        if key and key.kind is RateKind.APCER_AT_BPCER:
            bpcer = f"{100 * float(key.limit or 0):g}%"
            notes.append(f"No threshold reaches a BPCER of {bpcer}: {cause}. The APCER there is given as 100%.")
        else:
            notes.append(f"No threshold reaches the {name.upper()}: {cause}.")
    return notes


def weak_intervals(intervals: CurveIntervals) -> list[str]:
    if intervals.subjects < 2:
        return ["A class has a single subject, so no intervals."]
    if not intervals.pooled or not intervals.extrapolated:
        return []
    names = [name.upper() for name in intervals.extrapolated]
    if AV_RANK_WEIGHTS_BY_RATE.keys() & intervals.extrapolated:
        names.append("AV_rank")
    rates = ", ".join(names)
    if intervals.weak_species:
        rates += f" of the species {some(intervals.weak_species, len(intervals.weak_species))}"
    return [f"Intervals may be too narrow for {rates}: they need attacks of more subjects."]
