"""Literal inputs and their answers."""

import csv
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from raypad._metrics.rates import av_rank
from raypad.errors import InputError
from raypad.metrics import rates


def result_for(bona_fide, attacks, **options):
    labels = ["bona_fide"] * len(bona_fide) + ["print"] * len(attacks)
    return rates([*bona_fide, *attacks], labels, bootstrap=0, **options)


@pytest.mark.parametrize(
    ("bona_fide", "attacks", "eer", "bpcer10"),
    [
        ([20, 21], [22, 23], 0, 0),
        ([40, 41], [42, 43], 0, 0),
        ([3, 4], [1, 2], 1, 1),
        ([1, 1, 1], [1, 1], 0.5, 1),
        ([0.0, 0.0], [-0.0, -0.0], 0.5, 1),
        ([1, 2, 3, 5], [4, 6, 7, 8], 0.25, 0.25),
        ([1, float("nan")], [2, 3], 0.5, 0.5),
        ([1, 2], [3, float("-inf")], 0, 0),
    ],
)
def test_rates(bona_fide, attacks, eer, bpcer10):
    pooled = result_for(bona_fide, attacks).overall.pooled
    assert (pooled.eer, pooled.bpcer10) == (eer, bpcer10)


def test_constant_scores_are_not_ranked_on_merit():
    result = result_for([1, 1], [1, 1])
    assert result.unranked == "All finite scores are equal."
    assert result.unranked in result.overall.notes


def test_reversed_scores_are_warned_of_and_never_flipped():
    overall = result_for([3, 4], [1, 2]).overall
    assert overall.pooled.auc == 0
    assert "look reversed" in overall.notes[0]


def test_pooled_and_worst_species_are_named_apart():
    scores = [0] * 10 + [1] * 90 + [0] * 5 + [1] * 5
    labels = ["real"] * 10 + ["print"] * 90 + ["screen"] * 10
    errors = rates(scores, labels, threshold=0.5).overall.at["given"]
    assert (errors.apcer, errors.worst_apcer, errors.species) == (0.05, 0.5, {"print": 0, "screen": 0.5})
    assert (errors.bpcer, errors.acer, errors.hter) == (0, 0.25, 0.025)
    assert errors.bona_fide.interval == pytest.approx((0, 1 - 0.025**0.1))
    assert errors.species_counts["screen"].interval == pytest.approx((0.187086, 0.812914), abs=1e-6)


@pytest.mark.parametrize(("higher", "bpcer", "apcer"), [("attack", 1, 0), ("bona_fide", 0, 1)])
def test_a_score_at_the_threshold_is_the_class_that_higher_names(higher, bpcer, apcer):
    errors = result_for([0.5], [0.5], higher=higher, threshold=0.5).overall.at["given"]
    assert (errors.bpcer, errors.apcer) == (bpcer, apcer)


def test_a_country_of_attacks_has_no_eer_but_an_apcer_at_the_overall_threshold():
    table = {"score": [0, 1, 2, 3, 4, -1], "label": ["live"] * 2 + ["print"] * 4, "country": list("AAAABB")}
    only_attacks = rates(table).by["country"]["B"]
    assert only_attacks.pooled is None
    assert "No bona fide" in only_attacks.notes[0]
    assert only_attacks.at["eer"].apcer == 0.5


def test_differentials_at_one_threshold():
    # A: APCER 1/2, BPCER 0. B: APCER 1/4, BPCER 1/2.
    scores = [0, 0, 0, 1, 0, 1, 0, 1, 1, 1]
    labels = ["real"] * 2 + ["print"] * 2 + ["real"] * 2 + ["print"] * 4
    result = rates({"score": scores, "label": labels, "country": list("AAAABBBBBB")}, threshold=0.5)
    differential = result.differentials["country"]["given"]
    assert differential.fdr == 1 - 0.25 / 2 - 0.5 / 2
    assert differential.garbe == pytest.approx((1 / 3 + 1) / 2)


@pytest.fixture(scope="module")
def sliced_frame():
    """The result of a DataFrame with untidy spellings, sliced in every way."""
    frame = pd.DataFrame(
        {
            "Score": np.arange(12.0),
            "label": ["bonafide", "Print", "print "] * 4,
            "country": ["NA"] * 6 + ["Peru", "peru ", "Peru", None, None, None],
            "split": ["dev"] * 3 + ["test"] * 9,
        }
    )
    return rates(frame, by=["country", "country,split"], where="split=test", group={"south": ["peru", "NA"]})


def test_where_selects_rows(sliced_frame):
    assert sliced_frame.images.total == 9


def test_spellings_of_a_value_share_a_slice_and_empty_cells_are_unknown(sliced_frame):
    assert list(sliced_frame.by["country"]) == ["NA", "Peru", "unknown"]


def test_two_columns_are_crossed(sliced_frame):
    assert sliced_frame.by["country,split"]["Peru,test"].labels == {"bona_fide": 1, "print": 2}


def test_a_group_gathers_countries(sliced_frame):
    assert sliced_frame.by["country_group"]["south"].attacks == 4


def test_exclusion_drops_failures_and_still_reports_them():
    result = result_for([1, float("nan")], [2, 3], on_failure="exclude")
    assert result.overall.pooled.eer == 0
    assert result.overall.bpnrr == 0.5
    assert result.images.excluded == 1


@pytest.mark.parametrize("label", ["bonafied", "bona fides", "genuin", "2", "true"])
def test_a_doubtful_label_is_never_an_attack(label):
    with pytest.raises(InputError, match="--label-map"):
        rates([1, 2], [label, "print"])


def test_av_rank_agrees_with_the_2024_tables_but_for_their_two_misprints(shared):
    with (shared / "data" / "pad-idcard-2024-results.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["eer"] != "N/A"]
    differing = {}
    for row in rows:
        computed = av_rank({name: Fraction(row[name]) for name in ("bpcer10", "bpcer20", "bpcer100")})
        if abs(computed - Fraction(row["av_rank"])) > Fraction(1, 100):
            differing[row["subset"], row["model"]] = round(float(computed), 2)
    assert differing == {("GUA", "Anonymous_V2"): 76.05, ("PAN", "SecureID"): 97.65}
