"""Slices with too few images for the rates that are asked of them: one error would already exceed the rate."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

import numpy as np
import pyarrow as pa

from raypad._audit.images import LABEL, each_dataset
from raypad._datasets.labels import BONA_FIDE, UNKNOWN, usual_spellings
from raypad._datasets.tables.columns import encode
from raypad._reduction.request import Request
from raypad._runtime.console import counted
from raypad._runtime.text import folded, tidy
from raypad.audit_results import Finding

_MOST_SHOWN = 8


def small_slice_findings(all_images: pa.Table, request: Request) -> Iterator[Finding]:
    apcer = 1 / Fraction(max(request.questions.aps))
    bpcer = min(filter(None, request.questions.bpcers), default=None)
    for dataset, images in each_dataset(all_images):
        images = images.select([LABEL, *request.by])
        labels = Counter(images[LABEL].drop_null().to_pylist())
        if not labels:
            continue
        messages = list(_of_dataset(dataset, labels, apcer, bpcer))
        for breakdown in request.breakdowns:
            slices = _labels_by_slice(images, breakdown)
            if len(slices) > 1:  # A single slice is the dataset.
                messages += _of_slices(f"In {dataset}, by {','.join(breakdown)}", slices, apcer, bpcer)
        for message in messages:
            yield Finding(check="small_slice", severity="warning", message=message, datasets=[dataset])


def _of_dataset(dataset: str, labels: Counter[str], apcer: Fraction, bpcer: Fraction | None) -> Iterator[str]:
    few = {name: count for name, count in sorted(labels.items()) if name != BONA_FIDE and count < 1 / apcer}
    if few:
        kinds = [counted(count, "attack" if name == "attack" else f"{name} attack") for name, count in few.items()]
        yield f"{dataset} has only {' and '.join(kinds)}, too few to measure an APCER of {_percent(apcer)}."
    if bpcer and labels[BONA_FIDE] < 1 / bpcer:
        bona_fide = counted(labels[BONA_FIDE], "bona fide image")
        yield f"{dataset} has only {bona_fide}, too few to measure a BPCER of {_percent(bpcer)}."


def _of_slices(
    subject: str, slices: Mapping[str, Counter[str]], apcer: Fraction, bpcer: Fraction | None
) -> Iterator[str]:
    bona_fide = {name: labels[BONA_FIDE] for name, labels in slices.items()}
    attacks = {name: labels.total() - labels[BONA_FIDE] for name, labels in slices.items()}
    needs = [(attacks, 1 / apcer, _too_few("attacks", "an APCER", apcer))]
    if bpcer:
        needs.append((bona_fide, 1 / bpcer, _too_few("bona fide images", "a BPCER", bpcer)))
    else:
        needs.append((bona_fide, Fraction(1), "no bona fide image, and so no rates"))
    for counts, least, problem in needs:
        if small := sorted((count, name) for name, count in counts.items() if count < least):
            shown = ", ".join(f"{name} ({count:,})" for count, name in small[:_MOST_SHOWN])
            if len(small) > _MOST_SHOWN:
                shown += f" and {len(small) - _MOST_SHOWN:,} more"
            verb = "has" if len(small) == 1 else "have"
            yield f"{subject}, {len(small):,} of {len(slices):,} slices {verb} {problem}: {shown}."


def _too_few(images: str, rate_name: str, rate: Fraction) -> str:
    return f"fewer than the {math.ceil(1 / rate):,} {images} that it takes to measure {rate_name} of {_percent(rate)}"


def _percent(rate: Fraction) -> str:
    return f"{100 * float(rate):.3g}%"


def _labels_by_slice(images: pa.Table, breakdown: Sequence[str]) -> dict[str, Counter[str]]:
    labelled = images.filter(images[LABEL].is_valid())
    columns = {column: _slice_values(labelled[column]) for column in breakdown}
    cells = pa.table(columns | {LABEL: labelled[LABEL]}).group_by([*breakdown, LABEL]).aggregate([([], "count_all")])
    slices: dict[str, Counter[str]] = {}
    for cell in cells.to_pylist():
        name = ",".join(cell[column] for column in breakdown)
        slices.setdefault(name, Counter())[cell[LABEL]] = cell["count_all"]
    return slices


def _slice_values(column: pa.ChunkedArray) -> pa.Array:
    """As `evaluate` names them: each in its most usual spelling."""
    codes, texts = encode(column, tidy)
    texts = [text or UNKNOWN for text in texts]
    spellings = usual_spellings(zip(texts, np.bincount(codes, minlength=len(texts)).tolist(), strict=True))
    return pa.array([spellings[folded(text)] for text in texts]).take(codes)
