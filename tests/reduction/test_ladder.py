"""What a stored run keeps for its page, against brute force: the ladder's counts, the stand-ins and the examples."""

import math
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raypad._datasets import tables
from raypad._metrics.packed_counts import unpack
from raypad._metrics.round_numbers import roundest_between, telling_digits
from raypad._metrics.thresholds import threshold_value
from raypad._reduction import compare, merge
from raypad._reduction.reduce import Extras
from raypad._reduction.request import request_from
from raypad._reduction.scores import Scores
from raypad._runtime.options import RateOptions
from raypad._runtime.workers import InProcess
from raypad._store.runs import load_run
from raypad.metrics import MetricsConfig, metrics
from tests.reduction.test_reduce import awkward_case
from tests.support import oracle


def named_case(seed):
    case = awkward_case(seed)
    return case | {"filename": np.array([f"{row:03}.jpg" for row in range(len(case["score"]))])}


def reduced(case, higher, parts=1, **options):
    table = tables.typed(pa.table(case), "the case")
    rows = math.ceil(len(table) / parts)
    pieces = [table.slice(start, rows) for start in range(0, len(table), rows)]
    scores = Scores(model="m", dataset="d", higher=higher, parts=pieces, columns=table.column_names, rows=len(table))
    request = request_from(RateOptions(bootstrap=0, **options), ["m"])
    (reduction,) = compare.reduce_models([scores], request, InProcess(), Extras(figures=True), carried={})
    return reduction.result, reduction.detail


def is_accepted(scores, threshold, higher):
    return np.isfinite(scores) & ((scores >= threshold) == (higher == "bona_fide"))


def check_ladder(result, detail, case):
    scores = case["score"]
    assert len(detail.ladder) + len(result.thresholds) <= 200
    assert not np.isin([*detail.ladder, *detail.stand_ins.values()], scores).any()
    accepted = [is_accepted(scores, threshold, result.higher) for threshold in detail.ladder]

    slices = [(detail.overall, np.full(len(scores), True))]
    slices += [(one, case["country"] == country) for country, one in detail.by["country"].items()]
    for slice_detail, inside in slices:
        assert set(slice_detail.accepted) == set(case["label"][inside])
        for label, packed in slice_detail.accepted.items():
            chosen = inside & (case["label"] == label)
            assert unpack(packed) == [np.sum(verdicts & chosen) for verdicts in accepted]
    for name, stand_in in detail.stand_ins.items():
        verdicts = is_accepted(scores, threshold_value(result, name), result.higher)
        assert (is_accepted(scores, stand_in, result.higher) == verdicts).all()


def check_examples(detail, case, higher):
    """Each group has its worst images in order, and may end with its best."""
    towards_attack = case["score"] if higher == "attack" else -case["score"]
    goodness = np.where(case["label"] == "bona_fide", -towards_attack, towards_attack)
    groups = {}
    for example in detail.worst:
        groups.setdefault((example.value, None if example.pooled else example.label), []).append(example.filename)
    assert {label for value, label in groups if not value} == set(case["label"][np.isfinite(goodness)])

    for (country, label), filenames in groups.items():
        inside = np.isfinite(goodness) & (case["label"] == label if label else case["label"] != "bona_fide")
        if country:
            inside &= case["country"] == country
        images = sorted(zip(goodness[inside], case["filename"][inside], strict=True))
        worst = [filename for _, filename in images[: 3 if country else 7]]
        _, best = min((-good, filename) for good, filename in images)
        assert filenames == list(dict.fromkeys([*worst, best]))


