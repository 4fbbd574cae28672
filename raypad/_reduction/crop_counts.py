"""How often the card finder failed on each label. One that fails more on attacks hands the model a shortcut."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from raypad._datasets.labels import BONA_FIDE, UNKNOWN, plain_label
from raypad._metrics.intervals import binomial_interval
from raypad._reduction.image_counts import ImageCounts
from raypad._runtime.console import counted
from raypad.results import CropCounts

# Between two classes' shares of whole frames. A smaller gap is no use to a model, however sure it is.
_LEAST_GAP = 0.05
_MOST_LABELS_NAMED = 8


def crops_by_label(images: ImageCounts, label_map: Mapping[str, str]) -> dict[str, CropCounts]:
    """Bona fide comes first. Spellings of one label count together."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for text, total in images.aligned.items():
        label = plain_label(text, label_map) or UNKNOWN
        counts[label].update(total=total, doubtful=images.doubtful[text], not_found=images.not_found[text])
    in_order = sorted(counts, key=lambda label: (label != BONA_FIDE, label))
    return {label: CropCounts(**counts[label]) for label in in_order}


def crop_notes(crops: Mapping[str, CropCounts]) -> list[str]:
    notes = []
    not_found = {label: counts.not_found for label, counts in crops.items()}
    if total := sum(not_found.values()):
        notes.append(
            f"No card was found in {counted(total, 'image')}, so the whole frame was scored. "
            f"{_shares(not_found, crops)}"
        )
    doubtful = {label: counts.doubtful for label, counts in crops.items()}
    if total := sum(doubtful.values()):
        notes.append(
            f"The card's corners were doubtful in {counted(total, 'image')}, so the whole frame was scored. "
            f"{_shares(doubtful, crops)}"
        )
    if warning := uneven_failures(crops):
        notes.append(warning)
    return notes


def _shares(failed: Mapping[str, int], crops: Mapping[str, CropCounts]) -> str:
    shares = [f"{_name(label)} {count:,} of {crops[label].total:,}" for label, count in failed.items()]
    if len(shares) > _MOST_LABELS_NAMED:
        shares[_MOST_LABELS_NAMED:] = [f"and {len(shares) - _MOST_LABELS_NAMED:,} more"]
    return f"By label: {', '.join(shares)}."


def _name(label: str) -> str:
    return "bona fide" if label == BONA_FIDE else label


def uneven_failures(crops: Mapping[str, CropCounts]) -> str | None:
    """About the attacks that differ most from bona fide: one species, or all together."""
    bona_fide = crops.get(BONA_FIDE)
    attacks = {f"{label} images": counts for label, counts in crops.items() if label != BONA_FIDE}
    if bona_fide is None or not attacks:
        return None
    if len(attacks) > 1:
        attacks["attacks"] = _summed(list(attacks.values()))
    differing = [name for name, counts in attacks.items() if _clearly_differ(counts, bona_fide)]
    if not differing:
        return None
    name = max(differing, key=lambda name: abs(_failure_rate(attacks[name]) - _failure_rate(bona_fide)))
    return (
        f"The card finder fails on {_failure_rate(attacks[name]):.0%} of {name} and {_failure_rate(bona_fide):.0%} of "
        "bona fide ones, so a model can tell them apart by whether it is shown a whole frame. Look at them with "
        "`raypad crops`, and give the dataset the right corners."
    )


def _summed(species: list[CropCounts]) -> CropCounts:
    return CropCounts(
        total=sum(counts.total for counts in species),
        doubtful=sum(counts.doubtful for counts in species),
        not_found=sum(counts.not_found for counts in species),
    )


def _failures(counts: CropCounts) -> int:
    return counts.doubtful + counts.not_found


def _failure_rate(counts: CropCounts) -> float:
    return _failures(counts) / counts.total


def _clearly_differ(first: CropCounts, second: CropCounts) -> bool:
    """By enough to matter, and by so much that their 95% intervals do not overlap."""
    better, worse = sorted((first, second), key=_failure_rate)
    _, most_of_better = binomial_interval(_failures(better), better.total)
    least_of_worse, _ = binomial_interval(_failures(worse), worse.total)
    return _failure_rate(worse) - _failure_rate(better) >= _LEAST_GAP and least_of_worse > most_of_better
