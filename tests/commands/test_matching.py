"""What `raypad matching` reads, refuses and publishes. The tests of its rates are in tests/matching."""

import json
import os
import socket

import pytest

from raypad._matching import plots
from raypad.matching import MatchingConfig, matching
from tests.matching.comparisons import PLAIN_HEADER, random_comparisons, write_lines
from tests.support.commands import run_apart
from tests.support.data import write_csv


@pytest.fixture
def plain_table(tmp_path):
    return write_lines(tmp_path / "matcher.csv", PLAIN_HEADER, "a,a,1", "a,b,0")


@pytest.fixture
def two_matchers(tmp_path):
    """The first has a name that a page must escape."""
    return [
        write_csv(tmp_path / "<b>.csv", random_comparisons(seed=0)),
        write_csv(tmp_path / "other.csv", random_comparisons(seed=1)),
    ]


def test_two_plain_lists_of_distances(cli, tmp_path):
    genuine = write_lines(tmp_path / "genuine.txt", "0,1", "0,2", "0,3", "0,6")  # no header, and decimal commas
    impostor = write_lines(tmp_path / "impostor.csv", "score", "0.4", "0.7", "0.8", "0.9")
    finished = cli("matching", "--genuine", genuine, "--impostor", impostor, "--higher", "impostor", "--json")
    assert finished.json["kind"] == "matching"
    overall = finished.result["overall"]
    assert overall["genuine"] == 4
    assert overall["impostor"] == 4
    assert overall["eer"] == 0.25
    assert overall["fnmr_at_fmr"]["0.01"] == 0.25


def test_where_selects_the_rows_of_every_part_of_the_result(cli, tmp_path):
    rows = random_comparisons(seed=0)
    everything = write_csv(tmp_path / "everything.csv", rows)
    only_a = write_csv(tmp_path / "only_a.csv", [row for row in rows if row["country"] == "A"])
    selected = cli("matching", everything, "--where", "Country=a", "--bootstrap", 0, "--json").result
    expected = cli("matching", only_a, "--bootstrap", 0, "--json").result
    for part in ("overall", "by", "identification", "zoo"):
        assert selected[part] == expected[part]


def test_headers_in_words_and_accents_under_an_ascii_locale(tmp_path):
    lines = ("Probe Subject,Reference Subject,Country,Score", "a,a,Perú,0.9", "a,b,Perú,0.1")
    scores = write_lines(tmp_path / "matcher.csv", *lines)
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = run_apart("matching", scores, "--json", env=ascii_only).result
    assert result["by"]["country"]["Perú"]["eer"] == 0


def test_no_input_is_refused(cli):
    assert cli("matching").refused("--genuine")


@pytest.mark.parametrize(("flags", "words"), [(["--attempts", 2], "'transaction'"), (["--fmr", 0], "--fmr")])
def test_a_flag_that_cannot_apply_is_refused(cli, plain_table, flags, words):
    assert cli("matching", plain_table, *flags).refused(words)


def test_an_unclear_enrolment_is_refused(cli, plain_table, tmp_path):
    enrolment = write_lines(tmp_path / "enrolment.csv", "subject,enrolled", "a,maybe")
    assert cli("matching", plain_table, "--enrolment", enrolment).refused("'maybe'")


@pytest.mark.parametrize(
    ("lines", "words"),
    [([PLAIN_HEADER, "a,,1"], "no reference_subject"), (["probe,score", "a,1"], "no column 'probe_subject'")],
)
def test_a_table_that_does_not_name_both_subjects_is_refused(cli, tmp_path, lines, words):
    assert cli("matching", write_lines(tmp_path / "matcher.csv", *lines)).refused(words)


