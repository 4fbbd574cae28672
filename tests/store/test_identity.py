"""The store knows an image by its content, and a shard only as the place where it last saw some."""

import hashlib
import os
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raypad._datasets import shards, tables
from raypad._runtime import files
from raypad._store import image_index, lookup
from raypad._store import score_tables as score_store
from tests.support.commands import rates_of
from tests.support.data import grey, grey_rows, python_model, write_dataset, write_files, write_shard
from tests.support.evaluating import QUICK, arguments, expected_rates, score_tables, scored_and_reused

pytestmark = pytest.mark.usefixtures("scoring_here")

ROWS = grey_rows(60)


@pytest.fixture
def scored(cli, tmp_path):
    """A folder whose store has the scores of ROWS."""
    write_dataset(tmp_path / "d", ROWS, shards=3)
    python_model(tmp_path / "m")
    assert scored_and_reused(cli(*arguments(tmp_path)).result) == (60, 0)
    return tmp_path


def evaluate(cli, folder, dataset, *more):
    return cli("evaluate", "--dataset", dataset, "--model", folder / "m", "--out", folder / "store", *QUICK, *more)


def write_look_alike(folder, levels, states_hashes=True):
    """Whatever the levels, the shard has one name, size and time, and states the same hashes."""
    rows = []
    for row, level in zip(ROWS, levels, strict=False):
        stated = {"image_sha256": hashlib.sha256(row["filename"].encode()).hexdigest()} if states_hashes else {}
        rows.append(row | {"level": level, "image": grey(level, kind="BMP")} | stated)
    write_shard(folder / "0.parquet", rows, compression="none", use_dictionary=False, write_statistics=False)
    os.utime(folder / "0.parquet", (1e9, 1e9))
    return rows, files.stat(str(folder / "0.parquet"))


@pytest.mark.parametrize("second_name", ["another", "first"])
def test_shards_with_one_name_size_and_time_do_not_share_scores(cli, tmp_path, second_name):
    python_model(tmp_path / "m")
    _, first_file = write_look_alike(tmp_path / "first", [10, 200, 20, 210])
    evaluate(cli, tmp_path, tmp_path / "first")
    rows, second_file = write_look_alike(tmp_path / second_name, [220, 30, 230, 40])
    assert (first_file.size, first_file.version) == (second_file.size, second_file.version)

    result = evaluate(cli, tmp_path, tmp_path / second_name).result
    assert scored_and_reused(result) == (4, 0)
    assert rates_of(result) == expected_rates(rows)


def test_a_copy_and_its_parent_folder_score_nothing_and_have_the_same_signature(cli, scored):
    original = cli(*arguments(scored)).result
    copy = shutil.copytree(scored / "d", scored / "parent" / "copy", copy_function=shutil.copy)
    (pending,) = evaluate(cli, scored, copy, "--dry-run").json["pending"]
    assert pending["images"] == 0
    for dataset in (copy, copy.parent):
        result = evaluate(cli, scored, dataset).result
        assert scored_and_reused(result) == (0, 60)
        assert (rates_of(result), result["signature"]) == (rates_of(original), original["signature"])


def test_a_copy_on_s3_scores_nothing(cli, scored, bucket):
    dataset = write_dataset(f"{bucket}/d", ROWS, shards=7)
    assert scored_and_reused(evaluate(cli, scored, dataset).result) == (0, 60)


def test_a_rewritten_shard_costs_its_new_images_and_gives_its_new_columns(cli, scored):
    rewritten = [row | {"country": "PER", "filename": f"x{row['filename']}"} for row in ROWS[3:20]]
    rewritten[5:5] = grey_rows(2, prefix="new-")
    write_shard(scored / "d" / "part-0.parquet", rewritten)
    result = cli(*arguments(scored)).result
    assert scored_and_reused(result) == (2, 57)
    assert rates_of(result) == expected_rates(rewritten + ROWS[20:])


def test_a_dry_run_writes_nothing(cli, scored):
    write_shard(scored / "d" / "new.parquet", grey_rows(2, prefix="new-"))
    before = files.list_files(str(scored / "store"))
    (pending,) = cli(*arguments(scored, "--dry-run")).json["pending"]
    assert pending["images"] == 2
    assert files.list_files(str(scored / "store")) == before


def test_images_that_datasets_share_are_scored_and_counted_once(cli, tmp_path):
    write_dataset(tmp_path / "d", ROWS[:40])
    write_dataset(tmp_path / "copy", ROWS[20:])
    datasets = [f"all={tmp_path}/d", f"one={tmp_path}/d/part-0.parquet", f"copy={tmp_path}/copy"]
    flags = [word for dataset in datasets for word in ("--dataset", dataset)]
    ran = cli("sweep", *flags, "--model", python_model(tmp_path / "m"), "--out", tmp_path / "store", *QUICK)
    assert [scored_and_reused(result) for result in ran.json["results"]] == [(40, 0), (0, 20), (20, 20)]
    assert "Scoring 60 images" in ran.err


