"""Weak spots are named where the counts support it, and not otherwise."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import hypergeom

from raypad._metrics.excess import Errors, chance_of_excess
from raypad._reporting.weak_spots import describe
from raypad.metrics import rates


def spots_of(rows, **options):
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    result = rates(columns, threshold=0, bootstrap=0, **options)
    return result, [(spot.breakdown, spot.value, spot.label) for spot in result.weak_spots]


def images(label, count, errors, **columns):
    """At the threshold 0, the first `errors` of them are wrong."""
    right = -1.0 if label == "bona_fide" else 1.0
    return [{"label": label, "score": -right if index < errors else right, **columns} for index in range(count)]


def grid(errors_in):
    rows = []
    for label, country, device in product(("bona_fide", "print", "screen"), "ABC", "xyz"):
        rows += images(label, 40, errors_in(label, country, device), country=country, device=device)
    return rows


def test_a_crossing_that_nobody_asked_for_is_named():
    rows = grid(lambda *cell: 30 if cell == ("print", "B", "y") else 2)
    result, spots = spots_of(rows, by=["country", "device"])
    assert spots[0] == ("country,device", "B,y", "print")
    assert "country,device" not in result.by
    assert (result.weak_spots[0].other_errors, result.weak_spots[0].other_total) == (16, 320)
    words = "lets through 30 of 40 print attacks from B with device y (75%)"
    assert describe(result, result.weak_spots[:1]) == words


def test_a_weak_species_is_named_once_and_not_again_in_every_slice():
    rows = grid(lambda label, *_: 20 if label == "screen" else 2)
    assert spots_of(rows, by=["country", "device"])[1] == [("", "", "screen")]


def test_a_weak_slice_is_named_once_and_not_again_for_every_species():
    rows = grid(lambda label, country, _: 20 if label != "bona_fide" and country == "C" else 2)
    assert spots_of(rows, by=["country", "device"])[1] == [("country", "C", None)]


def test_what_stands_out_between_two_slices_may_be_chance_among_many():
    def among(countries):
        rows = images("print", 50, 0, country="odd") + images("bona_fide", 50, 9, country="odd")
        for country in range(countries):
            rows += images("bona_fide", 4000 // countries, 280 // countries, country=str(country))
        return spots_of(rows)[1]

    assert among(1) == [("country", "odd", "bona_fide")]
    assert among(40) == []


def test_the_frames_of_one_subject_are_one_piece_of_evidence():
    def spots(subject_of_error):
        rows = images("print", 20, 0, country="A") + images("bona_fide", 200, 4, country="A")
        rows += images("bona_fide", 200, 100, country="B")
        for index, row in enumerate(rows):
            is_error_in_b = row["country"] == "B" and row["score"] > 0
            row["subject"] = subject_of_error(index) if is_error_in_b else f"s{index}"
        return spots_of(rows)[1]

    assert spots(lambda index: f"s{index}") == [("country", "B", "bona_fide")]
    assert spots(lambda index: "ann") == []


@pytest.mark.slow
def test_slices_that_are_alike_rarely_raise_an_alarm():
    alarms = 0
    for seed in range(20):
        random = np.random.default_rng(seed)
        subjects = np.arange(120).repeat(random.integers(1, 12, 120))
        labels = random.choice(["bona_fide", "print", "screen"], 120)[subjects]
        columns = {
            "subject": subjects.astype(str),
            "label": labels,
            "country": random.choice(list("ABCD"), 120)[subjects],
            "score": random.normal(size=120)[subjects] + (labels != "bona_fide"),
        }
        alarms += bool(rates(columns, bootstrap=0).weak_spots)
    assert alarms <= 2


@pytest.mark.parametrize("counts", [(10, 10, 0, 10), (9, 50, 280, 4000), (3, 4, 1, 5), (5300, 10**5, 50_000, 10**6)])
def test_the_chance_is_that_of_fishers_exact_test(counts):
    errors, total, other_errors, others = counts
    expected = hypergeom.sf(errors - 1, total + others, errors + other_errors, total)
    chance = chance_of_excess(Errors(errors / total, total), Errors(other_errors / others, others))
    assert chance == pytest.approx(expected, rel=1e-6)
