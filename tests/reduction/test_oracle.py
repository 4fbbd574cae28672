"""The merge against brute force."""

import json
import math
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raypad._datasets import tables
from raypad._reduction import merge
from raypad.metrics import MetricsConfig, metrics, rates
from tests.support.commands import rates_of

HEADLINE = ("eer", "bpcer10", "bpcer20", "bpcer100", "av_rank")


def awkward_case(seed):
    """Heavy ties, failures, both zeros, extremes and slices that lack a class."""
    random = np.random.default_rng(seed)
    count = int(random.choice([4, 12, 60, 400]))
    label = random.choice(["bona_fide", "print", "screen", "pvc"], count, p=[0.4, 0.3, 0.25, 0.05])
    label[:2] = "bona_fide", "print"
    score = random.normal((label != "bona_fide") * random.uniform(-1, 3))
    score = np.round(score * (steps := random.choice([0.3, 1, 4, 1e9]))) / steps
    for value in (np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, 1e308, -1e308, 5e-324):
        score[random.random(count) < random.choice([0, 0, 0, 0.03, 0.4])] = value
    return {"score": score, "label": label, "country": random.choice(["A", "B", "C"], count, p=[0.6, 0.37, 0.03])}


def check_slice(found, score, label, higher, oracle):
    inside = np.where(np.isfinite(score), score if higher == "attack" else -score, oracle.FAILED)
    genuine = inside[label == "bona_fide"].tolist()
    species = {name: inside[label == name].tolist() for name in set(label) - {"bona_fide"}}
    attacks = inside[label != "bona_fide"].tolist()
    assert (found.bona_fide, found.attacks) == (len(genuine), len(attacks))
    if not genuine or not attacks:
        assert (found.pooled, found.worst_species) == (None, None)
        assert found.notes
        return
    views = [(found.pooled, [attacks]), (found.worst_species, species.values())]
    for ours, groups in [*views, *((found.species[name], [each]) for name, each in species.items())]:
        assert {name: getattr(ours, name) for name in HEADLINE} == oracle.summary(genuine, groups)

    points = oracle.curve(genuine, attacks)
    assert found.pooled.bpcer3 == float(oracle.bpcer_at(points, 3))
    assert found.pooled.values()["apcer_at_bpcer0.2"] == float(
        min(p.apcer for p in points if p.bpcer <= Fraction(1, 5))
    )
    wins = sum(2 * (a > b) + (a == b) for a in attacks for b in genuine)
    assert found.pooled.auc == wins / (2 * len(attacks) * len(genuine))
    best = min((point.bpcer, point.apcer) for point in points if point.apcer <= Fraction(1, 10))
    assert (found.pooled.points["bpcer10"].bpcer, found.pooled.points["bpcer10"].apcer) == tuple(map(float, best))
    nearest = min(points, key=lambda point: (abs(point.apcer - point.bpcer), point.apcer))
    assert (found.pooled.points["eer"].apcer, found.pooled.points["eer"].bpcer) == tuple(map(float, nearest))
    for point in found.pooled.points.values():
        if point.threshold is not None:
            accepted = np.isfinite(score) & ((score >= point.threshold) == (higher == "bona_fide"))
            assert point.attacks_accepted == np.sum(accepted & (label != "bona_fide"))
            assert point.bona_fide_rejected == np.sum(~accepted & (label == "bona_fide"))


def check(result, case, oracle):
    check_slice(result.overall, case["score"], case["label"], result.higher, oracle)
    assert set(result.by["country"]) == set(case["country"])
    for country, found in result.by["country"].items():
        inside = case["country"] == country
        check_slice(found, case["score"][inside], case["label"][inside], result.higher, oracle)
    assert result.images.failed == np.sum(~np.isfinite(case["score"]))


@pytest.mark.parametrize("seed", range(60))
def test_any_sharding_order_and_number_of_ranges_gives_the_oracles_rates(seed, oracle, monkeypatch):
    case, random = awkward_case(seed), np.random.default_rng([seed, 1])
    options = {"higher": ("attack", "bona_fide")[seed % 2], "bootstrap": 0, "ap": 3, "bpcer": 0.2}
    whole = rates(case, **options)
    check(whole, case, oracle)

    count = len(case["score"])
    monkeypatch.setattr(tables, "PART_ROWS", math.ceil(count / random.integers(1, 8)))
    monkeypatch.setattr(merge, "RANGE_SCORES", math.ceil(count / random.integers(2, 12)))
    order = random.permutation(count)
    assert rates_of(rates({name: column[order] for name, column in case.items()}, **options)) == rates_of(whole)


@pytest.mark.parametrize("seed", [1, 4, 7, 13])
def test_ray_gives_the_oracles_rates(seed, oracle, cluster, monkeypatch, tmp_path):
    case = awkward_case(seed)
    count = len(case["score"])
    for at, rows in enumerate(np.array_split(np.arange(count), 4)):
        pq.write_table(pa.table(case).take(rows), tmp_path / f"{at}.parquet")
    monkeypatch.setattr(tables, "PART_ROWS", count // 3 + 1)
    monkeypatch.setattr(merge, "RANGE_SCORES", count // 9 + 1)
    (result,) = metrics(MetricsConfig(scores=tmp_path, engine="ray", bootstrap=20, ap=3, bpcer=0.2)).results
    check(result, case, oracle)


def check_fantasyid(shared, engine):
    data = shared / "data" / "fantasyid"
    expected = json.loads((data / "expected-test.json").read_text())
    scores = [f"{model}={data}/{model}-test.csv" for model in expected]
    breakdowns = list(expected["trufor"]["by"])
    config = {"labels": data / "labels-test.csv", "higher": "bona_fide", "by": breakdowns, "bootstrap": 0}
    compared = []

    def same(theirs, ours):
        if isinstance(theirs, dict):
            for key, value in theirs.items():
                same(value, ours[key])
        else:
            assert ours == (None if theirs is None else pytest.approx(theirs, abs=1e-12))
            compared.append(theirs)

    for result in metrics(MetricsConfig(scores=scores, engine=engine, **config)).results:
        same(expected[result.model], result.model_dump())
    assert len(compared) > 200


def test_every_expected_fantasyid_rate_in_process(shared):
    check_fantasyid(shared, "local")


def test_every_expected_fantasyid_rate_through_ray(shared, cluster, monkeypatch):
    monkeypatch.setattr(merge, "RANGE_SCORES", 200)
    check_fantasyid(shared, "ray")
