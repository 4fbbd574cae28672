import csv
import shutil
import subprocess

import pytest

from raypad.metrics import rates
from tests.support import servers
from tests.support.commands import command, rates_of
from tests.support.data import (
    grey,
    grey_rows,
    python_model,
    stored_rows,
    write_csv,
    write_dataset,
    write_files,
    write_shard,
)

QUICK = ("--no-tracking", "--bootstrap", 0, "--json")


def arguments(folder, *more):
    return ("evaluate", "--dataset", folder / "d", "--model", folder / "m", "--out", folder / "store", *QUICK, *more)


def done(result):
    return result["execution"]["scored"], result["execution"]["reused"]


def expected(rows):
    table = {"score": [row["level"] for row in rows]} | {
        key: [row[key] for row in rows] for key in ("filename", "label", "country")
    }
    return rates_of(rates(table, bootstrap=0))


def test_only_what_the_store_lacks_is_scored(cli, cluster, tmp_path):
    rows = grey_rows(60)
    write_dataset(tmp_path / "d", rows, shards=3)
    python_model(tmp_path / "m")
    first = cli(*arguments(tmp_path)).result
    assert (done(first), rates_of(first)) == ((60, 0), expected(rows))

    again = cli(*arguments(tmp_path, "--by", "country", "--by", "subject")).result
    assert (done(again), len(again["by"]["subject"]), again["overall"]) == ((0, 60), 30, first["overall"])

    corrected = write_csv(tmp_path / "labels.csv", [{"filename": "0000.png", "label": "pvc"}])
    relabelled = cli(*arguments(tmp_path, "--labels", corrected)).result
    assert (done(relabelled), rates_of(relabelled)) == ((0, 60), expected([rows[0] | {"label": "pvc"}, *rows[1:]]))

    rows[:20] = grey_rows(20, seed=1)
    write_shard(tmp_path / "d" / "part-0.parquet", rows[:20])
    (pending,) = cli(*arguments(tmp_path, "--dry-run")).json["pending"]
    assert (pending["images"], pending["reason"]) == (20, "1 shard new, replaced or unfinished")
    replaced = cli(*arguments(tmp_path)).result
    assert (done(replaced), rates_of(replaced)) == ((20, 40), expected(rows))

    for table in (tmp_path / "store" / "scores").glob("*/*.arrow"):
        table.write_bytes(table.read_bytes()[:200])
    assert rates_of(cli(*arguments(tmp_path)).result) == expected(rows)

    python_model(tmp_path / "m", "return -level")
    (pending,) = cli(*arguments(tmp_path, "--dry-run")).json["pending"]
    assert (pending["images"], pending["reason"]) == (60, "its files changed")


def test_a_killed_run_resumes_at_another_pool_size(cli, cluster, tmp_path):
    rows = grey_rows(60)
    write_dataset(tmp_path / "d", rows, shards=10)
    python_model(tmp_path / "m", f"time.sleep(0.2 * os.path.exists('{tmp_path}/slow'))\nreturn level")
    (tmp_path / "slow").touch()
    driver = subprocess.Popen(command(*arguments(tmp_path, "--actors", 1, "--address", cluster.address)))
    servers.wait_until(lambda: list((tmp_path / "store").glob("scores/*/*.arrow")), "a first table")
    servers.kill_tree(driver)
    (tmp_path / "slow").unlink()
    resumed = cli(*arguments(tmp_path, "--actors", 2)).result
    assert 0 < done(resumed)[1] < 60
    assert rates_of(resumed) == expected(rows)


def test_an_image_that_is_corrupt_or_kills_or_hangs_the_model_fails_alone(cli, cluster, tmp_path):
    rows = grey_rows(40)
    bad = {
        3: grey(9, kind="JPEG")[:300],
        4: b"",
        8: grey(201),
        9: grey(203),
        14: grey(205),
        26: grey(207),
        33: grey(209),
    }
    for at, image in bad.items():
        rows[at]["image"] = image
    write_dataset(tmp_path / "d", rows)
    body = f"""
        if not os.path.exists('{tmp_path}/mended'):
            if level == 201: raise ValueError('no')
            if level == 203: return float('nan')
            if level == 205: ctypes.string_at(0)
            if level == 207: time.sleep(600)
            if level == 209: os._exit(7)
        return level
    """
    python_model(tmp_path / "m", body)
    ran = cli(*arguments(tmp_path, "--image-timeout", 1.5))
    folder = tmp_path / "store" / "runs" / ran.json["run"]
    with (folder / "failures.csv").open() as file:
        failures = {int(row["filename"][:4]): row["failure"].partition(":")[0] for row in csv.DictReader(file)}
    kinds = ["undecodable", "undecodable", "model error", "not finite", "crashed", "timed out", "crashed"]
    assert (ran.code, ran.json["status"], failures) == (3, "gate_failed", dict(zip(bad, kinds, strict=True)))
    scores = [row["score"] for _, row in sorted(stored_rows(folder).items())]
    assert scores == [None if at in bad else row["level"] for at, row in enumerate(rows)]
    assert cli(*arguments(tmp_path, "--image-timeout", 1.5, "--max-failures", "20%")).code == 0

    (tmp_path / "mended").touch()
    retried = cli(*arguments(tmp_path, "--image-timeout", 1.5, "--retry-failed")).result
    assert (done(retried), retried["images"]["failed"]) == ((7, 33), 2)


