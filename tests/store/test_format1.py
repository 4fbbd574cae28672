"""Taking over the score tables of format 1. tests/test_formats.py does so for those that the first release wrote."""

import hashlib
import io
import itertools
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.store.test_identity import evaluate, write_look_alike
from tests.support.commands import rates_of
from tests.support.data import grey, grey_rows, python_model, write_dataset, write_shard
from tests.support.evaluating import arguments, expected_rates, score_tables, scored_and_reused
from tests.support.format1 import write_format1_store
from tests.support.interruptions import Interrupted, interrupted_at

pytestmark = pytest.mark.usefixtures("scoring_here")

ROWS = grey_rows(12)


def old_store(folder, rows=ROWS):
    write_format1_store(folder / "store", write_dataset(folder / "d", rows), python_model(folder / "m"))
    return folder


def test_a_takeover_that_stops_at_any_step_scores_nothing_again(cli, tmp_path):
    for step in itertools.count():
        folder = old_store(tmp_path / str(step))
        with pytest.raises(Interrupted), interrupted_at(step):
            cli(*arguments(folder))
        is_over = not any("-" not in table.name for table in score_tables(folder))
        result = cli(*arguments(folder)).result
        assert (scored_and_reused(result), rates_of(result)) == ((0, 12), expected_rates(ROWS))
        if is_over:
            break
    assert step > 6
    assert json.loads((folder / "store" / "store.json").read_text()) == {"format": 2}


def test_a_dry_run_counts_old_scores_and_leaves_them(cli, tmp_path):
    before = score_tables(old_store(tmp_path))
    (pending,) = cli(*arguments(tmp_path, "--dry-run")).json["pending"]
    assert (pending["images"], score_tables(tmp_path)) == (0, before)


def test_a_dataset_that_was_copied_before_the_upgrade_scores_nothing(cli, tmp_path):
    copy = shutil.copytree(old_store(tmp_path) / "d", tmp_path / "copy", copy_function=shutil.copy)
    assert scored_and_reused(evaluate(cli, tmp_path, copy).result) == (0, 12)


def test_a_copy_of_shards_that_all_have_one_size_scores_nothing(cli, tmp_path):
    for name, levels in (("a", [10, 200]), ("b", [20, 210])):
        rows = [ROWS[row] | {"filename": f"{name}{row}", "level": levels[row]} for row in range(2)]
        rows = [row | {"image": grey(row["level"], kind="BMP")} for row in rows]
        write_shard(tmp_path / "d" / f"{name}.parquet", rows, compression="none", write_statistics=False)
    write_format1_store(tmp_path / "store", tmp_path / "d", python_model(tmp_path / "m"))
    copy = shutil.copytree(tmp_path / "d", tmp_path / "copy", copy_function=shutil.copy)
    assert scored_and_reused(evaluate(cli, tmp_path, copy).result) == (0, 4)


def test_a_shard_that_was_rewritten_before_the_upgrade_costs_its_new_images(cli, tmp_path):
    write_shard(old_store(tmp_path) / "d" / "part-0.parquet", [*ROWS[2:6], *grey_rows(1, prefix="new-")])
    assert scored_and_reused(cli(*arguments(tmp_path)).result) == (1, 10)


def altered_rows():
    """A copy of ROWS with other pictures, which kept the column of hashes."""
    altered = []
    for row in ROWS:
        level = 250 - row["level"]
        stale_hash = hashlib.sha256(row["image"]).hexdigest()
        altered.append(row | {"level": level, "image": grey(level, name=row["filename"]), "image_sha256": stale_hash})
    return altered


def test_scores_under_stale_hashes_do_not_go_to_the_images_that_replace_theirs(cli, tmp_path):
    write_dataset(old_store(tmp_path, altered_rows()) / "d", ROWS)
    assert rates_of(cli(*arguments(tmp_path)).result) == expected_rates(ROWS)


def test_scores_under_stale_hashes_go_to_the_images_that_were_scored(cli, tmp_path):
    altered = altered_rows()
    old_store(tmp_path, altered)
    original = evaluate(cli, tmp_path, write_dataset(tmp_path / "original", ROWS)).result
    assert (scored_and_reused(original), rates_of(original)) == ((12, 0), expected_rates(ROWS))
    result = cli(*arguments(tmp_path)).result
    assert (scored_and_reused(result), rates_of(result)) == ((0, 12), expected_rates(altered))


def test_a_table_of_another_shard_with_the_same_name_size_and_time_is_not_taken(cli, tmp_path):
    write_look_alike(tmp_path / "first", [10, 200, 20, 210], states_hashes=False)
    write_format1_store(tmp_path / "store", tmp_path / "first", python_model(tmp_path / "m"))
    rows, _ = write_look_alike(tmp_path / "second", [220, 30, 230, 40], states_hashes=False)
    assert rates_of(evaluate(cli, tmp_path, tmp_path / "second").result) == expected_rates(rows)
    assert scored_and_reused(evaluate(cli, tmp_path, tmp_path / "first").result) == (0, 4)


def test_only_the_score_of_a_float_tiff_that_was_decoded_as_black_is_made_again(cli, tmp_path):
    tiff = io.BytesIO()
    Image.fromarray(np.full((8, 8), 0.8, np.float32)).save(tiff, "TIFF")
    old_store(tmp_path, [ROWS[0] | {"image": tiff.getvalue(), "level": 0}, *ROWS[1:]])
    result = cli(*arguments(tmp_path)).result
    assert scored_and_reused(result) == (1, 11)
    assert rates_of(result) == expected_rates([ROWS[0] | {"level": 204}, *ROWS[1:]])
