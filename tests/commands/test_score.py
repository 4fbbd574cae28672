"""`raypad score`."""

import csv
import io
import os
import shlex
import tempfile
from pathlib import Path

import pillow_heif
import pyarrow.parquet as pq
import pytest
from PIL import Image

from raypad._datasets import loose_images
from raypad._runtime import files
from raypad.score import ScoreConfig, score
from tests.support.data import grey, grey_rows, python_model, stored_rows, write_csv, write_dataset, write_files
from tests.support.evaluating import arguments, run_folder

FIRST_TRAINING = Path(__file__).parents[1] / "fixtures" / "format1" / "trained" / "training.json"
ODD_NAMES = ["-a.png", "=1+1.png", "#1.png", 'b, "c".PNG', "deep/er/e\N{COMBINING ACUTE ACCENT}.png", "two\nlines.png"]


def rows_in(path):
    with open(path, newline="", encoding="utf-8") as file:
        return {row.pop("filename"): row for row in csv.DictReader(file)}


def heic(level):
    buffer = io.BytesIO()
    pillow_heif.from_pillow(Image.new("RGB", (64, 64), (level,) * 3)).save(buffer, quality=-1)
    return buffer.getvalue()


@pytest.fixture
def scored(cli, tmp_path, scoring_here):
    """Runs the command on `photos`, with a model that gives an image's grey level."""
    python_model(tmp_path / "m")

    def run(*more, images="photos", out="s.csv"):
        return cli("score", tmp_path / images, "--model", tmp_path / "m", "--out", tmp_path / out, *more)

    return run


def test_every_image_of_a_folder_has_a_row_and_every_other_file_is_named(scored, tmp_path):
    contents = {"a.png": grey(10), "sub/b.HEIC": heic(120), "cut.jpg": grey(9, kind="JPEG")[:200], "empty.png": b""}
    write_files(tmp_path / "photos", {**contents, "notes.txt": "hello", "._a.png": b"x"})
    (tmp_path / "photos" / os.fsdecode(b"caf\xe9.png")).write_bytes(grey(30))
    ran = scored("--json")

    rows = rows_in(tmp_path / "s.csv")
    assert {name: row["score"] for name, row in rows.items()} == {
        "a.png": "10.0",
        "caf\\xe9.png": "30.0",
        "cut.jpg": "",
        "empty.png": "",
        "sub/b.HEIC": "120.0",
    }
    assert rows["empty.png"] == {"score": "", "failure": "undecodable: the file is empty"}
    assert (ran.code, ran.json["images"], ran.json["passed_over"]) == (3, 5, ["notes.txt", "._a.png"])
    assert ran.json["models"][0]["reasons"] == {"undecodable": 2}
    assert scored("--max-failures", "40%").code == 0


def test_a_folder_and_its_dataset_get_the_scores_of_evaluate(cli, scored, tmp_path, monkeypatch):
    monkeypatch.setattr(loose_images, "_SHARD_IMAGES", 7)
    monkeypatch.setattr(loose_images, "_GROUP_BYTES", 300)
    rows = grey_rows(20)
    write_dataset(tmp_path / "d", rows)
    write_dataset(tmp_path / "bare", [{"path": row["filename"], "image": row["image"]} for row in rows])
    write_files(tmp_path / "bare", {"sheet.png": grey(1)})
    write_files(tmp_path / "photos", {row["filename"]: row["image"] for row in rows})
    evaluated = stored_rows(run_folder(tmp_path, cli(*arguments(tmp_path))))
    expected = {name: row["score"] for name, row in evaluated.items()}

    # The second time, the folder holds a Parquet file too.
    for images, more in [("photos", []), ("photos", []), ("d", []), ("bare", ["--column", "filename=path"])]:
        assert scored(*more, images=images, out="photos/s.parquet").code == 0
        table = pq.read_table(tmp_path / "photos" / "s.parquet")
        assert {row["filename"]: row["score"] for row in table.to_pylist()} == expected


def test_the_printed_command_gives_the_rates_of_the_verdicts(cli, scored, tmp_path):
    levels = dict(zip(ODD_NAMES, [10, 20, 60, 50, 40, 70], strict=True))
    write_files(tmp_path / "photos", {name: grey(level) for name, level in levels.items()} | {"bad.png": b"?"})
    labels = dict(zip([*ODD_NAMES, "bad.png"], ["bona_fide"] * 3 + ["print"] * 3 + ["bona_fide"], strict=True))
    write_csv(tmp_path / "l.csv", [{"filename": name, "label": label} for name, label in labels.items()])
    python_model(tmp_path / "live", "return -level", higher="bona_fide")
    ran = scored("--model", tmp_path / "live", "--threshold", "m=50", "--threshold", "live=-50")

    rows = rows_in(tmp_path / "s.csv")
    on_the_threshold = rows['b, "c".PNG']
    assert list(on_the_threshold)[:2] == ["m", "live"]
    assert (on_the_threshold["m_verdict"], on_the_threshold["live_verdict"]) == ("attack", "bona_fide")
    assert (rows["bad.png"]["m_verdict"], rows["bad.png"]["live_verdict"]) == ("attack", "attack")
    assert rows["'=1+1.png"]["m"] == "20.0"
    assert ODD_NAMES[4] in rows
    assert "score >= 50.0 is attack" in ran.out
    assert "score >= -50.0 is bona fide" in ran.out

    _, *words, _ = shlex.split(ran.out.partition("With labels: ")[2])
    results = cli(*words, tmp_path / "l.csv", "--bootstrap", 0, "--json").json["results"]
    errors = {result["model"]: result["overall"]["at"]["given"] for result in results}
    assert {model: (at["bpcer"], at["apcer"]) for model, at in errors.items()} == {
        "m": (2 / 4, 1 / 3),
        "live": (2 / 4, 2 / 3),
    }
    assert [result["images"]["failed"] for result in results] == [1, 1]