def test_models_keep_their_own_modules_and_directions_and_carry_thresholds(cli, cluster, tmp_path):
    write_dataset(tmp_path / "d", grey_rows(40))
    write_dataset(tmp_path / "dev", development := grey_rows(40, seed=5))
    python_model(tmp_path / "m")
    python_model(tmp_path / "n", "return -level", higher="bona_fide")
    m, n = cli(*arguments(tmp_path, "--model", tmp_path / "n", "--dev", tmp_path / "dev")).json["results"]
    assert m["overall"]["pooled"]["eer"] == n["overall"]["pooled"]["eer"] < 0.5
    assert m["thresholds"]["dev_eer"]["value"] == expected(development)["thresholds"]["eer"]["value"]
    assert n["thresholds"]["dev_eer"]["value"] < 0
    strays = write_csv(tmp_path / "labels.csv", [{"filename": "elsewhere/0000.png", "label": "pvc"}])
    assert cli(*arguments(tmp_path, "--dev", tmp_path / "dev", "--labels", strays)).refused("No filename of")


def test_weights_that_do_not_fit_are_refused_and_nothing_is_scored(cli, cluster, tmp_path):
    write_dataset(tmp_path / "d", grey_rows(8), shards=1)
    description = "kind: timm\narchitecture: resnet10t\nclasses: [bona_fide, print]"
    write_files(tmp_path / "m", {"model.yaml": description, "model.safetensors": b"\x02\0\0\0\0\0\0\0{}"})
    assert cli(*arguments(tmp_path)).refused("does not load", "Missing key")
    assert not list((tmp_path / "store").glob("scores/*/*.arrow"))


@pytest.mark.parametrize(
    ("flags", "words"), [(["--device", "cuda"], ["GPU", "--device cpu"]), (["--actors", 3], ["3 actors", "2 CPU"])]
)
def test_a_request_that_the_cluster_cannot_meet_is_refused(cli, cluster, tmp_path, flags, words):
    write_dataset(tmp_path / "d", grey_rows(8))
    python_model(tmp_path / "m")
    assert cli(*arguments(tmp_path, *flags)).refused(*words)


def without(column):
    return [{key: value for key, value in row.items() if key != column} for row in grey_rows(2, prefix="x")]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda at: shutil.rmtree(at / "d"), ["no Parquet shards", "/d"]),
        (lambda at: shutil.rmtree(at / "m"), ["no model.yaml", "/m"]),
        (lambda at: (at / "m" / "net.py").unlink(), ["'net.py'"]),
        (lambda at: (at / "m" / "model.yaml").write_text("kind: keras"), ["'keras'", "timm"]),
        (lambda at: write_shard(at / "d" / "x.parquet", without("label")), ["x.parquet", "'label'"]),
        (lambda at: write_shard(at / "d" / "x.parquet", without("image")), ["x.parquet", "'image'"]),
        (lambda at: write_shard(at / "d" / "x.parquet", grey_rows(1)), ["'0000.png'", "more than once"]),
        (lambda at: (at / "d" / "x.parquet").write_bytes(b"PAR1 half"), ["x.parquet", "damaged"]),
    ],
)
def test_bad_input_is_refused_before_scoring(cli, tmp_path, spoil, words):
    write_dataset(tmp_path / "d", grey_rows(8))
    python_model(tmp_path / "m")
    spoil(tmp_path)
    ran = cli(*arguments(tmp_path, "--device", "cpu"))
    assert ran.refused(*words), ran
    assert "Scoring" not in ran.err


def test_a_relative_store_is_refused_inside_a_ray_job(cli, monkeypatch):
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    assert cli("evaluate", "--dataset", "d", "--model", "m", "--out", "store").refused("'store' is relative")


def test_a_remote_store_needs_somewhere_to_track(cli):
    assert cli("evaluate", "--dataset", "d", "--model", "m", "--out", "s3://b/store").refused("--no-tracking")
