"""The answer that a report opens with claims no more than its counts and intervals support."""

import pytest

from raypad._matching import opening as matching_opening
from raypad._reporting import notes, opening
from raypad._reporting.formatting import about
from raypad._reporting.leaderboard import leaderboards_of_run
from raypad.matching import MatchingConfig, matching
from raypad.metrics import MetricsConfig, metrics
from raypad.results import CrossValidation, Fold, Spread
from tests.matching.comparisons import random_comparisons
from tests.support.data import write_csv


def ladder(shift, count=100):
    """Bona fide images score 0, 1, 2 and so on, and attacks the same plus `shift`.

    Of 100 each, stopping 95 attacks then turns away 95 - `shift` bona fide images.
    """
    rows = []
    for number in range(count):
        rows.append({"filename": f"b{number}", "label": "bona_fide", "score": number})
        rows.append({"filename": f"a{number}", "label": "print", "score": number + shift})
    return rows


@pytest.fixture
def run_of(tmp_path):
    def run(rows_by_model, bootstrap=50, **options):
        scores = [write_csv(tmp_path / f"{model}.csv", rows) for model, rows in rows_by_model.items()]
        made = metrics(MetricsConfig(scores=scores, bootstrap=bootstrap, **options))
        return on_dataset(made, "cards")

    return run


def on_dataset(run, dataset):
    return run.model_copy(
        update={
            "results": [result.model_copy(update={"dataset": dataset}) for result in run.results],
            "comparisons": [gap.model_copy(update={"dataset": dataset}) for gap in run.comparisons],
        }
    )


def said(*runs):
    """The headline, and the rest as one text."""
    answer = opening.answer([leaderboard for run in runs for leaderboard in leaderboards_of_run(run)])
    return answer.headline, " ".join(answer.paragraphs)


def test_a_baseline_that_beats_the_first_rank_is_the_answer(run_of):
    headline, rest = said(run_of({"entry": ladder(10), "old": ladder(55)}, baseline="old"))
    assert headline == "The baseline, old, is the better of the 2 detectors on cards."
    assert "To stop 95% of attacks, old turns away 40% of genuine cards. That is 40 of 100 images." in rest
    assert "The lead over entry is real" in rest


def test_a_baseline_that_is_best_everywhere_is_called_the_baseline(run_of):
    run = run_of({"entry": ladder(10), "old": ladder(55)}, baseline="old")
    assert said(run, on_dataset(run, "again"))[0] == "The baseline, old, is the best detector on both datasets."


@pytest.mark.parametrize(
    ("on_failure", "sentence"),
    [("reject", "It could not score 30 images. Those count as stopped"), ("exclude", "This leaves out 30 images")],
)
def test_the_cost_says_what_became_of_images_with_no_score(run_of, on_failure, sentence):
    crashes = [{"filename": f"c{number}", "label": "print", "score": "nan"} for number in range(30)]
    assert sentence in said(run_of({"a": ladder(55) + crashes}, on_failure=on_failure, bootstrap=0))[1]


def test_a_lead_within_chance_is_not_called_best(run_of):
    shuffled = [row | {"score": 151 - row["score"]} if row["label"] == "print" else row for row in ladder(0)]
    headline, rest = said(run_of({"a": ladder(53), "b": shuffled, "c": ladder(10)}))
    assert headline == "a does best of the 3 detectors on cards, but its lead could be chance."
    assert "The lead over c is real" in rest
    assert "The lead over b could be chance" in rest


@pytest.mark.parametrize(
    ("models", "bootstrap", "ending"),
    [
        ({"a": ladder(55), "b": ladder(55), "c": ladder(10)}, 0, "a and b tie for best on cards."),
        ({"a": ladder(55), "b": ladder(10)}, 0, "but its lead was not tested against chance."),
        ({"a": ladder(55), "b": ladder(-90)}, 50, "but the comparison is in doubt."),
        ({"a": ladder(50, count=40), "b": ladder(2, count=40)}, 50, "but 40 attacks make a rough test."),
    ],
)
def test_the_headline_has_its_own_doubt(run_of, models, bootstrap, ending):
    headline, _ = said(run_of(models, bootstrap=bootstrap))
    assert headline.endswith(ending)


def test_the_only_usable_model_is_not_called_best(run_of):
    constant = [row | {"score": 1} for row in ladder(0)]
    headline, rest = said(run_of({"a": ladder(55), "flat": constant}, bootstrap=0))
    assert headline == "To stop 95% of attacks, a turns away 40% of genuine cards."
    assert "flat gave no usable scores." in rest
    assert "likely" not in rest
    assert said(run_of({"flat": constant}, bootstrap=0))[0] == "No detector gave usable scores on cards."


@pytest.mark.parametrize(("count", "stopped"), [(20, "95%"), (19, "90%"), (8, "75%")])
def test_the_cost_is_at_a_rate_that_the_attacks_can_measure(run_of, count, stopped):
    headline, _ = said(run_of({"a": ladder(4, count)}, bootstrap=0))
    assert headline.startswith(f"To stop {stopped} of attacks")


def test_reversed_scores_are_said_to_be_no_better_than_a_guess_and_lead_the_warnings(run_of):
    run = run_of({"few": ladder(9, count=30), "reversed": ladder(-20, count=30)}, bootstrap=0)
    first_warning, _ = notes.on_the_page(leaderboards_of_run(run), public=False)[0]
    assert first_warning.startswith("The scores look reversed")
    _, rest = said(run.model_copy(update={"results": run.results[1:]}))
    assert "A blind guess would do as well." in rest


