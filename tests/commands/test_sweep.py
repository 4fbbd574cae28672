import csv
import io
import uuid
from dataclasses import dataclass

import fsspec
import pytest

from raypad._runtime import files
from raypad._runtime.names import expanded, unions
from raypad.sweep import SweepConfig, sweep
from tests.support.commands import Ran, rates_of, run_apart
from tests.support.data import grey_rows, python_model, write_dataset, write_files

MODELS = {"a": "return level", "b": "return level // 40", "c": "return level % 70"}
DATASETS = ("x", "y", "z")


def cells(ran):
    """A run's results by model and dataset."""
    return {(result["model"], result["dataset"]): result for result in ran.json["results"]}


def dataset_flags(locations):
    return [word for location in locations for word in ("--dataset", location)]


@dataclass(frozen=True)
class ThreeByThree:
    """A sweep of three models on three datasets, in a store that had two of the models on two of the datasets."""

    bucket: str
    ran: Ran

    def read(self, name):
        return files.read_text(f"{self.bucket}/store/runs/{self.ran.json['run']}/{name}")


@pytest.fixture(scope="module")
def three_by_three(minio, mlflow_server):
    bucket = f"s3://b{uuid.uuid4().hex[:12]}"
    fsspec.filesystem("s3", use_listings_cache=False).mkdir(bucket)
    models = [python_model(f"{bucket}/models/{name}", body) for name, body in MODELS.items()]
    datasets = [write_dataset(f"{bucket}/{name}", grey_rows(40, seed)) for seed, name in enumerate(DATASETS)]
    two_by_two = SweepConfig(
        model=models[:2], dataset=datasets[:2], out=f"{bucket}/store", tracking=False, bootstrap=0, actors=1
    )
    sweep(two_by_two)

    places = (*dataset_flags(datasets), "--model", f"{bucket}/models/*", "--out", f"{bucket}/store")
    tracking = ("--tracking-uri", mlflow_server, "--experiment", "nine")
    ran = run_apart("sweep", *places, *tracking, "--dev", datasets[0], "--bootstrap", 50, "--json")
    return ThreeByThree(bucket, ran)


def test_only_the_missing_cells_are_scored_and_all_in_one_go(three_by_three):
    scored = {cell for cell, result in cells(three_by_three.ran).items() if result["execution"]["scored"]}
    assert scored == {("c", "x"), ("c", "y"), ("c", "z"), ("a", "z"), ("b", "z")}
    assert three_by_three.ran.err.count("Scoring ") == 1


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.usefixtures("scoring_here")
def test_three_by_three_equals_nine_single_runs(cli, three_by_three, model, tmp_path):
    bucket = three_by_three.bucket
    options = ("--dev", f"{bucket}/x", "--bootstrap", 50, "--out", tmp_path, "--no-tracking", "--json")
    for dataset in DATASETS:
        single = cli("evaluate", "--model", f"{bucket}/models/{model}", "--dataset", f"{bucket}/{dataset}", *options)
        assert rates_of(cells(three_by_three.ran)[model, dataset]) == rates_of(single.result)


def test_the_matrix_is_in_the_run_folder_and_its_report(three_by_three):
    results = cells(three_by_three.ran)
    rows = csv.DictReader(io.StringIO(three_by_three.read("matrix.csv")))
    matrix = {(row["rate"], row["model"]): row for row in rows}
    assert float(matrix["eer", "b"]["y"]) == results["b", "y"]["overall"]["pooled"]["eer"]
    assert float(matrix["dev_hter", "c"]["z"]) == results["c", "z"]["overall"]["at"]["dev_eer"]["hter"]
    assert "Models by datasets" in three_by_three.read("report.html")


def test_mlflow_has_a_parent_run_with_a_child_for_each_cell(three_by_three, mlflow_server):
    from mlflow import MlflowClient

    client = MlflowClient(mlflow_server)
    runs = client.search_runs([client.get_experiment_by_name("nine").experiment_id])
    (parent,) = [run.info.run_id for run in runs if run.data.tags.get("raypad.kind") == "sweep"]
    assert [run.data.tags.get("mlflow.parentRunId") for run in runs].count(parent) == 9