def test_a_tick_opens_only_the_new_shard_and_a_few_tables(cli, tmp_path, monkeypatch):
    write_dataset(tmp_path / "d", ROWS, shards=30)
    python_model(tmp_path / "m")
    cli(*arguments(tmp_path))

    opened = []

    def recording(function):
        return lambda *given, **more: opened.append(given) or function(*given, **more)

    for module, name in ((shards, "inspect"), (image_index, "read_images"), (files, "opened")):
        monkeypatch.setattr(module, name, recording(getattr(module, name)))
    rows = list(ROWS)
    for number in range(6):
        rows += grey_rows(2, prefix=f"new{number}-")
        write_shard(tmp_path / "d" / f"new{number}.parquet", rows[-2:])
        result = cli(*arguments(tmp_path)).result
        assert len(score_tables(tmp_path)) <= 3
    assert rates_of(result) == expected_rates(rows)
    assert "new5.parquet" in str(opened)
    assert "part-" not in str(opened)


def test_rows_and_scores_meet_in_many_buckets_as_in_one(cli, scored, monkeypatch):
    monkeypatch.setattr(tables, "PART_ROWS", 16)
    new_rows = grey_rows(10, prefix="new-")
    write_shard(scored / "d" / "new.parquet", new_rows)
    result = cli(*arguments(scored)).result
    assert scored_and_reused(result) == (10, 60)
    assert rates_of(result) == expected_rates(ROWS + new_rows)


def test_a_small_dataset_finds_its_scores_among_many(cli, scored, monkeypatch):
    monkeypatch.setattr(lookup, "PART_ROWS", 16)
    assert rates_of(evaluate(cli, scored, scored / "d" / "part-1.parquet").result) == expected_rates(ROWS[20:40])


@pytest.mark.parametrize("folder", ["images", "scores"])
def test_a_table_with_a_flipped_bit_is_made_again(cli, scored, folder):
    (table,) = (scored / "store" / folder).rglob("*.arrow")
    data = bytearray(table.read_bytes())
    data[len(data) // 2] ^= 1
    table.write_bytes(data)
    ran = cli(*arguments(scored))
    assert "is damaged" in ran.err
    assert scored_and_reused(ran.result) == ((60, 0) if folder == "scores" else (0, 60))
    assert rates_of(ran.result) == expected_rates(ROWS)


def test_a_dataset_keeps_a_column_that_is_named_like_an_outcome(cli, scored):
    write_dataset(scored / "d", [row | {"score": "high"} for row in ROWS], shards=3)
    result = cli(*arguments(scored, "--by", "dataset_score")).result
    assert result["by"]["dataset_score"]["high"]["pooled"] == expected_rates(ROWS)["overall"]["pooled"]


@pytest.mark.slow
@pytest.mark.parametrize(("align", "scored_again"), [(True, 1), (False, 0)])
def test_other_corners_are_another_image_only_to_a_model_that_aligns(cli, tmp_path, align, scored_again):
    import safetensors.torch
    import timm

    weights = safetensors.torch.save(timm.create_model("test_resnet", num_classes=2).state_dict())
    config = f"kind: timm\narchitecture: test_resnet\nclasses: [bona_fide, print]\nsize: 32\nalign: {align}"
    write_files(tmp_path / "m", {"model.yaml": config, "model.safetensors": weights})
    rows = [row | {"quad": "0 0 15 0 15 11 0 11"} for row in ROWS[:4]]
    write_dataset(tmp_path / "d", rows, shards=1)
    cli(*arguments(tmp_path))
    write_dataset(tmp_path / "d", [rows[0] | {"quad": "1 1 15 0 15 11 0 11"}, *rows[1:]], shards=1)
    assert scored_and_reused(cli(*arguments(tmp_path)).result) == (scored_again, 4 - scored_again)


@pytest.mark.parametrize("hashes_collide", [False, True])
def test_of_an_images_rows_a_score_counts_before_a_failure_and_else_the_newest(monkeypatch, hashes_collide):
    if hashes_collide:
        monkeypatch.setattr(score_store, "hashes", lambda keys: np.zeros(len(keys), np.uint64))
    newest_first = [("a", None), ("b", None), ("b", None), ("a", 2.0), ("c", 1.0)]
    rows = [{image_index.IMAGE: image, image_index.QUAD: "", "score": score} for image, score in newest_first]
    scores = pa.Table.from_pylist(rows, score_store.SCHEMA)
    best = score_store.best_rows(scores, pa.chunked_array([["c", "b", "unknown", "a"]]), with_quads=False)
    assert best.to_pylist() == [4, 1, None, 3]


def test_the_index_takes_views_and_leaves_out_a_second_image(cli, tmp_path):
    table = pa.Table.from_pylist([row | {"selfie": os.urandom(5000)} for row in ROWS])
    table = table.set_column(table.column_names.index("country"), "country", table["country"].cast(pa.string_view()))
    (tmp_path / "d").mkdir()
    pq.write_table(table, tmp_path / "d" / "0.parquet")
    python_model(tmp_path / "m")
    assert rates_of(cli(*arguments(tmp_path)).result) == expected_rates(ROWS)
    assert sum(table.stat().st_size for table in (tmp_path / "store").rglob("*.arrow")) < 50_000


def test_a_development_set_with_the_datasets_name_is_counted_apart(cli, tmp_path):
    write_dataset(tmp_path / "d", ROWS[:40])
    python_model(tmp_path / "m")
    with_dev = arguments(tmp_path, "--dev", write_dataset(tmp_path / "dev" / "d", ROWS[40:]))
    assert [entry["images"] for entry in cli(*with_dev, "--dry-run").json["pending"]] == [40, 20]
    assert scored_and_reused(cli(*with_dev).result) == (40, 0)
