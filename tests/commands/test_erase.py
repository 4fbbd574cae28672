"""`raypad erase`, checked by searching every byte afterwards."""

import json
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.erasure.searching import contents, files_with, traces_of
from tests.support.data import grey, grey_rows, python_model, write_csv, write_dataset, write_files, write_shard
from tests.support.interruptions import Interrupted, interrupted_at
from tests.test_formats import old  # noqa: F401

pytestmark = pytest.mark.usefixtures("scoring_here")

QUICK = ("--bootstrap", 0, "--json")
NAME = "Zelda Quux"


def people():
    """Zelda has four images, one of which cannot be decoded, and an address of her own."""
    rows = grey_rows(24)
    for index, row in enumerate(rows):
        row |= {"subject": f"person{index // 4}", "address": f"street{index // 4}"}
    hers = rows[2:6]
    for index, row in enumerate(hers):
        row |= {"subject": NAME, "filename": f"zelda {index}.png", "address": "Quux Lane, 5"}
    hers[0]["image"] = b"not a picture"
    return rows, hers


def evaluate(cli, root, *more, command="evaluate", dataset="d", tracking=("--no-tracking",)):
    places = ("--dataset", f"{root}/{dataset}", "--model", f"{root}/m", "--out", f"{root}/store")
    return cli(command, *places, *QUICK, "--max-failures", 1, *tracking, *more)


def erase(cli, root, *more, dataset="d"):
    return cli("erase", "--dataset", f"{root}/{dataset}", "--out", f"{root}/store", *more)


def records(root):
    return [json.loads(data) for uri, data in contents(f"{root}/store/runs").items() if uri.endswith("results.json")]


def aggregates(root):
    results = [result for record in records(root) for result in record["results"]]
    return [(result["overall"], result["images"], result["by"].get("country")) for result in results]


@pytest.fixture
def hers(tmp_path):
    rows, hers = people()
    write_dataset(tmp_path / "d", rows)
    python_model(tmp_path / "m")
    return hers


@pytest.mark.slow
def test_a_person_leaves_no_trace_and_the_rates_stay(cli, tmp_path, hers, empty_mlflow):
    empty_mlflow(tmp_path / "store")
    (tmp_path / "gates.yaml").write_text("gates: [{rate: eer, max: 0%, slice: subject=*}]")
    slices = ("--by", "country", "--by", "subject", "--by", "address,country", "--config", tmp_path / "gates.yaml")
    evaluate(cli, tmp_path, *slices, command="rescore", tracking=())
    write_shard(tmp_path / "d" / "copy.parquet", [hers[1] | {"filename": "copy.png", "subject": "person0"}])
    evaluate(cli, tmp_path, *slices, command="rescore", tracking=())
    evaluate(cli, tmp_path, "--where", f"subject!={NAME}", "--where", "filename!=zelda 1.png", tracking=())
    evaluate(cli, tmp_path, "--where", "subject=zelda quux", "--perturb", "jpeg=50", tracking=())
    log = f"runs/{records(tmp_path)[0]['run']}/logs/m.log"
    write_files(tmp_path / "store", {f"images/.{'0' * 32}.draft": NAME, log: "Cannot read zelda 0.png"})
    roots = (tmp_path / "store", tmp_path / "d")
    before = contents(*roots)
    rates = aggregates(tmp_path)

    shown = erase(cli, tmp_path, "--subject", " zelda  QUUX")
    assert "Would erase 5 images" in shown.out
    assert "same picture" in shown.out
    assert erase(cli, tmp_path, "--subject", NAME, "--subject", "Zelda", "--yes").refused("'zelda'")
    assert contents(*roots) == before

    done = erase(cli, tmp_path, "--subject", NAME, "--yes", "--json").json
    assert files_with(["zelda", "quux", "copy.png", *traces_of(hers)], *roots) == []
    assert (done["left"], done["shards_rewritten"], done["shards_removed"]) == ([], 1, 1)
    assert aggregates(tmp_path) == rates
    assert list(records(tmp_path)[0]["results"][0]["by"]["subject"]) == [f"person{n}" for n in range(6)]
    with closing(sqlite3.connect(tmp_path / "store" / "mlflow.db")) as database:
        assert database.execute("SELECT count(*) FROM metrics WHERE key = 'by/subject/person2/eer'").fetchone() == (2,)

    after = contents(*roots)
    again = erase(cli, tmp_path, "--subject", NAME, "--yes")
    assert (again.code, "Nothing is left" in again.out, contents(*roots) == after) == (0, True, True)
    result = evaluate(cli, tmp_path).result
    assert (result["execution"]["scored"], result["images"]["total"]) == (0, 20)
    assert (
        cli("report", tmp_path / "store" / "runs" / done["runs"][0], "--out", tmp_path / "r", "--figures", "svg").code
        == 0
    )


