"""What results give in a notebook: curves, DataFrames and what they show."""

import base64
import io
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from raypad.errors import InputError
from raypad.metrics import MetricsConfig, metrics, rates
from raypad.report import read_run
from raypad.results import Result
from tests.reporting.reports import stored_run
from tests.support.data import random_scores, write_csv


@pytest.fixture(scope="module")
def frame():
    return pd.DataFrame(random_scores(120))


@pytest.fixture(scope="module")
def result(frame):
    return rates(frame, threshold=1, ap=50, bootstrap=20)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scores")
    models = {"<i>$good": random_scores(80, shift=3), "poor": random_scores(80, shift=1)}
    models["flat"] = [row | {"score": 1} for row in models["poor"]]
    scores = [write_csv(folder / f"{name}.csv", rows) for name, rows in models.items()]
    return metrics(MetricsConfig(scores=scores, bootstrap=0))


def texts_in_plot(html):
    (encoded,) = re.findall(r'<img src="data:image/svg\+xml;base64,([^"]+)"', html)
    return set(ElementTree.fromstring(base64.b64decode(encoded)).itertext())


@pytest.mark.parametrize("higher", ["attack", "bona_fide"])
@pytest.mark.parametrize("species", [None, "screen"])
def test_each_threshold_of_a_curve_gives_its_rates(frame, higher, species):
    scores = frame["score"].round(1).to_numpy(copy=True)
    scores[:4] = np.nan
    is_bona_fide = (frame["label"] == "bona_fide").to_numpy()
    is_attack = (frame["label"] == species).to_numpy() if species else ~is_bona_fide

    curve = rates(scores, frame["label"], higher=higher, bootstrap=0).curve(species)
    assert len(curve) == 1 + len(np.unique(scores[(is_attack | is_bona_fide) & np.isfinite(scores)]))
    for point in curve.itertuples():
        accepted = scores < point.threshold if higher == "attack" else scores >= point.threshold
        assert (point.apcer, point.bpcer) == (accepted[is_attack].mean(), (~accepted[is_bona_fide]).mean())


def test_an_unknown_species_is_refused_with_the_known_ones(result):
    with pytest.raises(InputError, match="'print', 'screen'"):
        result.curve("mask")


def test_a_result_as_a_dataframe(result):
    table = result.to_pandas().set_index(["slice", "view", "species"])
    whole = table.iloc[0]
    assert (whole.eer, whole.bpcer50) == (result.overall.pooled.eer, result.overall.pooled.bpcer50)
    assert (whole.eer_low, whole.eer_high) == result.overall.pooled.intervals["eer"]
    assert (whole.threshold, whole.acer) == ("given", result.overall.at["given"].acer)

    mexico = result.by["country"]["MEX"]
    screens = table.loc["MEX", "species", "screen"]
    assert (screens.auc, screens.apcer) == (mexico.species["screen"].auc, mexico.at["given"].species["screen"])
    assert not table.isna().all().any()


def test_a_run_as_a_dataframe(run):
    table = run.to_pandas()
    assert table[["model", "rank"]].to_numpy().tolist() == [["<i>$good", 1], ["poor", 2], ["flat", 3]]
    assert table["av_rank"][:2].tolist() == [result.overall.pooled.av_rank for result in run.results[:2]]
    assert np.isnan(table["av_rank"][2])
    assert "eer_low" not in table


def test_a_result_shows_its_rates_its_warnings_and_its_curves(result):
    html = result._repr_html_()
    assert f">{100 * result.overall.species['screen'].eer:.2f}<" in html
    assert result.overall.notes[0] in html
    assert ">MEX<" in html
    assert {"all attacks", "print", "screen", "APCER (%)"} <= texts_in_plot(html)


def test_a_run_shows_its_ranking_and_names_stay_text(run):
    html = run._repr_html_()
    assert "&lt;i&gt;$good" in html
    assert "<i>" not in html
    assert {"<i>$good", "poor"} <= texts_in_plot(html)


def test_ipython_gets_a_short_text(result):
    class Printer(io.StringIO):
        text = io.StringIO.write

    printer = Printer()
    result._repr_pretty_(printer, False)
    assert f"{100 * result.overall.pooled.eer:.2f}" in printer.getvalue()
    assert len(printer.getvalue()) < len(repr(result)) / 4


def test_a_result_that_was_read_back_is_equal_and_says_that_it_has_no_curve(result):
    read_back = Result.model_validate_json(result.model_dump_json())
    assert read_back == result
    assert "has no curves" in read_back._repr_html_()
    with pytest.raises(InputError, match="read from a file"):
        read_back.curve()


@pytest.mark.parametrize("higher", ["attack", "bona_fide"])
def test_a_stored_run_is_read_with_its_curves(tmp_path, frame, higher):
    run = read_run(stored_run(tmp_path, {"a": frame.to_dict("records")}, higher=higher, bootstrap=0))
    (result,) = run.results
    for shown in (run, result):
        assert "screen" in texts_in_plot(shown._repr_html_())
        assert "no curves" not in shown._repr_html_()

    curve = result.curve("screen")
    assert len(curve) > 50
    assert curve["apcer"].is_monotonic_increasing
    for point in curve.itertuples():
        accepted = (frame["score"] >= point.threshold) == (higher == "bona_fide")
        assert point.apcer == accepted[frame["label"] == "screen"].mean()
        assert point.bona_fide_rejected == (~accepted[frame["label"] == "bona_fide"]).sum()


def test_fairness_is_not_shown_as_percent_nor_as_an_empty_column(result, frame):
    assert "FDR and GARBE compare the countries, and run from 0 to 1" in result._repr_html_()
    assert "GARBE" not in rates(frame["score"], frame["label"], bootstrap=0)._repr_html_()


def test_attacks_alone_show_their_errors_and_no_plot():
    html = rates([0.1, 0.9, 0.8, 0.7], ["print"] * 4, threshold=0.5, bootstrap=0)._repr_html_()
    assert ">25.00<" in html
    assert "<img" not in html
