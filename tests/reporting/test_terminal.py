"""What a run prints at its end."""

import re

import pytest

from raypad._reporting import terminal
from raypad._reporting.terminal.summary import show_run
from raypad.metrics import MetricsConfig, metrics
from raypad.results import Change, Execution, Movement
from tests.support.data import random_scores, write_csv

ONE_SCREEN = 24


@pytest.fixture(autouse=True)
def _as_in_a_log(monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)


@pytest.fixture(scope="module")
def scores(tmp_path_factory):
    """Two models' files. Both are poor on screens, and worst of all in MEX."""
    folder = tmp_path_factory.mktemp("scores")
    files = []
    for name, shift in (("good", 4), ("poor", 2)):
        rows = random_scores(240, shift=shift)
        for row in rows:
            if row["label"] == "screen":
                row["score"] -= 4 if row["country"] == "MEX" else 1
        files.append(write_csv(folder / f"{name}.csv", rows))
    return files


@pytest.fixture(scope="module")
def run(scores):
    return metrics(MetricsConfig(scores=scores, bootstrap=20))


@pytest.fixture
def printed(capsys):
    def show(run, **options):
        capsys.readouterr()
        show_run(run, **options)
        return capsys.readouterr().out

    return show


def rows_of(text):
    """Each line as its cells, which two spaces or more keep apart."""
    return [re.split(r"\s{2,}", line.strip()) for line in text.splitlines()]


def percent(rate):
    return f"{100 * rate:.2f}"


def changed(run, **fields):
    """The run, with these fields replaced in every result."""
    return run.model_copy(update={"results": [result.model_copy(update=fields) for result in run.results]})