def test_the_report_shows_each_matcher_and_fits_a_phone(browser, two_matchers, tmp_path):
    run = matching(MatchingConfig(scores=two_matchers, out=tmp_path / "store", tracking=False, bootstrap=20))
    with browser.new_page(viewport={"width": 380, "height": 800}) as page:
        page.goto((tmp_path / "store" / "runs" / run.run / "report.html").as_uri())
        assert page.locator("figcaption").all_inner_texts() == ["DET", "CMC", "Scores", "Zoo", "Scores", "Zoo"]
        assert page.locator("h3").first.inner_text() == "<b>"
        assert page.locator("dt:text('Crew size') + dd").inner_text() == "12 subjects"
        assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_the_iapmr_is_logged_by_species(cli, mlflow_server, tmp_path):
    from mlflow import MlflowClient

    lines = (f"{PLAIN_HEADER},attack_type", "a,a,0.9,", "a,b,0.1,", "a,a,1,print", "a,a,0,screen")
    tracking = ("--tracking-uri", mlflow_server, "--experiment", "attacked faces")
    cli("matching", write_lines(tmp_path / "m.csv", *lines), "--out", tmp_path / "store", *tracking)
    client = MlflowClient(mlflow_server)
    (run,) = client.search_runs([client.get_experiment_by_name("attacked faces").experiment_id])
    assert run.data.metrics["at/eer/iapmr"] == 0.5
    assert run.data.metrics["at/eer/species/print/iapmr"] == 1


def test_each_matcher_gets_a_run_in_mlflow(cli, mlflow_server, two_matchers, tmp_path):
    from mlflow import MlflowClient

    tracking = ("--tracking-uri", mlflow_server, "--experiment", "faces")
    finished = cli("matching", *two_matchers, "--out", tmp_path / "store", *tracking, "--bootstrap", 0, "--json")
    client = MlflowClient(mlflow_server)
    runs = client.search_runs([client.get_experiment_by_name("faces").experiment_id])
    logged_eers = {run.data.metrics["by/country/A/eer"] for run in runs}
    assert logged_eers == {result["by"]["country"]["A"]["eer"] for result in finished.json["results"]}


@pytest.mark.slow
def test_the_results_are_printed_when_mlflow_is_down(cli, plain_table, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        _, port = not_listening.getsockname()
        tracking = ("--tracking-uri", f"http://127.0.0.1:{port}")
        finished = cli("matching", plain_table, "--out", tmp_path / "store", *tracking, "--bootstrap", 0)
    assert finished.code == 1
    assert "Verification (%, lower is better)" in finished.out
    assert "MLflow" in finished.err
    assert "The results are written" in finished.err


def test_the_results_survive_a_fault_in_the_page(plain_table, tmp_path, monkeypatch):
    def faulty_plot(evaluations):
        raise ZeroDivisionError("a bug in a figure")

    monkeypatch.setattr(plots, "det", faulty_plot)
    with pytest.raises(ZeroDivisionError):
        matching(MatchingConfig(scores=plain_table, out=tmp_path / "store", tracking=False, bootstrap=0))
    (results_file,) = (tmp_path / "store").glob("runs/*/results.json")
    (result,) = json.loads(results_file.read_text())["results"]
    assert result["overall"]["eer"] == 0


def test_raypad_report_says_that_it_cannot_rebuild_a_matching_run(cli, plain_table, tmp_path):
    matching(MatchingConfig(scores=plain_table, out=tmp_path / "store", tracking=False, bootstrap=0))
    assert cli("report", tmp_path / "store", "--out", tmp_path / "report").refused("matching run")


def test_one_column_may_name_targets_nontargets_and_attacks(cli, tmp_path):
    rows = "a,a,target,9\nb,b,target,8\na,b,nontarget,2\nb,a,nontarget,1\na,a,spoof,9\nb,b,spoof,0\n"
    (tmp_path / "p.csv").write_text("probe_subject,reference_subject,key,score\n" + rows)
    ran = cli("matching", tmp_path / "p.csv", "--column", "attack_type=key", "--bootstrap", 0, "--json")
    overall = ran.result["overall"]
    assert (overall["genuine"], overall["impostor"], overall["at"]["eer"]["iapmr"]) == (2, 2, 0.5)
