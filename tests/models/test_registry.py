"""Models in MLflow, on a real server that also serves their files."""

import uuid

import pytest

from raypad.errors import InputError
from tests.models.scoring import opened
from tests.support.data import grey_rows, python_model, write_dataset
from tests.support.evaluating import QUICK


class Registry:
    def __init__(self, uri, folder):
        from mlflow import MlflowClient

        self.uri = uri
        self.name = f"pad-{uuid.uuid4().hex[:6]}"
        self.client = MlflowClient(uri)
        self.client.create_registered_model(self.name)
        self.run = self.client.create_run("0").info.run_id
        self._folder = folder

    def log(self, path, body="return level"):
        self.client.log_artifacts(self.run, python_model(self._folder / path, body), path)
        return f"runs:/{self.run}/{path}"

    def crown(self, path, body="return level"):
        version = self.client.create_model_version(self.name, self.log(path, body), self.run).version
        self.client.set_registered_model_alias(self.name, "champion", version)

    def open(self, location):
        return opened(location, tracking_uri=self.uri)


@pytest.fixture
def registry(mlflow_server, tmp_path):
    return Registry(mlflow_server, tmp_path / "logged")


def test_rescore_follows_an_alias(cli, registry, scoring_here, tmp_path):
    places = ("--dataset", write_dataset(tmp_path / "d", grey_rows(8)), "--out", tmp_path / "store")
    model = ("--model", f"pad=models:/{registry.name}@champion", "--tracking-uri", registry.uri)

    def tick():
        result = cli("rescore", *places, *model, *QUICK).result
        return result["provenance"]["model_resolved"], result["execution"]["scored"], result["overall"]["pooled"]["eer"]

    registry.crown("first")
    _, _, eer = tick()
    assert tick() == (f"models:/{registry.name}/1", 0, eer)
    registry.crown("second", "return -level")
    assert tick() == (f"models:/{registry.name}/2", 8, pytest.approx(1 - eer))
    assert eer < 0.5


def test_each_name_of_a_version_gives_its_digest_and_no_other_versions(registry):
    registry.crown("first")
    registry.crown("second")
    first, *second = [
        registry.open(f"models:/{registry.name}{end}").digest for end in ("/1", "/2", "@champion", "/latest")
    ]
    assert len(set(second)) == 1
    assert first not in second


def test_a_runs_files_that_were_overwritten_are_a_new_model(registry, tmp_path):
    location = registry.log("best", "return 1")
    before = registry.open(location)
    registry.log("best", "return 2")
    after = registry.open(location)
    assert after.digest != before.digest
    after.copy_to(tmp_path / "worker")
    assert "return 2" in (tmp_path / "worker" / "net.py").read_text()


@pytest.mark.parametrize(
    ("location", "words"),
    [
        ("models:/{name}", "names no version"),
        ("models:/{name}/7", "has no models:/"),
        ("models:/{name}@chamipon", "has no models:/.*chamipon"),
        ("models:/{name}/Production", "no version 'Production'"),
        ("runs:/{run}/nothing", "no model.yaml or other file in runs:/"),
    ],
)
def test_a_name_that_mlflow_lacks_is_refused(registry, location, words):
    with pytest.raises(InputError, match=words):
        registry.open(location.format(name=registry.name, run=registry.run))


def test_no_database_is_made_just_to_ask_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="Say which with --tracking-uri"):
        opened("models:/pad/1")
    with pytest.raises(InputError, match="There is no database"):
        opened("models:/pad/1", tracking_uri="sqlite:///mistyped.db")
    assert not list(tmp_path.iterdir())
