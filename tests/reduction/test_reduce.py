"""The reduce against brute force, and against the expected rates of real scores."""

import json
import math
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raypad._datasets import tables
from raypad._reduction import locate, merge
from raypad.metrics import MetricsConfig, metrics, rates
from tests.support import oracle
from tests.support.commands import rates_of

AWKWARD_SCORES = (np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, 1e308, -1e308, 5e-324)


def awkward_case(seed):
    """Columns with heavy ties, failures, both zeros, extremes, and slices that lack a class."""
    random = np.random.default_rng(seed)
    count = int(random.choice([4, 12, 60, 400]))
    labels = random.choice(["bona_fide", "print", "screen", "pvc"], count, p=[0.4, 0.3, 0.25, 0.05])
    labels[:2] = ["bona_fide", "print"]
    means = np.where(labels == "bona_fide", 0, random.uniform(-1, 3))
    scores = random.normal(means)
    steps_per_unit = random.choice([0.3, 1, 4, 1e9])
    scores = np.round(scores * steps_per_unit) / steps_per_unit
    for awkward_score in AWKWARD_SCORES:
        draws = random.random(count)
        share = random.choice([0, 0, 0, 0.03, 0.4])
        scores[draws < share] = awkward_score
    countries = random.choice(["A", "B", "C"], count, p=[0.6, 0.37, 0.03])
    return {"score": scores, "label": labels, "country": countries}


def check_result(result, case):
    check_slice(result.overall, case["score"], case["label"], result.higher)
    assert set(result.by["country"]) == set(case["country"])
    for country, country_slice in result.by["country"].items():
        in_country = case["country"] == country
        check_slice(country_slice, case["score"][in_country], case["label"][in_country], result.higher)
    assert result.images.failed == np.sum(~np.isfinite(case["score"]))


def check_slice(reported, scores, labels, higher):
    oriented = scores if higher == "attack" else -scores
    oriented = np.where(np.isfinite(scores), oriented, oracle.FAILED)
    bona_fide = oriented[labels == "bona_fide"].tolist()
    attacks = oriented[labels != "bona_fide"].tolist()
    species = {name: oriented[labels == name].tolist() for name in set(labels) - {"bona_fide"}}
    assert reported.bona_fide == len(bona_fide)
    assert reported.attacks == len(attacks)
    if not bona_fide or not attacks:
        assert reported.pooled is None
        assert reported.worst_species is None
        assert reported.notes
        return

    check_headline_rates(reported.pooled, bona_fide, [attacks])
    check_headline_rates(reported.worst_species, bona_fide, species.values())
    for name, species_scores in species.items():
        check_headline_rates(reported.species[name], bona_fide, [species_scores])
    check_other_rates(reported.pooled, bona_fide, attacks)
    check_thresholds_give_their_points(reported.pooled, scores, labels, higher)


def check_headline_rates(view, bona_fide, attack_groups):
    expected = oracle.headline_rates(bona_fide, attack_groups)
    assert {name: getattr(view, name) for name in expected} == expected


def check_other_rates(pooled, bona_fide, attacks):
    curve = oracle.curve(bona_fide, attacks)
    assert pooled.bpcer3 == float(oracle.bpcer_at(curve, 3))
    assert pooled.values()["apcer_at_bpcer0.2"] == float(oracle.apcer_at(curve, Fraction(1, 5)))
    assert pooled.auc == float(oracle.auc(bona_fide, attacks))
    expected_points = {"bpcer10": oracle.bpcer_point(curve, 10), "eer": oracle.eer_point(curve)}
    for name, expected in expected_points.items():
        assert pooled.points[name].apcer == float(expected.apcer)
        assert pooled.points[name].bpcer == float(expected.bpcer)


def check_thresholds_give_their_points(view, scores, labels, higher):
    for point in view.points.values():
        if point.threshold is None:
            continue
        reaches_threshold = scores >= point.threshold
        looks_bona_fide = reaches_threshold if higher == "bona_fide" else ~reaches_threshold
        is_accepted = np.isfinite(scores) & looks_bona_fide
        assert point.attacks_accepted == np.sum(is_accepted & (labels != "bona_fide"))
        assert point.bona_fide_rejected == np.sum(~is_accepted & (labels == "bona_fide"))


@pytest.mark.parametrize("seed", range(60))
def test_any_sharding_order_and_number_of_ranges_gives_the_oracles_rates(seed, monkeypatch):
    case = awkward_case(seed)
    higher = "bona_fide" if seed % 2 else "attack"
    options = {"higher": higher, "bootstrap": 0, "ap": 3, "bpcer": 0.2}
    if seed % 3 == 0:
        # Points are then found by bisection, as they are in large inputs.
        monkeypatch.setattr(locate, "LISTED_SCORES_PER_RUN", 0)
    whole = rates(case, **options)
    check_result(whole, case)

    random = np.random.default_rng([seed, 1])
    count = len(case["score"])
    monkeypatch.setattr(tables, "PART_ROWS", math.ceil(count / random.integers(1, 8)))
    monkeypatch.setattr(merge, "RANGE_SCORES", math.ceil(count / random.integers(2, 12)))
    order = random.permutation(count)
    shuffled = {name: column[order] for name, column in case.items()}
    assert rates_of(rates(shuffled, **options)) == rates_of(whole)


@pytest.mark.parametrize("seed", [1, 4, 7, 13])
def test_ray_gives_the_oracles_rates(seed, cluster, monkeypatch, tmp_path):
    case = awkward_case(seed)
    count = len(case["score"])
    table = pa.table(case).append_column("filename", pa.array([f"{row // 2}.jpg" for row in range(count)]))
    for number, rows in enumerate(np.array_split(np.arange(count), 4)):
        pq.write_table(table.take(rows), tmp_path / f"{number}.parquet")
    monkeypatch.setattr(tables, "PART_ROWS", count // 3 + 1)
    monkeypatch.setattr(merge, "RANGE_SCORES", count // 9 + 1)
    (result,) = metrics(MetricsConfig(scores=tmp_path, engine="ray", bootstrap=20, ap=3, bpcer=0.2)).results
    check_result(result, case)
    assert result.images.repeated == count // 2


def paired_leaves(expected, reported):
    """Each value of the nested dict `expected`, beside the one in the same place in `reported`."""
    if not isinstance(expected, dict):
        yield expected, reported
        return
    for key, value in expected.items():
        yield from paired_leaves(value, reported[key])


def check_fantasyid(shared, engine):
    folder = shared / "data" / "fantasyid"
    expected_by_model = json.loads((folder / "expected-test.json").read_text())
    config = MetricsConfig(
        scores=[f"{model}={folder}/{model}-test.csv" for model in expected_by_model],
        labels=folder / "labels-test.csv",
        higher="bona_fide",
        by=list(expected_by_model["trufor"]["by"]),
        bootstrap=0,
        engine=engine,
    )
    reported_by_model = {result.model: result.model_dump() for result in metrics(config).results}
    pairs = list(paired_leaves(expected_by_model, reported_by_model))
    assert len(pairs) > 200
    for expected, reported in pairs:
        if expected is None:
            assert reported is None
        else:
            assert reported == pytest.approx(expected, abs=1e-12)


def test_every_expected_fantasyid_rate_in_process(shared):
    check_fantasyid(shared, "local")


def test_every_expected_fantasyid_rate_through_ray(shared, cluster, monkeypatch):
    monkeypatch.setattr(merge, "RANGE_SCORES", 200)
    check_fantasyid(shared, "ray")