@pytest.mark.parametrize("seed", range(16))
def test_any_sharding_gives_the_counts_and_examples_of_brute_force(seed, monkeypatch):
    case = named_case(seed)
    higher = "bona_fide" if seed % 2 else "attack"
    result, detail = reduced(case, higher, threshold=1)
    if result.unranked:
        assert not detail.ladder
        return
    check_ladder(result, detail, case)
    check_examples(detail, case, higher)

    monkeypatch.setattr(merge, "RANGE_SCORES", len(case["score"]) // 5 + 1)
    order = np.random.default_rng(seed).permutation(len(case["score"]))
    shuffled = {name: column[order] for name, column in case.items()}
    assert reduced(shuffled, higher, parts=3, threshold=1)[1] == detail


def test_excluded_images_are_neither_counted_nor_shown():
    case = plain_case(120)
    case["score"][::7] = np.nan
    result, detail = reduced(case, "attack", on_failure="exclude")
    kept = {name: column[np.isfinite(case["score"])] for name, column in case.items()}
    check_ladder(result, detail, kept)
    check_examples(detail, kept, "attack")


def plain_case(count, seed=0):
    random = np.random.default_rng(seed)
    labels = np.resize(["bona_fide", "print", "screen"], count)
    return {
        "filename": np.array([f"{row:04}.jpg" for row in range(count)]),
        "label": labels,
        "country": np.resize(["A", "B"], count),
        "score": random.normal(np.where(labels == "bona_fide", 0, 1.5)),
    }


def offered_rates(result, detail):
    accepted = {label: np.array(unpack(packed)) for label, packed in detail.overall.accepted.items()}
    bona_fide = accepted.pop("bona_fide")
    errors = list(zip(sum(accepted.values()).tolist(), (result.overall.bona_fide - bona_fide).tolist(), strict=True))
    errors += [(at.attacks.errors, at.bona_fide.errors) for at in result.overall.at.values()]
    totals = (result.overall.attacks, result.overall.bona_fide)
    return {oracle.ErrorRates(*map(Fraction, counts, totals)) for counts in errors}


def whole_curve(case):
    is_bona_fide = case["label"] == "bona_fide"
    return oracle.curve(case["score"][is_bona_fide].tolist(), case["score"][~is_bona_fide].tolist())


def test_a_short_curve_is_offered_whole():
    case = plain_case(90)
    assert offered_rates(*reduced(case, "attack")) == set(whole_curve(case))


def test_a_long_curve_has_the_best_threshold_for_each_usual_target():
    case = plain_case(900)
    offered = offered_rates(*reduced(case, "attack"))
    assert 150 < len(offered) <= 200
    curve = whole_curve(case)
    for ap in (1000, 200, 50, 25, 5):
        assert oracle.bpcer_point(offered, ap) == oracle.bpcer_point(curve, ap)
        assert oracle.apcer_at(offered, Fraction(1, ap)) == oracle.apcer_at(curve, Fraction(1, ap))


def stored(folder, scores, **options):
    metrics(MetricsConfig(scores=scores, out=folder, tracking=False, bootstrap=0, **options))
    run = load_run(str(folder))
    return {result.model: (result, detail) for result, detail in zip(run.run.results, run.details, strict=True)}


@pytest.mark.slow
def test_clips_and_fused_models_are_counted_by_their_own_scores(tmp_path):
    clips = plain_case(60)
    frames = {name: column.repeat(2) for name, column in clips.items()}
    frames |= {"clip": frames["filename"], "filename": np.arange(120).astype(str)}
    of_clips = {}
    for seed, model in enumerate("ab"):
        scores = np.random.default_rng(seed).integers(0, 30, 120).astype(float)
        pq.write_table(pa.table(frames | {"score": scores}), tmp_path / f"{model}.parquet")
        of_clips[model] = scores.reshape(-1, 2).max(axis=1)
    of_clips["both"] = (of_clips["a"] + of_clips["b"]) / 2

    files = [tmp_path / "a.parquet", tmp_path / "b.parquet"]
    found = stored(tmp_path / "store", files, per="clip:max", fuse="both=a+b", higher="bona_fide")
    for model, scores in of_clips.items():
        check_ladder(*found[model], clips | {"score": scores})
        check_examples(found[model][1], clips | {"score": scores}, "bona_fide")


def test_ray_keeps_the_same_as_one_process(cluster, monkeypatch, tmp_path):
    case = plain_case(600)
    case["score"] = (case["score"] + 1.5 * (case["country"] == "A")).round(2)
    case["score"][::50] = np.nan
    table = pa.table(case | {"subject": (np.arange(600) // 2).astype(str)})
    (tmp_path / "m").mkdir()
    for number in range(3):
        pq.write_table(table.slice(200 * number, 200), tmp_path / "m" / f"{number}.parquet")
    result, detail = stored(tmp_path / "here", tmp_path / "m", engine="local")["m"]

    monkeypatch.setattr(tables, "PART_ROWS", 201)
    monkeypatch.setattr(merge, "RANGE_SCORES", 150)
    on_ray, detail_on_ray = stored(tmp_path / "ray", tmp_path / "m", engine="ray")["m"]
    check_ladder(on_ray, detail_on_ray, case)
    assert detail_on_ray == detail
    assert result.weak_spots
    assert on_ray.weak_spots == result.weak_spots


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (0.31, 0.47, 0.4),
        (0.3, 0.4, 0.35),
        (-2.5, 7, 0),
        (0, math.inf, 0.5),
        (-math.inf, -130, -200),
        (0.9999931, 0.9999948, 0.999994),
        (1e308, math.inf, 1.4e308),
        (1, math.nextafter(1, 2), None),
    ],
)
def test_the_roundest_number_lies_strictly_between(low, high, expected):
    assert roundest_between(low, high) == expected


def test_leading_nines_and_zeros_tell_nothing():
    assert [telling_digits(number) for number in (0.0, 1200.0, -0.00123, 0.99973, 0.38437)] == [1, 2, 3, 2, 5]