def test_a_species_that_the_pooled_rate_hides_is_named_for_older_runs_too(run_of):
    screens = [{"filename": f"s{number}", "label": "screen", "score": -1} for number in range(20)]
    run = run_of({"a": ladder(100) + screens}, bootstrap=0)
    assert "Where it is weakest, it lets through 20 of 20 screen attacks (100%)." in said(run)[1]
    older = run.model_copy(update={"results": [run.results[0].model_copy(update={"weak_spots": None})]})
    assert said(older) == said(run)


def test_attacks_alone_give_no_verdict(run_of):
    attacks = [row for row in ladder(0) if row["label"] == "print"]
    headline, rest = said(run_of({"a": attacks}, threshold=30, bootstrap=0))
    assert headline == "cards has no genuine cards, so it cannot show how good a detector is."
    assert rest == "At the setting given for it, a lets through 30% of attacks."


def test_several_datasets_have_one_best_only_if_each_says_so(run_of):
    first = run_of({"a": ladder(55), "b": ladder(10)})
    turned = on_dataset(run_of({"a": ladder(10), "b": ladder(55)}, bootstrap=0), "turned")
    untested = on_dataset(first.model_copy(update={"comparisons": []}), "untested")
    assert said(first, on_dataset(first, "again"))[0] == "a is the best detector on both datasets."
    assert said(first, turned)[0] == "No one detector does best on both datasets."
    assert said(first, turned)[1].startswith("To stop 95% of attacks, a turns away 40% of genuine cards on cards.")
    assert said(first, untested)[0].endswith("but its lead is sure on 1 of them.")

    strangers = on_dataset(run_of({"c": ladder(10), "d": ladder(55)}, bootstrap=0), "other")
    assert said(first, strangers)[0].startswith("No detector was scored on both datasets")

    only_a = [
        first.model_copy(update={"results": first.results[:1]}),
        turned.model_copy(update={"results": turned.results[1:]}),
    ]
    assert said(*only_a)[0] == "To stop 95% of attacks, a turns away 85% of genuine cards on turned."


def test_a_cross_validation_answers_at_the_thresholds_of_training(run_of):
    rates = {"CHL": {"dev_eer/apcer": 0.2, "dev_eer/bpcer": 0.1}, "MEX": {"dev_eer/apcer": 0.6}}
    sizes = {"model": "", "training_images": 9, "validation_images": 9, "test_images": 50}
    crossval = CrossValidation(
        hold_out="country",
        folds=[Fold(held_out=country, rates=its_rates, **sizes) for country, its_rates in rates.items()],
        summary={
            "dev_eer/apcer": Spread(folds=2, mean=0.4, standard_deviation=0.28, lowest=0.2, highest=0.6),
            "dev_eer/bpcer": Spread(folds=1, mean=0.1, standard_deviation=None, lowest=0.1, highest=0.1),
        },
    )
    headline, rest = said(run_of({"a": ladder(55)}, bootstrap=0).model_copy(update={"crossval": crossval}))
    assert "a lets through 40% of attacks and turns away 10% of genuine cards" in headline
    assert "from 20% (CHL) to 60% (MEX). Genuine cards turned away could be counted in only 1 of them." in rest


def test_a_public_report_still_warns_of_images_that_trained_the_model(run_of):
    run = run_of({"a": ladder(55), "b": ladder(10)})
    images = run.results[0].images.model_copy(update={"seen_in_training": 7})
    run = run.model_copy(update={"results": [run.results[0].model_copy(update={"images": images}), run.results[1]]})
    assert said(run)[0].endswith("but the comparison is in doubt.")
    warning, model = notes.on_the_page(leaderboards_of_run(run), public=True)[0]
    assert (model, warning) == ("a", "7 images trained or validated the model, so its rates flatter it.")


@pytest.mark.parametrize(
    ("rate", "text"),
    [
        (0, "0%"),
        (0.00004, "0.004%"),
        (0.0567, "5.7%"),
        (0.404, "40%"),
        (0.95, "95%"),
        (0.99996, "99.996%"),
        (1, "100%"),
    ],
)
def test_a_share_in_a_sentence_is_not_rounded_to_none_or_all(rate, text):
    assert about(rate) == text


def test_matchers_are_compared_with_rank_1_and_at_a_measurable_fmr(tmp_path):
    noisy = random_comparisons(seed=0)
    perfect = [row | {"score": int(row["probe_subject"] == row["reference_subject"])} for row in noisy]
    scores = [write_csv(tmp_path / "noisy.csv", noisy), write_csv(tmp_path / "perfect.csv", perfect)]
    results = matching(MatchingConfig(scores=scores, bootstrap=0)).results
    headline, paragraphs = matching_opening.answer(results)
    assert headline == "perfect does best of the 2 matchers, but its lead was not tested against chance."
    assert paragraphs[0].startswith("To stop 99% of impostors, perfect turns away 0% of genuine attempts.")
    assert "perfect puts the right one first (rank 1) in 100% of 20 searches" in paragraphs[-1]

    def with_interval(result, interval):
        overall = result.overall.model_copy(update={"intervals": {"eer": interval}})
        return result.model_copy(update={"overall": overall})

    for highest, ending in [(0.04, "is the better of the 2 matchers."), (0.06, "chance is not ruled out.")]:
        compared = [with_interval(results[0], (0.05, 0.3)), with_interval(results[1], (0, highest))]
        assert matching_opening.answer(compared).headline.endswith(ending)
