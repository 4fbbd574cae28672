"""`raypad metrics` on labels and scores that come in other shapes than one file of each."""

import pytest

from raypad._datasets import tables
from raypad.metrics import MetricsConfig, metrics
from tests.support.commands import rates_of
from tests.support.data import random_scores, write_csv

QUICK = ("--bootstrap", 0, "--json")
ROWS = [{name: row[name] for name in ("filename", "label", "score")} for row in random_scores(40)]


@pytest.fixture(params=[4_000_000, 16], ids=["one part", "many parts"])
def table(request, tmp_path, monkeypatch):
    """Writes a CSV whose columns are functions of each of the rows."""
    monkeypatch.setattr(tables, "PART_ROWS", request.param)

    def write(name, *kept, rows=ROWS, **columns):
        written = [{key: row[key] for key in kept} | {key: of(row) for key, of in columns.items()} for row in rows]
        return write_csv(tmp_path / name, written)

    return write


@pytest.fixture
def plain(cli, tmp_path):
    return rates_of(cli("metrics", write_csv(tmp_path / "plain.csv", ROWS), *QUICK).result)


def test_the_terminal_and_the_report_say_how_labels_were_read(cli, tmp_path):
    (tmp_path / "s.csv").write_text("label,score\n0,1\n1,2\n1,3\n")
    ran = cli("metrics", tmp_path / "s.csv", "--bootstrap", 0, "--out", tmp_path / "store", "--no-tracking")
    (report,) = tmp_path.glob("store/runs/*/report.html")
    for text in (ran.out, report.read_text()):
        assert "0 read as bona fide (1 row), 1 as attack (2)" in text
        assert "--label-map" in text


def test_joining_by_stem_is_offered_and_gives_the_plain_result(cli, table, plain):
    labels = ("--labels", table("l.csv", "filename", "label"))
    first = table("a.csv", "score", filename=lambda row: f"C:\\data\\{row['filename']}")
    second = table("b.csv", "score", filename=lambda row: row["filename"].removesuffix(".jpg"))
    assert cli("metrics", first, *labels).refused("--join stem")
    results = cli("metrics", first, second, *labels, "--join", "stem", *QUICK).json["results"]
    assert [rates_of(result) for result in results] == [plain, plain]
    assert "join:stem" in results[0]["signature"]


def test_two_files_with_one_stem_are_refused(cli, table):
    scores = table("a.csv", "filename", "score", rows=[*ROWS, ROWS[0] | {"filename": "other/0.png"}])
    ran = cli("metrics", scores, "--labels", table("l.csv", "filename", "label"), "--join", "stem")
    assert ran.refused("'0.jpg'", "'other/0.png'", "a.csv")


def test_joining_by_row_needs_equal_lengths(cli, table, plain):
    scores = table("a.csv", "score")
    assert cli("metrics", scores, "--labels", table("l.csv", "label")).refused("--join row")
    by_row = ("metrics", scores, "--join", "row", *QUICK, "--labels")
    assert cli(*by_row, table("l.csv", "label")).result["overall"] == plain["overall"]
    assert rates_of(cli(*by_row, table("l.csv", "filename", "label")).result) == plain
    assert cli(*by_row, table("l.csv", "label", rows=ROWS[1:])).refused("40 rows", "39")


def test_a_models_own_verdicts_label_no_image(cli, table):
    verdicts = [row | {"label": "real" if row["label"] == "bona_fide" else "fake"} for row in ROWS]
    labels = ("--labels", table("l.csv", "filename", "label", rows=ROWS[:38]), *QUICK)
    agreeing = cli("metrics", table("a.csv", "filename", "label", "score", rows=verdicts), *labels).result
    assert agreeing["images"]["total"] == 40
    assert "taken for the truth of 2 images" in agreeing["notes"][0]

    verdicts[1]["label"] = "real"
    result = cli("metrics", table("a.csv", "filename", "label", "score", rows=verdicts), *labels).result
    assert (result["images"]["total"], result["images"]["unknown"]) == (38, 2)
    assert result["notes"][1].startswith("1 filename whose own label and that of --labels disagree")
    assert "not used for 2 images" in result["notes"][2]


