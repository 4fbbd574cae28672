"""`raypad metrics`, as a user runs it."""

import gzip
import subprocess
import sys

import openpyxl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from raypad._datasets import tables
from raypad._reduction import curves, describe, reading
from tests.support.commands import rates_of
from tests.support.data import random_scores, write_csv

QUICK = ("--bootstrap", 0, "--json")


def only_columns(rows, *names):
    return [{name: row[name] for name in names} for row in rows]


def write_gzipped_csv(path, rows):
    plain = write_csv(path.with_name("plain.csv"), rows)
    path.write_bytes(gzip.compress(plain.read_bytes()))


def write_parquet(path, rows):
    pq.write_table(pa.Table.from_pylist(rows), path)


def write_arrow(path, rows):
    pyarrow.feather.write_feather(pa.Table.from_pylist(rows), path)


def write_workbook_with_a_title(path, rows):
    book = openpyxl.Workbook()
    book.active.append(["Scores"])
    book.active.append([])
    book.active.append(list(rows[0]))
    for row in rows:
        book.active.append(list(row.values()))
    book.save(path)


def write_mixed_folder(path, rows):
    path.mkdir()
    write_csv(path / "1.csv", rows[:50])
    write_parquet(path / "2.parquet", rows[50:])


WRITERS = {
    "a.csv.gz": write_gzipped_csv,
    "a.parquet": write_parquet,
    "a.arrow": write_arrow,
    "a.xlsx": write_workbook_with_a_title,
    "many": write_mixed_folder,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_and_a_prefix_give_the_result_of_a_csv(cli, tmp_path, name):
    rows = [row | {"score": round(row["score"], 6)} for row in random_scores(120)]
    expected = cli("metrics", write_csv(tmp_path / "a.csv", rows), *QUICK).result
    WRITERS[name](tmp_path / name, rows)
    assert rates_of(cli("metrics", tmp_path / name, *QUICK).result) == rates_of(expected)


@pytest.mark.parametrize("part_rows", [4_000_000, 30])
def test_missing_repeated_unknown_and_nan_rows_are_each_named(cli, tmp_path, monkeypatch, part_rows):
    monkeypatch.setattr(tables, "PART_ROWS", part_rows)
    rows = random_scores(100)
    scores = only_columns(rows[10:], "filename", "score")
    scores[0]["score"] = "nan"
    scores += [scores[5], {"filename": "stray.jpg", "score": 1}]
    labels = write_csv(tmp_path / "labels.csv", only_columns(rows, "filename", "label"))
    result = cli("metrics", write_csv(tmp_path / "a.csv", scores), "--labels", labels, *QUICK).result
    counts = {key: result["images"][key] for key in ("total", "failed", "repeated", "unknown", "reasons")}
    assert counts == {
        "total": 100,
        "failed": 11,
        "repeated": 1,
        "unknown": 1,
        "reasons": {"missing": 10, "not finite": 1},
    }
    notes = " ".join(result["notes"])
    for name in (*range(11), 15, "stray"):
        assert f"'{name}.jpg'" in notes


def test_names_that_look_like_numbers_or_nothing_stay_text(cli, tmp_path):
    (tmp_path / "s.csv").write_text("filename,score\n007,1\n7,2\nNA,3\n")
    (tmp_path / "l.csv").write_text("filename,label,country\nNA,print,NA\n7,print,NA\n007,real,NA\n")
    result = cli("metrics", tmp_path / "s.csv", "--labels", tmp_path / "l.csv", *QUICK).result
    assert result["by"]["country"]["NA"]["pooled"]["eer"] == 0
    assert result["images"]["failed"] == 0


def test_development_thresholds_are_carried_over_unchanged(cli, shared):
    data = shared / "data" / "fantasyid"
    common = ("--higher", "bona_fide", *QUICK)
    on_development = cli("metrics", data / "trufor-val.csv", "--labels", data / "labels-val.csv", *common).result
    threshold = on_development["overall"]["pooled"]["points"]["bpcer20"]["threshold"]

    test = ("metrics", data / "trufor-test.csv", "--labels", data / "labels-test.csv", *common)
    development = ("--dev", data / "trufor-val.csv", "--dev-labels", data / "labels-val.csv")
    result = cli(*test, *development, "--threshold", threshold).result
    assert result["thresholds"]["dev_bpcer20"]["value"] == threshold
    errors = result["overall"]["at"]
    assert errors["dev_bpcer20"] == errors["given"]
    assert errors["dev_bpcer20"] != errors["bpcer20"]


def test_ranks_with_a_baseline_a_constant_model_and_one_on_other_images(cli, tmp_path):
    models = {
        "weak": random_scores(200, shift=0.5),
        "flat": [row | {"score": 1} for row in random_scores(200)],
        "base": random_scores(200, shift=3),
        "good": random_scores(200, shift=2),
        "other": random_scores(100, shift=0.1),
    }
    files = [write_csv(tmp_path / f"{name}.csv", rows) for name, rows in models.items()]
    results = cli("metrics", *files, "--baseline", "base", *QUICK).json["results"]
    ranks = {result["model"]: result["rank"] for result in results}
    assert ranks == {"good": 1, "weak": 2, "other": 1, "flat": 3, "base": None}


def test_exclusion_drops_what_any_model_failed_on(cli, tmp_path):
    first_rows = random_scores(40)
    first_rows[0]["score"] = ""
    second_rows = random_scores(40)
    second_rows[1]["score"] = "nan"
    files = [write_csv(tmp_path / "a.csv", first_rows), write_csv(tmp_path / "b.csv", second_rows)]
    for result in cli("metrics", *files, "--on-failure", "exclude", *QUICK).json["results"]:
        assert result["overall"]["bona_fide"] == 19
        assert result["overall"]["attacks"] == 19
        assert result["images"]["failed"] == 1


def test_a_small_input_imports_nothing_heavy_and_writes_nothing(tmp_path):
    scores = write_csv(tmp_path / "a.csv", random_scores(40))
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "raypad", "metrics", scores],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "BPCER100" in process.stdout
    assert "pyarrow" in imported
    assert not imported & {"ray", "torch", "mlflow", "matplotlib"}
    assert list(tmp_path.iterdir()) == [scores]


