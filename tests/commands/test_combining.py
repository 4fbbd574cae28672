"""`--per`, `--fuse` and `--join` in the commands that score images."""

import pytest

from raypad.metrics import rates
from tests.support.commands import rates_of
from tests.support.data import grey_rows, python_model, write_csv, write_dataset, write_files, write_shard
from tests.support.evaluating import QUICK

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("scoring_here")]


def clip_rows(count, prefix, seed=0):
    return [row | {"clip": f"{prefix}{index % 12}"} for index, row in enumerate(grey_rows(count, seed, prefix))]


def test_clips_and_fused_models_are_evaluated_and_watched(cli, tmp_path):
    rows = [row | {"subject": row["clip"]} for row in clip_rows(24, "t")]
    write_dataset(tmp_path / "d", rows, shards=2)
    write_dataset(tmp_path / "dev", [row | {"subject": row["clip"]} for row in clip_rows(24, "v", 1)], shards=1)
    python_model(tmp_path / "a")
    python_model(tmp_path / "b", "return -level // 50", higher="bona_fide")
    write_files(tmp_path / "broken", {"model.yaml": "kind: nothing"})
    labels = write_csv(tmp_path / "l.csv", [{"filename": "t0001", "label": rows[1]["label"]}])
    command = ["rescore", "--dataset", tmp_path / "d", "--dev", tmp_path / "dev", "--out", tmp_path / "store", *QUICK]
    command += [word for model in ("a", "b", "broken") for word in ("--model", tmp_path / model)]
    command += ["--labels", labels, "--join", "stem", "--per", "clip:max", "--baseline", "top"]
    command += ["--fuse", "top=a+b:max", "--fuse", "fitted=a+b:fit", "--fuse", "lost=a+broken"]
    first = cli(*command).json

    results = {result["model"]: result for result in first["results"]}
    table = {column: [row[column] for row in rows] for column in ("clip", "label", "country", "level")}
    expected = rates(table, column="score=level", per="clip:max", bootstrap=0)
    assert (
        results["a"]["overall"]["pooled"]
        == results["top"]["overall"]["pooled"]
        == rates_of(expected)["overall"]["pooled"]
    )
    assert results["fitted"]["thresholds"]["dev_eer"]["source"].startswith("development set dev (12 clips")
    assert results["lost"]["unranked"] == "Did not start."

    write_shard(tmp_path / "d" / "new.parquet", clip_rows(4, "n"))
    changes = {change["model"]: change for change in cli(*command, "--pinned", first["run"]).json["changes"]}
    assert changes["fitted"]["new_images"]["dev_eer"]["attacks"]["total"] == 2
