import csv
import io

from raypad._runtime import files
from raypad._runtime.names import expanded, unions
from tests.support.commands import rates_of
from tests.support.data import grey_rows, python_model, write_dataset, write_files

BODIES = {"a": "return level", "b": "return level // 40", "c": "return level % 70"}


def cells(ran):
    return {(each["model"], each["dataset"]): each for each in ran.json["results"]}


def test_three_by_three_equals_nine_single_runs(cli, cluster, bucket, mlflow_server):
    from mlflow import MlflowClient

    for name, body in BODIES.items():
        python_model(f"{bucket}/models/{name}", body)
    datasets = [write_dataset(f"{bucket}/{name}", grey_rows(40, seed)) for seed, name in enumerate("xyz")]
    common = ("--bootstrap", 50, "--json", "--dev", datasets[0])
    sweep = ("sweep", *common, "--out", f"{bucket}/store", "--tracking-uri", mlflow_server)
    flags = [word for uri in datasets for word in ("--dataset", uri)]
    cli(*sweep, *flags[:4], "--model", f"{bucket}/models/a", "--model", f"{bucket}/models/b")
    ran = cli(*sweep, *flags, "--model", f"{bucket}/models/*", "--experiment", "nine")
    swept = cells(ran)
    assert ran.err.count("Scoring ") == 1
    assert {key for key, each in swept.items() if each["execution"]["scored"]} == {
        ("c", "x"),
        ("c", "y"),
        ("c", "z"),
        ("a", "z"),
        ("b", "z"),
    }

    for model in BODIES:
        for uri in datasets:
            places = ("--model", f"{bucket}/models/{model}", "--dataset", uri, "--out", f"{bucket}/single")
            single = cli("evaluate", *common, *places, "--no-tracking").result
            assert rates_of(swept[model, single["dataset"]]) == rates_of(single)

    folder = f"{bucket}/store/runs/{ran.json['run']}"
    matrix = {
        (row["rate"], row["model"]): row for row in csv.DictReader(io.StringIO(files.read_text(f"{folder}/matrix.csv")))
    }
    assert float(matrix["eer", "b"]["y"]) == swept["b", "y"]["overall"]["pooled"]["eer"]
    assert float(matrix["dev_hter", "c"]["z"]) == swept["c", "z"]["overall"]["at"]["dev_eer"]["hter"]
    assert "Models by datasets" in files.read_text(f"{folder}/report.html")
    client = MlflowClient(mlflow_server)
    runs = client.search_runs([client.get_experiment_by_name("nine").experiment_id])
    (parent,) = (run.info.run_id for run in runs if run.data.tags.get("raypad.kind") == "sweep")
    assert [run.data.tags.get("mlflow.parentRunId") for run in runs].count(parent) == 9


def test_broken_models_and_datasets_do_not_stop_the_rest(cli, cluster, tmp_path):
    python_model(tmp_path / "models" / "good")
    write_files(python_model(tmp_path / "models" / "unloadable"), {"net.py": "raise ImportError('gone')"})
    write_files(tmp_path / "models" / "undescribed", {"model.yaml": "kind: python"})
    for name in ("whole", "other", "damaged"):
        write_dataset(tmp_path / name, grey_rows(20, len(name)))
    data = bytearray((shard := tmp_path / "damaged" / "part-0.parquet").read_bytes())
    data[250:400] = bytes(150)
    shard.write_bytes(data)
    flags = [word for name in ("whole", "damaged", "absent", "other") for word in ("--dataset", tmp_path / name)]
    command = ("sweep", *flags, "--model", tmp_path / "models" / "*", "--out", tmp_path / "store", "--no-tracking")
    ran = cli(*command, "--json")
    assert ran.code == 3
    assert {key for key, each in cells(ran).items() if each["overall"]["pooled"]} == {
        ("good", "whole"),
        ("good", "other"),
    }
    failed = {gate["model"] or gate["dataset"]: gate["message"] for gate in ran.json["gates"] if not gate["passed"]}
    assert set(failed) == {"unloadable", "undescribed", "damaged", "absent"}
    assert "part-0.parquet is damaged" in failed["damaged"]
    assert ["unloadable", "N/A", "N/A"] in [line.split() for line in cli(*command).out.splitlines()]


def test_names_of_unions_and_of_globs(tmp_path):
    assert unions(["a=/x", "/v1/test", "a=s3://b/y", "/v2/test"]) == {
        "a": ["/x", "s3://b/y"],
        "v1/test": ["/v1/test"],
        "v2/test": ["/v2/test"],
    }
    write_files(tmp_path, {"e1/model.yaml": "", "e2/model.yaml": "", "e2-checkpoints/x": "", "e.txt": ""})
    assert expanded([f"net={tmp_path}/e*"], "model.yaml") == [f"net-e1={tmp_path}/e1", f"net-e2={tmp_path}/e2"]


def test_a_prefix_inside_another_counts_once_and_a_store_inside_a_dataset_is_refused(cli, tmp_path):
    write_dataset(tmp_path / "d", grey_rows(8))
    write_dataset(tmp_path / "d" / "new", grey_rows(4, prefix="new"))
    flags = (
        "--dataset",
        f"x={tmp_path}/d",
        "--dataset",
        f"x={tmp_path}/d/new",
        "--model",
        python_model(tmp_path / "m"),
    )
    sweep = ("sweep", *flags, "--device", "cpu", "--dry-run", "--json", "--out")
    assert cli(*sweep, tmp_path / "store").json["pending"][0]["total"] == 12
    assert cli(*sweep, tmp_path / "d" / "store").refused("--out lies inside")


def test_a_glob_names_what_it_passes_over(tmp_path, capsys):
    write_files(tmp_path, {"RED.ZIP": "", "green.tar.gz": "", "blue/best/run.py": ""})
    assert expanded([f"{tmp_path}/*"]) == [f"RED={tmp_path}/RED.ZIP", f"blue={tmp_path}/blue"]
    assert "'green.tar.gz'" in capsys.readouterr().err
    assert expanded([f"{tmp_path}/*/best"]) == [f"blue={tmp_path}/blue/best"]