def test_a_short_reduce_shows_no_progress(cli, tmp_path):
    ran = cli("metrics", write_csv(tmp_path / "a.csv", random_scores(40)), "--json")
    assert ran.result["images"]["total"] == 40
    assert ran.err == ""


def test_a_long_reduce_shows_the_progress_of_its_stages(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "LONG_FROM_PARTS", 1)
    monkeypatch.setattr(curves, "LONG_FROM_VIEWS", 1)
    monkeypatch.setattr(describe, "LONG_FROM_REPLICATES", 1)
    ran = cli("metrics", write_csv(tmp_path / "a.csv", random_scores(40, countries=["NO", "SE"])), *QUICK)
    assert ran.result["images"]["total"] == 40
    assert "1/1 parts" in ran.err
    assert "9/9 curves" in ran.err
    assert "3/3 slices" in ran.err


@pytest.mark.slow
def test_results_are_stored_though_the_figure_cannot_be_written(cli, tmp_path):
    scores = write_csv(tmp_path / "a.csv", random_scores(40))
    inside_a_file = scores / "det.svg"
    ran = cli("metrics", scores, "--out", tmp_path / "store", "--no-tracking", "--plot", inside_a_file, *QUICK)
    assert ran.code != 0
    assert len(list(tmp_path.glob("store/runs/*/results.json"))) == 1


def test_flags_win_over_the_config(cli, tmp_path):
    scores = write_csv(tmp_path / "a.csv", random_scores(40, countries=["NO", "SE"]))
    (tmp_path / "c.yaml").write_text(f"scores: {scores}\nap: [50]\nwhere: {{country: NO}}\nhigher: bona_fide\n")
    result = cli("metrics", "--config", tmp_path / "c.yaml", "--higher", "attack", *QUICK).result
    assert result["higher"] == "attack"
    assert list(result["by"]["country"]) == ["NO"]
    assert "bpcer50" in result["overall"]["pooled"]


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        ("label,p\nreal,1\n", [], ["'score'", "--column score="]),
        ("score,class\n1,0\n", [], ["'label'", "--labels"]),
        ("score,label\nhigh,real\n", [], ["'high'", "not a plain number"]),
        ("score,label\n1,real\n2,\n", [], ["1 row with no label"]),
        ("score,label\n1,real,x\n", [], ["does not fit its header"]),
        ("score,label\n", [], ["no rows"]),
        ("", [], ["is empty"]),
        ("score,label\n1,real\n", ["--by", "device"], ["'device'"]),
        ("score,label\n1,real\n", ["--where", "label=print"], ["no rows with label = 'print'"]),
        ("score,label\n1,real\n", ["--threshold", "nan"], ["--threshold"]),
        ("score,label\n1,real\n", ["--higher", "up"], ["'up'"]),
        ("score,label\n1,real\n", ["--baseline", "b"], ["'b'"]),
        ("score,label\n1,real\n", ["--ap", "0"], ["--ap"]),
    ],
)
def test_bad_input_is_refused_with_its_cause(cli, tmp_path, text, flags, words):
    (tmp_path / "a.csv").write_text(text)
    ran = cli("metrics", tmp_path / "a.csv", *flags)
    assert ran.refused(*words), ran


def test_an_unknown_config_key_is_refused(cli, tmp_path):
    (tmp_path / "c.yaml").write_text("scores: a.csv\nbotstrap: 5\n")
    assert cli("metrics", "--config", tmp_path / "c.yaml").refused("'botstrap' is unknown")