@pytest.mark.slow
def test_a_copied_store_keeps_to_itself(cli, tmp_path, hers, empty_mlflow):
    empty_mlflow(tmp_path / "store")
    evaluate(cli, tmp_path, "--by", "subject", tracking=())
    moved = tmp_path / "moved"
    for name in ("store", "d", "m"):
        shutil.copytree(tmp_path / name, moved / name)
    original = contents(tmp_path / "store", tmp_path / "d")

    done = erase(cli, moved, "--subject", NAME, "--yes")
    assert files_with(["zelda", *traces_of(hers)], moved / "store", moved / "d") == []
    assert "also read these images" in " ".join(done.out.split())
    assert evaluate(cli, moved, tracking=()).result["execution"]["scored"] == 0
    assert contents(tmp_path / "store", tmp_path / "d") == original
    with closing(sqlite3.connect(moved / "store" / "mlflow.db")) as database:
        folders = [Path(uri) for (uri,) in database.execute("SELECT artifact_uri FROM runs")]
    assert [folder.is_relative_to(moved) and (folder / "report.html").exists() for folder in folders] == [True, True]


def test_namesakes_numbers_and_empty_files_are_not_touched(cli, tmp_path):
    ours = grey_rows(16)
    ours[0]["image"] = ours[14]["image"] = b""
    ours[1]["subject"] = "17"
    write_dataset(tmp_path / "d", ours)
    write_dataset(tmp_path / "other", grey_rows(16, seed=1))
    python_model(tmp_path / "m")
    (_, theirs) = evaluate(cli, tmp_path, "--dataset", tmp_path / "other", "--by", "subject", command="sweep").json[
        "results"
    ]

    done = erase(cli, tmp_path, "--subject", 7, "--filename", "0002.png", "--yes", "--json").json
    assert [image["filename"] for image in done["images"]] == ["0002.png", "0014.png", "0015.png"]
    assert "somebody else" in done["out_of_reach"][0]
    (record,) = records(tmp_path)
    assert record["results"][1] == theirs
    assert list(record["results"][0]["by"]["subject"]) == ["0", "1", "17", "2", "3", "4", "5", "6"]
    assert sorted(pq.read_metadata(part).num_rows for part in tmp_path.glob("store/runs/*/rows/*/*")) == [13, 16]
    later = evaluate(cli, tmp_path, "--dataset", tmp_path / "other", command="sweep").json["results"]
    assert [(result["images"]["total"], result["execution"]["scored"]) for result in later] == [(13, 0), (16, 0)]


@pytest.mark.parametrize("has_run", [True, False])
def test_a_subject_may_come_from_labels(cli, tmp_path, has_run):
    rows, hers = people()
    labels = write_csv(
        tmp_path / "l.csv", [{key: row[key] for key in ("filename", "label", "subject")} for row in rows]
    )
    write_dataset(tmp_path / "d", [{key: row[key] for key in ("filename", "image")} for row in rows])
    python_model(tmp_path / "m")
    if has_run:
        evaluate(cli, tmp_path, "--labels", labels)
    assert erase(cli, tmp_path, "--subject", NAME, "--yes", *([] if has_run else ["--labels", labels])).code == 0
    assert files_with(["zelda", *traces_of(hers)], tmp_path / "store", tmp_path / "d") == []
    assert pq.read_table(tmp_path / "d").num_rows == 20


