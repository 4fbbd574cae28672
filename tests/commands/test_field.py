"""The configs of the teams' methods, for a few steps each, and the sweep that ranks them.

Between them they use the three architectures of the baselines.
"""

import re
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import yaml

from tests.support.data import grey_rows, write_dataset

ROOT = Path(__file__).parents[2]
OWN = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "methods.md").read_text(), re.DOTALL)[1]
TEAMS = {
    "anonymous": (),
    "idvc": ("--finder-epochs", 2, "--architecture", "tf_efficientnetv2_s"),
    "frife": (),
    "secure-id": ("--architecture", "densenet121"),
    "asmodeus": (),
}


def test_every_method_trains_and_one_sweep_ranks_them(cli, cluster, tmp_path):
    from raypad._datasets.synthetic.scenes import write_specimens

    assert cli("ingest", write_specimens(tmp_path / "photos", range(2)), "--out", tmp_path / "d").code == 0
    (tmp_path / "own.py").write_text(OWN)
    given = {name: ("--config", ROOT / "configs" / f"{name}.yaml", *flags) for name, flags in TEAMS.items()}
    finder = tmp_path / "models" / "idvc" / "finder.safetensors"
    given["baseline1"] = "--method", tmp_path / "own.py", "--architecture", "mobilevitv2_100", "--finder", finder
    small = ("--weights", "random", "--size", 64, "--epochs", 1, "--batch-size", 4, "--no-tracking")
    for name, flags in given.items():
        ran = cli(
            "train", *flags, *small, "--dataset", f"private={tmp_path / 'd'}", "--out", tmp_path / "models" / name
        )
        assert ran.code == 0, ran.err
    (tmp_path / "own.py").unlink()
    described = {name: yaml.safe_load((tmp_path / "models" / name / "model.yaml").read_text()) for name in given}
    assert described["anonymous"]["classes"] == described["secure-id"]["classes"] == ["bona_fide", "print", "screen"]
    assert described["idvc"]["classes"] == ["bona_fide", "composite", "print", "screen", "face_swap"]
    assert described["baseline1"]["mean"] == [0, 0, 0]
    assert finder.read_bytes() == (tmp_path / "models" / "baseline1" / finder.name).read_bytes()

    write_dataset(tmp_path / "t", pq.read_table(tmp_path / "d").drop_columns("quad").to_pylist())
    places = ("--dataset", tmp_path / "t", "--model", tmp_path / "models" / "*", "--out", tmp_path / "store")
    ran = cli("sweep", "--config", ROOT / "configs" / "field.yaml", *places, "--baseline", "baseline1", "--no-tracking",
              "--actors", 1, "--json")  # fmt: skip
    results = {each["model"]: each for each in ran.json["results"]}
    assert {name: (each["images"]["failed"], each["unranked"]) for name, each in results.items()} == dict.fromkeys(
        given, (0, None)
    )
    assert [name for name, each in results.items() if each["rank"] is None] == ["baseline1"]
    assert all(each["images"]["seen_in_training"] and "flatter" in " ".join(each["notes"]) for each in results.values())
    assert results["idvc"]["images"]["whole_frame"] > results["frife"]["images"]["whole_frame"]  # Its finder is new.
    assert cli("crops", "--dataset", tmp_path / "t", "--finder", finder, "--out", tmp_path / "c.jpg").code == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "source", "words"),
    [
        ((), "", "--architecture or --method is required"),
        (("--method", "snake"), "", "asmodeus, frife"),
        (("--method", "own.py"), "def (", "SyntaxError"),
        (("--method", "own.py"), "", "one subclass"),
        (("--method", "own.py"), OWN + "    def score(self, outputs):\n        return outputs", "one number for each"),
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
