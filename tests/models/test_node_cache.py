"""Remote weights are fetched once on a node."""

import os

import pytest

from raypad._models import node_cache
from raypad._runtime import files
from tests.models.scoring import opened
from tests.support.data import write_files

CONFIG = "kind: timm\narchitecture: resnet18\nclasses: [real, fake]"


@pytest.fixture
def fetches(monkeypatch, tmp_path):
    """The names of the weights that were read from storage. Here, 1,000 bytes are large."""
    monkeypatch.setenv("RAYPAD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(node_cache, "_LEAST_BYTES_WORTH_KEEPING", 1000)
    names = []
    read = files.opened

    def counted(file):
        if file.uri.endswith(".safetensors"):
            names.append(file.uri.split("/")[-2])
        return read(file)

    monkeypatch.setattr(files, "opened", counted)
    return names


def remote_model(uri):
    weights = os.urandom(1000)
    return opened(write_files(uri, {"model.yaml": CONFIG, "model.safetensors": weights})), weights


def test_the_workers_of_a_node_share_one_fetch(bucket, fetches, tmp_path, monkeypatch):
    model, weights = remote_model(f"{bucket}/m")
    model.copy_to(tmp_path / "beside-the-driver")
    assert fetches == ["m"]

    monkeypatch.setenv("RAYPAD_CACHE", str(tmp_path / "another-node"))
    workers = [tmp_path / f"worker{number}" for number in range(4)]
    list(files.in_threads(model.copy_to, workers))
    assert fetches == ["m", "m"]
    assert {(worker / "model.safetensors").read_bytes() for worker in workers} == {weights}


def test_new_weights_at_the_old_path_are_fetched(bucket, fetches, tmp_path):
    remote_model(f"{bucket}/m")
    model, weights = remote_model(f"{bucket}/m")
    model.copy_to(tmp_path / "worker")
    assert (tmp_path / "worker" / "model.safetensors").read_bytes() == weights


def test_what_was_used_longest_ago_makes_room(bucket, fetches, tmp_path, monkeypatch):
    monkeypatch.setattr(node_cache, "_MOST_KEPT_BYTES", 2500)
    first, _ = remote_model(f"{bucket}/first")
    second, _ = remote_model(f"{bucket}/second")
    first.copy_to(tmp_path / "a")
    remote_model(f"{bucket}/third")
    first.copy_to(tmp_path / "b")
    second.copy_to(tmp_path / "c")
    assert fetches == ["first", "second", "third", "second"]


def test_a_node_with_no_place_for_a_cache_does_without(bucket, fetches, tmp_path):
    (tmp_path / "cache").write_text("not a folder")
    model, weights = remote_model(f"{bucket}/m")
    model.copy_to(tmp_path / "worker")
    assert (tmp_path / "worker" / "model.safetensors").read_bytes() == weights