def test_labelled_images_that_the_datasets_lack_are_named(cli, tmp_path, hers):
    labels = write_csv(tmp_path / "l.csv", [{"filename": name, "subject": "z"} for name in ("0000.png", "0001")])
    shown = erase(cli, tmp_path, "--subject", "z", "--labels", labels, "--json").json
    assert [image["filename"] for image in shown["images"]] == ["0000.png"]
    assert "'0001', which the given datasets do not have" in shown["out_of_reach"][1]


def test_a_person_whom_only_earlier_shards_had_is_found(cli, tmp_path, hers):
    evaluate(cli, tmp_path)
    write_dataset(tmp_path / "d", [row for row in people()[0] if row["subject"] != NAME])
    assert erase(cli, tmp_path, "--subject", NAME, "--yes").code == 0
    assert files_with(["zelda", *traces_of(hers)], tmp_path / "store") == []


def test_other_peoples_shards_keep_their_form_and_their_images_names(cli, tmp_path):
    rows, hers = people()
    table = pa.table(
        {
            "image": [{"bytes": row["image"], "path": None} for row in rows],
            "label": [int(row["label"] != "bona_fide") for row in rows],
            "person": pa.array([row["subject"] for row in rows]).dictionary_encode(),
        },
        metadata={"huggingface": json.dumps({"info": {"features": {"label": {"names": ["bona_fide", "print"]}}}})},
    )
    (tmp_path / "d").mkdir()
    pq.write_table(table, tmp_path / "d" / "train.parquet", row_group_size=2, compression="none")
    (tmp_path / "d" / "train.parquet").chmod(0o600)
    python_model(tmp_path / "m")
    evaluate(cli, tmp_path)

    assert erase(cli, tmp_path, "--subject", NAME, "--column", "subject=person", "--yes").code == 0
    assert files_with(["zelda", *traces_of(hers)], tmp_path / "store", tmp_path / "d") == []
    rewritten = pq.read_table(tmp_path / "d")
    assert rewritten["filename"].to_pylist() == [f"train.parquet#{row}" for row in (0, 1, *range(6, 24))]
    assert rewritten.drop_columns("filename").to_pylist() == table[:2].to_pylist() + table[6:].to_pylist()
    assert (rewritten.schema.types[:3], rewritten.schema.metadata) == (table.schema.types, table.schema.metadata)
    assert (tmp_path / "d" / "train.parquet").stat().st_mode & 0o777 == 0o600
    assert evaluate(cli, tmp_path).result["execution"]["scored"] == 0


def by_subject(root):
    """A dataset with a hive folder for each person."""
    rows, hers = people()
    for subject in {row["subject"] for row in rows}:
        own = [{key: row[key] for key in ("filename", "image", "label")} for row in rows if row["subject"] == subject]
        write_shard(f"{root}/d/subject={subject.replace(' ', '%20')}/0.parquet", own)
    python_model(f"{root}/m")
    return hers


def test_gates_on_a_pinned_run_outlive_a_persons_folder(cli, tmp_path):
    hers = by_subject(tmp_path)
    pinned = evaluate(cli, tmp_path, command="rescore").json["run"]
    assert erase(cli, tmp_path, "--subject", NAME, "--yes").code == 0
    assert files_with(["zelda", *traces_of(hers)], tmp_path / "store", tmp_path / "d") == []
    assert not list(tmp_path.glob("d/*Zelda*"))

    write_shard(tmp_path / "d" / "new.parquet", [{"filename": "new.png", "image": grey(0), "label": "print"}])
    (tmp_path / "c.yaml").write_text(f"pinned: {pinned}\ngates: [{{rate: apcer, at: 50, images: new, max: 50%}}]")
    ran = evaluate(cli, tmp_path, "--config", tmp_path / "c.yaml", command="rescore")
    assert [gate["value"] for gate in ran.json["gates"] if not gate["passed"]] == [1]
    assert files_with(["zelda"], tmp_path / "store") == []