def test_a_trained_model_brings_its_threshold_unless_one_is_given(scored, tmp_path):
    write_files(tmp_path / "photos", {"a.png": grey(10)})
    write_files(tmp_path / "m", {"training.json": FIRST_TRAINING.read_bytes()})
    assert scored("--json").json["models"][0]["threshold"] == {
        "value": -0.7008939999230068,
        "source": "chosen for the EER on the validation images of its training",
    }
    assert scored("--json", "--threshold", 11).json["models"][0]["verdicts"] == {"bona_fide": 1}


def test_a_threshold_does_not_outlast_a_change_to_how_the_model_scores(cli, scored, tmp_path):
    write_files(tmp_path / "photos", {"a.png": grey(10)})
    write_files(tmp_path / "m", {"training.json": FIRST_TRAINING.read_bytes()})
    write_files(tmp_path, {"same.yaml": "from: m\nbatch_size: 3", "turned.yaml": "from: m\nhigher: bona_fide"})
    models = scored("--model", tmp_path / "same.yaml", "--model", tmp_path / "turned.yaml", "--json").json["models"]
    assert [model["model"] for model in models if model["threshold"]] == ["m", "same"]


def test_a_filename_that_a_dataset_has_twice_is_named(scored, tmp_path):
    write_dataset(tmp_path / "d", [{"filename": name, "image": grey(10)} for name in ("a.png", "b.png", "a.png")])
    assert "more than once, and so has the file: 'a.png'." in scored(images="d").err


def test_a_store_spares_known_images_and_not_replaced_ones(scored, tmp_path):
    photos = write_files(tmp_path / "photos", {"a.bmp": grey(10, kind="BMP"), "b.png": grey(20)})
    assert "Scoring 2 images" in scored("--store", tmp_path / "store").err
    before = (photos / "a.bmp").stat()
    (photos / "a.bmp").write_bytes(grey(30, kind="BMP"))
    os.utime(photos / "a.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "Scoring 1 image " in scored("--store", tmp_path / "store").err
    assert [row["score"] for row in rows_in(tmp_path / "s.csv").values()] == ["30.0", "20.0"]


def test_bad_input_is_refused_before_anything_is_scored(scored, tmp_path):
    write_files(tmp_path / "photos", {"a.png": grey(10)})
    write_files(tmp_path / "texts", {"a.txt": "a"})
    write_dataset(tmp_path / "d", grey_rows(2))
    refusals = {
        "no images": scored(images="nowhere"),
        "only 'a.txt'": scored(images="texts"),
        "neither an image nor Parquet": scored(images="texts/a.txt"),
        ".csv or .parquet": scored(out="s.xlsx"),
        "Check the path": scored(out="texts/a.txt/s.csv"),
        "taken for a shard": scored(images="d", out="d/s.parquet"),
        f"--store lies inside {tmp_path / 'd'}": scored("--store", tmp_path / "d" / "store", images="d"),
        f"--store lies inside {tmp_path / 'm'}": scored("--store", tmp_path / "m" / "store"),
        "2 thresholds": scored("--threshold", 1, "--threshold", 2),
        "another name": scored("--model", f"M={tmp_path / 'm'}"),
    }
    for words, ran in refusals.items():
        assert ran.refused(words), ran.err
        assert "Scoring" not in ran.err


@pytest.mark.slow
def test_workers_leave_nothing_behind_though_an_image_crashes_the_model(tmp_path, monkeypatch):
    photos = write_files(tmp_path / "photos", {"a.png": grey(10), "b.png": grey(201)})
    model = python_model(tmp_path / "m", "return os.abort() if level == 201 else level")
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    before = set(files.list_files(str(tmp_path)))

    scored = score(ScoreConfig(images=photos, model=model, out=tmp_path / "s.csv", executor="local"))
    assert scored.models[0].reasons == {"crashed": 1}
    assert rows_in(tmp_path / "s.csv")["a.png"]["score"] == "10.0"
    assert set(files.list_files(str(tmp_path))) - before == {"s.csv"}


def test_a_cluster_scores_a_folder_in_object_storage(cli, cluster, bucket, tmp_path):
    write_files(f"{bucket}/photos", {"a b.png": grey(10), "sub/c#1.png": grey(20)})
    ran = cli("score", f"{bucket}/photos", "--model", python_model(tmp_path / "m"), "--out", f"{bucket}/s.csv")
    assert "Executor: ray" in ran.err
    assert files.read(f"{bucket}/s.csv").decode().split("\r\n")[1:3] == ["a b.png,10.0,", "sub/c#1.png,20.0,"]
    assert list(files.list_files(bucket)) == ["photos/a b.png", "photos/sub/c#1.png", "s.csv"]