def test_verdicts_that_pass_for_corrections_are_named_and_can_be_set_aside(cli, table):
    scores = table("a.csv", "filename", "score", label=lambda row: "fake" if row["label"] == "bona_fide" else "real")
    command = ("metrics", scores, "--labels", table("l.csv", "filename", "label", rows=ROWS[:10]), *QUICK)
    assert "--column verdict=label" in cli(*command).result["notes"][-1]
    assert cli(*command, "--column", "verdict=label").result["images"]["total"] == 10


def test_joining_by_row_refuses_filenames_in_another_order(cli, table):
    scores = table("a.csv", "filename", "score", rows=ROWS[::-1])
    ran = cli("metrics", scores, "--labels", table("l.csv", "filename", "label"), "--join", "row")
    assert ran.refused("different orders")


def test_a_list_of_corrections_leaves_the_other_labels(cli, table, plain):
    scores = table("a.csv", "filename", "label", "score", rows=[ROWS[0] | {"label": "print"}, *ROWS[1:]])
    result = cli("metrics", scores, "--labels", table("l.csv", "filename", "label", rows=ROWS[:1]), *QUICK).result
    assert rates_of(result) == plain


def test_where_on_a_column_of_the_scores_does_not_forgive_missing_images(cli, table):
    labels = table("l.csv", "filename", "label", batch=lambda row: "old" if row is ROWS[0] else "new")
    scores = table("a.csv", "filename", "score", rows=ROWS[1:], split=lambda row: "test")
    command = ("metrics", scores, "--labels", labels, "--where", "split=test", *QUICK)
    assert cli(*command).refused("'split'", "'0.jpg'")
    assert cli(*command, "--where", "batch!=old").result["images"]["total"] == 39


def test_a_value_of_dev_where_that_no_row_has_is_named(cli, table):
    scores = table("a.csv", "label", "score", split=lambda row: "val")
    assert (
        "--dev-where 'split!=tset'" in cli("metrics", scores, "--dev", scores, "--dev-where", "split!=tset", *QUICK).err
    )


@pytest.mark.parametrize("columns", [("score=up", "score=down"), ("score=up", "down:score=down")])
def test_each_model_may_have_its_own_column(cli, table, plain, columns):
    both = table("s.csv", "filename", "label", up=lambda row: row["score"], down=lambda row: -row["score"])
    flags = [word for column in columns for word in ("--column", column)]
    up, down = cli("metrics", f"up={both}", f"down={both}", "--labels", both, *flags, *QUICK).json["results"]
    assert rates_of(up) == plain
    assert down["overall"]["pooled"]["auc"] == pytest.approx(1 - plain["overall"]["pooled"]["auc"])


def test_a_column_for_no_such_model_is_refused(cli, table):
    assert cli("metrics", table("a.csv", "label", "score"), "--column", "b:score=p").refused("--column names 'b'")


def test_class_probabilities_rank_beside_plain_scores(cli, table, plain):
    classes = table("a.csv", "filename", "label", p0=lambda row: 1e-9, p1=lambda row: 10 ** (row["score"] - 9))
    flags = ("--probability", "real=p0", "--probability", "attack=p1", *QUICK)
    results = cli("metrics", classes, table("b.csv", "filename", "label", "score"), *flags).json["results"]
    assert [result["overall"]["pooled"]["auc"] for result in results] == [plain["overall"]["pooled"]["auc"]] * 2
    assert ["probabilities:" in result["signature"] for result in results] == [True, False]


def test_ray_joins_as_one_process_does(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "PART_ROWS", 50)
    classes = [{"label": row["label"], "real": 1e-9, "print": 10 ** (row["score"] - 9)} for row in ROWS]
    scores = write_csv(tmp_path / "a.csv", classes)
    labels = write_csv(tmp_path / "l.csv", ROWS)
    options = {"scores": scores, "labels": labels, "join": "row", "probability": ["real", "print"], "bootstrap": 0}
    on_ray, local = (metrics(MetricsConfig(**options, engine=engine)).results[0] for engine in ("ray", "local"))
    assert rates_of(on_ray) == rates_of(local)
    assert on_ray.images.total == 40
