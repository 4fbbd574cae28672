"""The configs of the teams' methods, for a few steps each, and the sweep that ranks them.

Between them they use the three architectures of the baselines.
"""

import re
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import yaml

from raypad._runtime.options import read_yaml
from raypad.ingest import IngestConfig, ingest
from raypad.sweep import SweepConfig, sweep
from raypad.train import TrainConfig, train
from tests.support.data import grey_rows, write_dataset

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("field")]

ROOT = Path(__file__).parents[2]
# The example in the docs.
OWN_METHOD = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "methods.md").read_text(), re.DOTALL)[1]
# How each team departs from its config.
TEAMS = {
    "anonymous": {},
    "idvc": {"finder_epochs": 2, "architecture": "tf_efficientnetv2_s"},
    "frife": {},
    "secure-id": {"architecture": "densenet121"},
    "asmodeus": {},
}
SMALL = {"weights": "random", "size": 64, "epochs": 1, "batch_size": 4, "executor": "local", "tracking": False}


def shipped_config(name):
    return read_yaml((ROOT / "configs" / f"{name}.yaml").read_text(), name)


@pytest.fixture(scope="module")
def specimens(tmp_path_factory):
    from raypad._datasets.synthetic.scenes import write_specimens

    folder = tmp_path_factory.mktemp("specimens")
    ingest(IngestConfig(source=write_specimens(folder / "photos", range(2)), out=folder / "d"))
    return folder / "d"


@pytest.fixture(scope="module")
def without_quads(specimens, tmp_path_factory):
    rows = pq.read_table(specimens).drop_columns("quad").to_pylist()
    return write_dataset(tmp_path_factory.mktemp("without-quads") / "t", rows)


@pytest.fixture(scope="module")
def models(specimens, tmp_path_factory):
    """A folder with each team's model, and a baseline that is a user's own method with IDVC's finder."""
    folder = tmp_path_factory.mktemp("models")
    own_method = tmp_path_factory.mktemp("method") / "own.py"
    own_method.write_text(OWN_METHOD)
    options = {name: shipped_config(name) | changes for name, changes in TEAMS.items()}
    options["baseline1"] = {
        "method": own_method,
        "architecture": "mobilevitv2_100",
        "finder": folder / "idvc" / "finder.safetensors",
    }
    for name, own_options in options.items():
        places = {"dataset": f"private={specimens}", "out": folder / name}
        train(TrainConfig(**(own_options | SMALL | places)))
    own_method.unlink()  # The model must do with its own copy.
    return folder


@pytest.fixture(scope="module")
def results(models, without_quads, tmp_path_factory):
    options = {
        "dataset": without_quads,
        "model": models / "*",
        "baseline": "baseline1",
        "out": tmp_path_factory.mktemp("store"),
        "actors": 1,
        "executor": "local",
        "tracking": False,
    }
    run = sweep(SweepConfig(**(shipped_config("field") | options)))
    return {result.model: result for result in run.results}


def description(model_folder):
    return yaml.safe_load((model_folder / "model.yaml").read_text())


def test_each_team_learns_the_classes_of_its_config(models):
    assert description(models / "anonymous")["classes"] == ["bona_fide", "print", "screen"]
    assert description(models / "secure-id")["classes"] == ["bona_fide", "print", "screen"]
    assert description(models / "idvc")["classes"] == ["bona_fide", "composite", "print", "screen", "face_swap"]


def test_an_architectures_own_statistics_are_saved_with_it(models):
    assert description(models / "baseline1")["mean"] == [0, 0, 0]


def test_a_learned_finder_can_be_given_to_another_model(models):
    learned = models / "idvc" / "finder.safetensors"
    assert (models / "baseline1" / learned.name).read_bytes() == learned.read_bytes()


def test_a_learned_finder_can_be_looked_at(cli, models, without_quads, tmp_path):
    finder = models / "idvc" / "finder.safetensors"
    assert cli("crops", "--dataset", without_quads, "--finder", finder, "--out", tmp_path / "c.jpg").code == 0


def test_one_sweep_ranks_every_method(results):
    assert results.keys() == {*TEAMS, "baseline1"}
    for result in results.values():
        assert result.images.failed == 0
        assert result.unranked is None
    assert [name for name, result in results.items() if result.rank is None] == ["baseline1"]


def test_testing_on_the_training_images_is_pointed_out(results):
    for result in results.values():
        assert result.images.seen_in_training
        assert "flatter" in " ".join(result.notes)


def test_a_learned_finder_goes_on_from_the_shipped_one(models, results):
    from raypad._images.finders import CARDS, named_finder
    from raypad._models.cropper import load_finder
    from raypad._models.kinds.method import MethodConfig

    config = MethodConfig(**description(models / "idvc"))
    assert load_finder(config, models / "idvc").key != named_finder(CARDS).key
    # Two epochs from nothing would find few cards.
    assert results["idvc"].images.whole_frame <= 4


WRONG_SCORE = OWN_METHOD + "    def score(self, outputs):\n        return outputs"


@pytest.mark.parametrize(
    ("flags", "source", "words"),
    [
        ((), "", "--architecture or --method is required"),
        (("--method", "snake"), "", "asmodeus, frife"),
        (("--method", "own.py"), "def (", "SyntaxError"),
        (("--method", "own.py"), "", "one subclass"),
        pytest.param(("--method", "own.py"), WRONG_SCORE, "one number for each", id="wrong score"),
        (("--method", "asmodeus", "--architecture", "resnet18"), "", "no timm backbone"),
        (("--method", "asmodeus", "--finder", "learn"), "", "quad column"),
        (("--method", "asmodeus", "--finder", "own.py"), "x", "not a file of weights"),
    ],
)
def test_a_method_that_cannot_train_is_refused_before_any_work(cli, tmp_path, monkeypatch, flags, source, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(source)
    dataset = write_dataset(tmp_path / "d", grey_rows(20))
    ran = cli("train", *flags, "--dataset", dataset, "--out", "m", "--weights", "random", "--size", 64, "--no-tracking")
    assert ran.refused(words), ran.err