@pytest.mark.slow
def test_broken_models_and_datasets_do_not_stop_the_rest(cli, tmp_path):
    python_model(tmp_path / "models" / "good")
    write_files(python_model(tmp_path / "models" / "unloadable"), {"net.py": "raise ImportError('gone')"})
    write_files(tmp_path / "models" / "undescribed", {"model.yaml": "kind: python"})
    for name in ("whole", "other", "damaged"):
        write_dataset(tmp_path / name, grey_rows(20, seed=len(name)))
    shard = tmp_path / "damaged" / "part-0.parquet"
    contents = bytearray(shard.read_bytes())
    contents[250:400] = bytes(150)
    shard.write_bytes(contents)
    datasets = dataset_flags(tmp_path / name for name in ("whole", "damaged", "absent", "other"))
    command = ("sweep", *datasets, "--model", tmp_path / "models" / "*", "--out", tmp_path / "store", "--no-tracking")

    ran = cli(*command, "--json")
    assert ran.code == 3
    with_rates = {cell for cell, result in cells(ran).items() if result["overall"]["pooled"]}
    assert with_rates == {("good", "whole"), ("good", "other")}
    failed = {gate["model"] or gate["dataset"]: gate["message"] for gate in ran.json["gates"] if not gate["passed"]}
    assert set(failed) == {"unloadable", "undescribed", "damaged", "absent"}
    assert "part-0.parquet is damaged" in failed["damaged"]
    assert ["unloadable", "N/A", "N/A"] in [line.split() for line in cli(*command).out.splitlines()]


@pytest.fixture
def nested_dry_run(tmp_path):
    """A dry run, less its --out, on a union whose second prefix lies inside its first."""
    write_dataset(tmp_path / "d", grey_rows(8))
    write_dataset(tmp_path / "d" / "new", grey_rows(4, prefix="new"))
    datasets = dataset_flags([f"x={tmp_path}/d", f"x={tmp_path}/d/new"])
    return ("sweep", *datasets, "--model", python_model(tmp_path / "m"), "--device", "cpu", "--dry-run", "--json")


def test_a_prefix_inside_another_counts_once(cli, nested_dry_run, tmp_path):
    assert cli(*nested_dry_run, "--out", tmp_path / "store").json["pending"][0]["total"] == 12


def test_a_store_inside_a_dataset_is_refused(cli, nested_dry_run, tmp_path):
    assert cli(*nested_dry_run, "--out", tmp_path / "d" / "store").refused("--out lies inside")


def test_a_repeated_name_is_a_union_and_a_default_name_has_enough_of_its_path():
    assert unions(["a=/x", "/v1/test", "a=s3://b/y", "/v2/test"]) == {
        "a": ["/x", "s3://b/y"],
        "v1/test": ["/v1/test"],
        "v2/test": ["/v2/test"],
    }


def test_a_glob_names_each_model_by_what_it_matched(tmp_path):
    write_files(tmp_path, {"e1/model.yaml": "", "e2/model.yaml": "", "e2-checkpoints/x": "", "e.txt": ""})
    assert expanded([f"net={tmp_path}/e*"], "model.yaml") == [f"net-e1={tmp_path}/e1", f"net-e2={tmp_path}/e2"]


def test_a_glob_names_what_it_passes_over(tmp_path, capsys):
    write_files(tmp_path, {"RED.ZIP": "", "green.tar.gz": "", "blue/best/run.py": ""})
    assert expanded([f"{tmp_path}/*"]) == [f"RED={tmp_path}/RED.ZIP", f"blue={tmp_path}/blue"]
    assert "'green.tar.gz'" in capsys.readouterr().err
    assert expanded([f"{tmp_path}/*/best"]) == [f"blue={tmp_path}/blue/best"]