@pytest.mark.slow
def test_a_kill_at_any_write_is_mended_by_the_same_command(cli, tmp_path):
    rows, hers = people()
    labels = write_csv(tmp_path / "l.csv", [{key: row[key] for key in ("filename", "subject")} for row in rows])
    bare = [{key: row[key] for key in ("filename", "image", "label", "address")} for row in rows]
    write_shard(tmp_path / "d" / "Zelda Quux.parquet", bare[4:6])
    write_shard(tmp_path / "d" / "rest.parquet", bare[:4] + bare[6:])
    python_model(tmp_path / "m")
    evaluate(cli, tmp_path, "--labels", labels, "--by", "subject", "--by", "address")
    next(tmp_path.glob("store/runs/*/report.html")).unlink()  # Drawing it each time would be most of the work.
    roots = (tmp_path / "store", tmp_path / "d")
    before = contents(*roots)
    rates = aggregates(tmp_path)

    for kill_at in range(100):
        for root in roots:
            shutil.rmtree(root)
        write_files("", {uri.lstrip("/"): data for uri, data in before.items()})
        with suppress(Interrupted), interrupted_at(kill_at):
            assert erase(cli, tmp_path, "--subject", NAME, "--yes").code == 0
            break
        assert erase(cli, tmp_path, "--subject", NAME, "--yes").code == 0
        assert files_with(["zelda", "quux", *traces_of(hers)], *roots) == [], kill_at
        assert (aggregates(tmp_path), pq.read_table(tmp_path / "d").num_rows) == (rates, 20)
        (receipt,) = tmp_path.glob("store/erasures/*")
        assert json.loads(receipt.read_text())["finished"]
    assert 15 < kill_at < 99


@pytest.mark.parametrize(("store", "is_named"), [("store", False), ("other", True)])
def test_what_training_left_of_the_person_elsewhere_is_named(cli, old, store, is_named):  # noqa: F811
    record = old / "trained" / "training.json"
    left = {"features": f"{old / store}/features/abc", "mlflow_run": "r1"}
    record.write_text(json.dumps(json.loads(record.read_text()) | left))
    (old / "pad.yaml").write_text("from: trained")
    printed = erase(cli, old, "--subject", 7, "--model", old / "pad.yaml").out
    assert (f"--out {old / store}." in printed) == is_named
    assert "a copy of pad, logged by its run r1" in printed


@pytest.mark.parametrize("is_copied", [False, True])
def test_a_store_of_format_1_loses_the_person_and_no_other_score(cli, old, is_copied):  # noqa: F811
    for shard in (old / "d").iterdir() if is_copied else ():
        shard.touch()
    hers = [row for row in pq.read_table(old / "d").to_pylist() if row["subject"] == "7"]
    rates = aggregates(old)
    done = erase(cli, old, "--subject", 7, "--model", old / "m", "--model", old / "trained", "--yes", "--json").json
    assert done["models"] == [{"model": "m", "images": None}, {"model": "trained", "images": 2}]
    assert files_with([*(row["filename"] for row in hers), *traces_of(hers)], old / "store", old / "d") == []
    assert aggregates(old) == rates

    (old / "c.yaml").write_text(f"pinned: {done['runs'][0]}\ngates: [{{rate: eer, images: new, max: 0}}]")
    ran = evaluate(cli, old, "--config", old / "c.yaml", command="rescore")
    assert (ran.code, ran.result["execution"]["scored"], ran.result["images"]["total"]) == (0, 0, 22)


