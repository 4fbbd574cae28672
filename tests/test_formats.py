"""`fixtures/format1` is what the first release stored. Every later one must open it, so it is never made again."""

import json
import os
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from raypad._images.samples import ImageSample
from raypad._models.folder import content_digest, open_model
from raypad._models.protocol import Profile
from raypad._scoring.runners.in_process import Engine
from raypad._store.fingerprints import Limits, ResolvedModel
from tests.support.data import grey, stored_rows, write_shard


@pytest.fixture
def old(tmp_path):
    shutil.copytree(Path(__file__).parent / "fixtures" / "format1", tmp_path, dirs_exist_ok=True)
    for shard in (tmp_path / "d").iterdir():
        os.utime(shard, (1e9, 1e9))  # A local shard's version is its time, which git does not keep.
    return tmp_path


def contains(now, then):
    """Later releases may add fields, correct intervals and reword notes."""
    if isinstance(then, dict):
        lasting = then.keys() - {"interval", "intervals", "notes"}
        return all(contains(now[key], then[key]) for key in lasting)
    return now == then


def test_its_scores_are_reused_and_give_the_same_rates(cli, old):
    (run,) = (old / "store" / "runs").iterdir()
    stored = json.loads((run / "results.json").read_text())
    (old / "c.yaml").write_text(f"pinned: {run.name}\ngates: [{{rate: eer, worse_by: 0}}]")
    places = ("--dataset", old / "d", "--model", old / "m", "--model", old / "trained", "--out", old / "store")
    ran = cli("rescore", *places, "--config", old / "c.yaml", "--bootstrap", 20, "--no-tracking", "--json")
    assert (ran.code, [change["previous_run"] for change in ran.json["changes"]]) == (0, [run.name] * 2)
    for now, then in zip(ran.json["results"], stored["results"], strict=True):
        assert now["execution"]["scored"] == 0
        assert contains(now, {key: then[key] for key in ("model", "rank", "images", "thresholds", "overall", "by")})


@pytest.mark.usefixtures("scoring_here")
def test_its_run_can_be_pinned_to_tell_new_images_from_old(cli, old):
    (run,) = (old / "store" / "runs").iterdir()
    shard = old / "d" / "part-000000.parquet"
    rows = pq.read_table(shard).to_pylist()
    new_attack = rows[0] | {"filename": "new.png", "label": "print", "image": grey(0, name="new")}
    write_shard(shard, [*rows, new_attack])
    (old / "c.yaml").write_text(f"pinned: {run.name}\ngates: [{{rate: apcer, at: 1, images: new, max: 0.9}}]")
    places = ("--dataset", old / "d", "--model", old / "m", "--out", old / "store")
    ran = cli("rescore", *places, "--config", old / "c.yaml", "--bootstrap", 0, "--no-tracking", "--json")
    assert (ran.json["gates"][-1]["value"], ran.json["gates"][-1]["passed"]) == (1, False)


def test_its_scores_are_not_reused_for_a_model_with_a_learned_finder(old):
    """Such a finder's corners have moved since, by more than rounding."""
    (then,) = {json.loads(file.read_text())["causes"]["scoring_version"] for file in old.glob("store/*/*/model.json")}
    (old / "trained" / "finder.safetensors").touch()
    with (old / "trained" / "model.yaml").open("a") as described:
        described.write("finder: finder.safetensors\n")
    model = open_model("trained", str(old / "trained"), content_digest)
    assert ResolvedModel(model, Profile.reference("cpu"), Limits(30, 300)).causes["scoring_version"] > then


def test_its_run_is_reported_and_its_dataset_added_to(cli, old):
    assert cli("report", old / "store", "--out", old / "report", "--figures", "svg").code == 0
    assert len((old / "report" / "scores" / "trained.csv").read_text().splitlines()) == 25
    assert "unused" in cli("store", old / "store").out
    (old / "new" / "print").mkdir(parents=True)
    (old / "new" / "print" / "a.png").write_bytes(b"x")
    assert cli("ingest", old / "new", "--out", old / "d").out.split()[-1] == "25"


@pytest.mark.slow
def test_its_trained_model_still_gives_its_scores(old):
    rows = pq.read_table(old / "d").to_pylist()
    samples = [ImageSample(row["image"]) for row in rows]
    profile = Profile.reference("cpu")
    config = open_model("trained", str(old / "trained"), content_digest).config
    engine = Engine(threads=1, limits=None)
    scorer = engine.load(config, old / "trained", profile)
    engine.decode(samples, profile)
    now = [outcome.score for outcome in engine.score(scorer, samples, batch_size=8)]

    then = stored_rows(next((old / "store" / "runs").iterdir()), "trained")
    assert now == pytest.approx([then[row["filename"]]["score"] for row in rows], abs=1e-3)