def test_a_run_ends_with_one_screen_that_says_where_the_report_is(cli, scores, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    ran = cli("metrics", *scores, "--bootstrap", 20, "--out", tmp_path, "--no-tracking")
    lines = ran.out.splitlines()
    (report,) = tmp_path.glob("runs/*/report.html")
    assert len(lines) <= ONE_SCREEN
    assert "scores: 120 bona fide images and 120 attacks of 2 species, from 3 countries." in lines
    assert "A higher score means attack." in lines
    assert lines[-1] == f"Report: {report}"


def test_a_baseline_that_does_best_is_called_best(cli, scores):
    text = cli("metrics", *scores, "--baseline", "good", "--bootstrap", 20).out
    answer, _, ranking = text.partition("lower is better")
    assert "good turns away" in answer
    assert re.search(r"^1 +poor", ranking, re.M)


def test_the_leaderboard_has_each_models_rank_and_rates(run, printed):
    rows = rows_of(printed(run))
    for rank, result in enumerate(run.results, 1):
        pooled = result.overall.pooled
        rates = [pooled.av_rank, pooled.eer, pooled.bpcer10, pooled.bpcer20, pooled.bpcer100]
        assert [str(rank), result.model, *map(percent, rates), percent(result.overall.worst_species.av_rank)] in rows


def test_a_slice_with_attacks_only_is_named_as_weakest_once_its_counts_support_it(cli, tmp_path):
    def printed_with(count):
        unseen = [
            {"filename": f"new{number}.jpg", "label": "print", "country": "ESP", "subject": f"new{number}", "score": -9}
            for number in range(count)
        ]
        ran = cli("metrics", write_csv(tmp_path / "a.csv", random_scores(240) + unseen), "--bootstrap", 0)
        return " ".join(ran.out.split())

    assert "ESP" not in printed_with(1)
    assert "15 of 15 print attacks from ESP (100%)" in printed_with(15)


def test_a_warning_that_models_share_is_said_once(run, printed):
    good, poor = changed(run, notes=["Shared."]).results
    third = poor.model_copy(update={"model": "third", "notes": ["Its own."]})
    text = printed(run.model_copy(update={"results": [good, poor, third]}))
    too_few_attacks = good.overall.notes[0]
    assert text.count(too_few_attacks) == 1
    assert f"All models: {too_few_attacks}" in text
    assert "\ngood, poor: Shared.\n" in text
    assert "\nthird: Its own.\n" in text


def test_a_warning_names_its_datasets_unless_it_holds_for_all(run, printed):
    in_the_field = changed(run, dataset="field", notes=["Only here."]).results
    text = printed(run.model_copy(update={"results": run.results + in_the_field}))
    too_few_attacks = run.results[0].overall.notes[0]
    assert f"\nAll models: {too_few_attacks}\n" in text
    assert "\nAll models on field: Only here.\n" in text


def test_verbose_gives_the_rest(cli, scores):
    command = ("metrics", *scores, "--bootstrap", 20)
    brief = cli(*command).out
    verbose = cli(*command, "--verbose").out
    for detail in ("PAN", "AUC", "GARBE", "95% intervals"):
        assert detail not in brief
        assert detail in verbose


@pytest.mark.parametrize(
    ("flag", "value", "key", "name"),
    [
        ("--bpcer", "1%", "apcer_at_bpcer0.01", "BPCER 1%"),
        ("--ap", 50, "bpcer50", "BPCER50"),
        ("--ap", 10, "bpcer10", "BPCER10"),
        ("--threshold", 0.25, "given", "given"),
    ],
)
@pytest.mark.parametrize("switches", [(), ("--verbose",)])
def test_a_threshold_that_was_asked_for_is_always_shown(cli, scores, flag, value, key, name, switches):
    command = ("metrics", scores[0], "--bootstrap", 0, flag, value)
    result = cli(*command, "--json").result
    errors = result["overall"]["at"][key]
    rule = f"score >= {result['thresholds'][key]['value']!r}"
    row = ["good", name, rule, percent(errors["apcer"]), percent(errors["bpcer"])]
    assert row in rows_of(cli(*command, *switches).out)


def test_thresholds_of_a_development_set_are_shown(cli, scores):
    ran = cli("metrics", scores[0], "--dev", scores[1], "--bpcer", "5%", "--bootstrap", 0)
    names = [row[1] for row in rows_of(ran.out) if row[0] == "good"]
    assert names == ["development BPCER 5%", "development EER", "BPCER 5%"]


def test_each_direction_is_named_with_its_models(cli, scores):
    text = cli("metrics", *scores, "--higher", "poor=bona_fide", "--threshold", 0, "--bootstrap", 0).out
    assert "A higher score means attack for good." in text
    assert "A higher score means bona fide for poor." in text
    assert re.search(r"Attack if.*\n.*\ngood ", text)
    assert re.search(r"Bona fide if.*\n.*\npoor ", text)


def test_by_gives_a_row_for_each_slice(cli, scores):
    command = ("metrics", scores[0], "--bootstrap", 0, "--by", "country", "--threshold", 1)
    rows = rows_of(cli(*command).out)
    for country, rates in cli(*command, "--json").result["by"]["country"].items():
        errors = rates["at"]["given"]
        figures = [rates["pooled"]["av_rank"], rates["pooled"]["eer"], errors["apcer"], errors["bpcer"]]
        assert [country, "40", "40", *map(percent, figures)] in rows


def test_slices_of_several_models_name_the_model(run, printed):
    starts = [row[:2] for row in rows_of(printed(run, with_slices=True))]
    assert ["PAN", "good"] in starts
    assert ["PAN", "poor"] in starts


def test_of_many_slices_the_weakest_are_listed(cli, scores):
    command = ("metrics", scores[0], "--bootstrap", 0, "--by", "subject")
    text = cli(*command).out
    errors = [rates["at"]["eer"] for rates in cli(*command, "--json").result["by"]["subject"].values()]
    highest = [100 * max(one["apcer"], one["bpcer"]) for one in errors]
    listed = [max(map(float, row[-2:])) for row in rows_of(text) if row[0].startswith("subject: ")]
    assert "These are the weakest 30 rows of 60." in text
    assert listed == sorted(highest, reverse=True)[:30]


def test_a_failed_gate_is_shown(cli, tmp_path):
    rows = random_scores(40)
    rows[0]["score"] = ""
    ran = cli("metrics", write_csv(tmp_path / "a.csv", rows), "--max-failures", 0, "--bootstrap", 0)
    assert ran.code == 3
    assert "Gate failed for a on scores: 1 of 40 images failed" in ran.out


def test_decoders_are_counted_unless_pillow_took_every_image(run, printed):
    on_cpus = changed(run, execution=Execution(decoders={"pillow": 240}))
    on_gpus = changed(run, execution=Execution(decoders={"pillow": 1, "nvimgcodec": 239}))
    assert "decoded" not in printed(on_cpus)
    assert "All models: nvimgcodec decoded 239 images, pillow decoded 1 image.\n" in printed(on_gpus)


def test_several_datasets_are_one_matrix(run, printed):
    both = run.model_copy(update={"results": run.results + changed(run, dataset="field").results})
    av_rank = percent(run.results[0].overall.pooled.av_rank)
    assert ["good", av_rank, av_rank] in rows_of(printed(both))
    assert "AV_rank (%, lower is better)" in printed(both)
    assert "BPCER100  " not in printed(both)
    assert printed(both, verbose=True).count("all attacks pooled") == 2


def test_what_changed_is_summed_up(run, printed):
    movements = [
        Movement(slice="", view="pooled", rate="eer", before=0.1, after=0.125),
        Movement(slice="country=CHL", view="pooled", rate="eer", before=0.1, after=0.2),
    ]
    change = Change(
        model="good",
        dataset="scores",
        previous_run="yesterday",
        model_changed=False,
        shards_added=["s3://field/june.parquet"],
        shards_replaced=[],
        shards_removed=[],
        new_species=["pvc"],
        new_countries=[],
        movements=movements,
        new_images=run.results[0].overall.at,
    )
    rescored = run.model_copy(update={"changes": [change]})
    text = printed(rescored)
    assert "scores since run yesterday\n1 shard added: 'june.parquet'.\nNew species: pvc.\n" in text
    assert "+2.50" in text
    assert "country=CHL" not in text
    assert "country=CHL" in printed(rescored, verbose=True)


def test_matching_ends_with_one_screen_too(cli, tmp_path):
    rows = []
    for probe in range(6):
        for reference in range(6):
            score = (probe * 7 + reference) % 5 + (3 if probe == reference else 0)
            rows.append({"probe_subject": probe, "reference_subject": reference, "score": score})
    command = ("matching", write_csv(tmp_path / "m.csv", rows), "--threshold", 3.5, "--bootstrap", 0)
    text = cli(*command).out
    assert "a higher score means genuine" in text
    assert "score >= 3.5" in text
    assert "The zoo" not in text
    assert "The zoo" in cli(*command, "--verbose").out


@pytest.mark.parametrize("width", [40, 80, 120])
def test_a_wide_table_fits_the_terminal_and_loses_no_digit(capsys, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    numbers = [f"{100 + column}.25" for column in range(14)]
    headers = ["model", *(f"APCER of species {column}" for column in range(14))]
    terminal.table("Wide", headers, [["a_very_long_name_of_a_model", *numbers]])
    text = capsys.readouterr().out
    assert max(map(len, text.splitlines())) <= width
    assert re.findall(r"\d+\.\d+", text) == numbers