def test_runs_on_score_files_and_on_comparisons_lose_the_person_too(cli, tmp_path):
    subjects = ["ann", "joanna", "ann marie", "bob"]
    scores = [
        {"filename": f"{subject}{n}.png", "subject": subject, "label": ("live", "print")[n % 2], "score": n}
        for subject in subjects
        for n in range(2)
    ]
    pairs = [
        {"probe_subject": probe, "reference_subject": reference, "score": (3 * row + 5 * column) % 7}
        for row, probe in enumerate(subjects)
        for column, reference in enumerate(subjects)
    ]
    stored = ("--out", tmp_path / "store", "--no-tracking", *QUICK)
    cli("metrics", write_csv(tmp_path / "s.csv", scores), "--by", "subject", "--where", "subject!=ann marie", *stored)
    cli("matching", write_csv(tmp_path / "p.csv", pairs), "--by", "probe_subject", *stored)
    (page,) = (users.parent / "report.html" for users in tmp_path.glob("store/runs/*/users"))
    plots = page.read_text().count("<svg")

    assert len(cli("erase", "--subject", "ann", "--out", tmp_path / "store", "--yes", "--json").json["runs"]) == 2
    metrics, matching = records(tmp_path)
    assert list(metrics["results"][0]["by"]["subject"]) == ["bob", "joanna"]
    assert metrics["config"]["where"] == ["subject!=ann marie"]
    assert list(matching["results"][0]["by"]["probe_subject"]) == ["ann marie", "bob", "joanna"]
    assert files_with(['"ann"', ">ann<", "ann0.png"], tmp_path / "store") == []
    assert pq.read_table(page.parent / "users")["subject"].to_pylist() == ["ann marie", "bob", "joanna"]
    assert page.read_text().count("<svg") >= plots - 2  # Her class may have left the zoo's legend.


@pytest.mark.slow
def test_an_audit_loses_her_findings_and_measures(cli, tmp_path, hers, empty_mlflow):
    empty_mlflow(tmp_path / "store")
    places = ("--dataset", tmp_path / "d", "--out", tmp_path / "store")
    before = cli("audit", *places, "--by", "subject", "--by", "address", "--json").json
    assert files_with(["zelda 0.png"], tmp_path / "store" / "runs")
    assert erase(cli, tmp_path, "--subject", NAME, "--yes", "--json").json["mlflow_runs"] == 1
    assert files_with(["zelda", "quux", *traces_of(hers)], tmp_path / "store") == []
    assert files_with([".png"], tmp_path / "store" / "mlflow-artifacts") == []
    assert records(tmp_path)[0]["datasets"] == before["datasets"]
    assert cli("audit", *places, "--no-tracking", "--json").json["measured"] == 0


def test_clips_of_hers_go(cli, tmp_path):
    rows, hers = people()
    for row in rows:
        row["clip"] = f"take {row['subject'][::-1]} {row['label']}"
        row["country"] = "CHL"
    write_dataset(tmp_path / "d", [{key: row[key] for key in row.keys() - {"subject"}} for row in rows])
    python_model(tmp_path / "m")
    assert evaluate(cli, tmp_path, "--per", "clip").code == 0
    assert erase(cli, tmp_path, *(f"--filename={row['filename']}" for row in hers), "--yes").code == 0
    assert files_with([NAME[::-1]], tmp_path / "store") == []
    assert pq.read_table(next(tmp_path.glob("store/runs/*/rows/*"))).num_rows == 16


def test_a_fold_that_is_named_for_her_keeps_its_rates_under_a_number(cli, tmp_path):
    """A sweep of two people's folders stands in for their folds, which would need training."""
    by_subject(tmp_path)
    folders = {name: tmp_path / "d" / f"subject={name.replace(' ', '%20')}" for name in ("person2", NAME)}
    datasets = [f"--dataset={name}={folder}" for name, folder in folders.items()]
    record = cli(
        "sweep", *datasets, "--model", tmp_path / "m", "--out", tmp_path / "store", "--no-tracking", *QUICK
    ).json
    counts = {"training_images": 4, "validation_images": 0, "test_images": 4, "rates": {"eer": 0.25}}
    folds = [{"held_out": name, "model": "m", **counts} for name in folders]
    record["config"]["dataset"] = [str(tmp_path / "d")]
    record["crossval"] = {"hold_out": "subject", "folds": folds, "summary": {}}
    write_files(tmp_path / "store", {f"runs/{record['run']}/results.json": json.dumps(record)})
    rates = aggregates(tmp_path)

    assert erase(cli, tmp_path, "--subject", NAME, "--yes").code == 0
    assert files_with([NAME], tmp_path / "store") == []
    assert [fold["held_out"] for fold in records(tmp_path)[0]["crossval"]["folds"]] == ["person2", "[erased] 2"]
    assert aggregates(tmp_path) == rates


