import subprocess
import sys
from types import SimpleNamespace

import pytest

from raypad._models.protocol import Profile
from raypad._pipeline.backlogs import begin
from raypad._pipeline.execution import score
from raypad._pipeline.planning import make_plan
from raypad._pipeline.reducing import reduce
from raypad._runtime.cluster import Cluster
from raypad._runtime.nodes import Node
from raypad._scoring.options import ScoringOptions
from raypad._scoring.profiles import settle_profile
from raypad.sweep import SweepConfig
from tests.support.data import grey_rows, python_model, write_dataset

NVIMGCODEC = Profile("cuda", "float16", "nvimgcodec")


@pytest.mark.parametrize(
    ("options", "gpus", "stored_profile", "profile"),
    [
        ({}, 0, None, Profile.reference("cpu")),
        ({"decoder": "torchvision"}, 1, None, Profile("cuda", "float16", "torchvision")),
        ({"mode": "reference"}, 1, None, Profile("cuda", "float32", "pillow")),
        ({}, 0, NVIMGCODEC, NVIMGCODEC),
        ({"mode": "reference"}, 0, NVIMGCODEC, Profile.reference("cuda")),
        ({"device": "cpu", "compile": True}, 1, NVIMGCODEC, Profile("cpu", "float32", "pillow", compiled=True)),
    ],
)
def test_the_profile_follows_the_options_then_the_store_then_the_cluster(options, gpus, stored_profile, profile):
    cluster = SimpleNamespace(is_fixed=False, nodes=lambda: [Node(cpus=4, gpus=gpus)])
    assert settle_profile(ScoringOptions(**options), cluster, stored_profile) == profile


@pytest.mark.parametrize(
    "flags",
    [
        pytest.param(["--dry-run", "--engine", "ray"], id="planning"),
        pytest.param(["--executor", "local"], id="a local run", marks=pytest.mark.slow),
    ],
)
def test_ray_is_not_imported(tmp_path, flags):
    places = ["--dataset", write_dataset(tmp_path / "d", grey_rows(8)), "--model", python_model(tmp_path / "m")]
    arguments = ["sweep", *places, "--out", tmp_path / "store", "--no-tracking", "--bootstrap", "0", *flags]
    command = [sys.executable, "-X", "importtime", "-m", "raypad", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "raypad._pipeline.planning" in imported
    assert "ray" not in imported


@pytest.mark.slow
def test_a_dataset_that_the_reduce_leaves_out_does_not_change_the_plan(tmp_path):
    locations = {
        "good": [str(write_dataset(tmp_path / "good", grey_rows(8)))],
        "elsewhere": [str(write_dataset(tmp_path / "elsewhere", grey_rows(1), shards=1))],  # It has no row of MEX.
    }
    config = SweepConfig(
        dataset=locations,
        model=python_model(tmp_path / "m"),
        out=tmp_path / "store",
        where="country=MEX",
        tracking=False,
        bootstrap=0,
    )
    with Cluster.from_options(config) as cluster:
        plan = make_plan(config, locations, cluster, strict=False)
        evaluation = reduce(score(plan, cluster, begin(plan, cluster)))
    assert [gate.dataset for gate in evaluation.gates if not gate.passed] == ["elsewhere"]
    assert plan.bad_datasets == {}