def test_a_later_ingest_skips_erased_images_under_any_name(cli, tmp_path):
    write_files(tmp_path / "in", {"print/a.png": grey(1), "print/b.png": grey(2), "live/c.png": grey(3)})
    cli("ingest", tmp_path / "in", "--out", tmp_path / "d")
    for filename in ("print/a.png", "live/c.png"):
        assert erase(cli, tmp_path, "--filename", filename, "--yes").code == 0
    write_files(tmp_path / "in", {"live/renamed.png": grey(1), "live/new.png": grey(4)})
    ran = cli("ingest", tmp_path / "in", "--out", tmp_path / "d")
    assert "Skipping 3 images erased" in ran.err
    assert sorted(pq.read_table(tmp_path / "d")["filename"].to_pylist()) == ["live/new.png", "print/b.png"]


def test_what_it_cannot_place_is_named(cli, tmp_path, hers):
    evaluate(cli, tmp_path)
    write_files(tmp_path / "store", {"notes.txt": "Ask ZELDA QUUX.", "other.txt": "Zelda Quuxley"})
    assert erase(cli, tmp_path, "--subject", NAME, "--yes", "--json").json["left"] == [f"{tmp_path}/store/notes.txt"]


def test_bad_input_is_refused(cli, tmp_path, hers):
    assert erase(cli, tmp_path).refused("--subject NAME")
    assert erase(cli, tmp_path, "--subject", " ").refused("empty")
    assert erase(cli, tmp_path, "--subject", NAME, dataset="typo").refused("typo")
    assert erase(cli, tmp_path, "--subject", NAME, "--model", tmp_path / "typo").refused("no model")
    assert cli("erase", "--subject", NAME, "--dataset", tmp_path / "d", "--out", tmp_path).refused("not a store")
    write_files(tmp_path / "store", {"store.json": '{"format": 2}', "runs/cut/results.json": '{"format": 1, "ki'})
    assert erase(cli, tmp_path, "--subject", NAME).refused("cut/results.json is damaged")


def test_on_s3_and_an_mlflow_server(cli, bucket, mlflow_server, tmp_path):
    from mlflow import MlflowClient

    hers = by_subject(bucket)
    tracking = ("--tracking-uri", mlflow_server, "--experiment", "erasure")
    evaluate(cli, bucket, "--by", "subject", command="sweep", tracking=tracking)
    unreached = erase(cli, bucket, "--subject", NAME, "--yes", "--json").json["out_of_reach"]
    assert f"--tracking-uri {mlflow_server}" in unreached[0]
    assert files_with(["zelda", *traces_of(hers)], bucket) == []

    assert erase(cli, bucket, "--subject", NAME, "--yes", "--json", *tracking).json["mlflow_runs"] == 2
    client = MlflowClient(mlflow_server)
    runs = client.search_runs([client.get_experiment_by_name("erasure").experiment_id])
    (parent,) = (run for run in runs if "mlflow.parentRunId" not in run.data.tags)
    (child,) = (run for run in runs if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id)
    assert "by/subject/person2/eer" in child.data.metrics
    assert "zelda" not in str([run.to_dictionary() for run in runs]).lower()
    client.download_artifacts(parent.info.run_id, "", str(tmp_path))
    assert (tmp_path / "report.html").exists()
    assert files_with(["zelda"], tmp_path) == []
