"""`raypad train` in this process. What only Ray Train can show is in tests/training/test_ray_train.py."""

import json
import os

import pytest

from tests.models.scoring import opened
from tests.support.commands import run_apart
from tests.support.data import grey_rows, stored_rows, write_dataset, write_files
from tests.support.evaluating import QUICK
from tests.training.scripted import SMALL, ScriptedMethod, separable, training_record

pytestmark = pytest.mark.slow


@pytest.fixture
def method(tmp_path):
    return ScriptedMethod(tmp_path)


@pytest.fixture
def train(cli, method, tmp_path):
    """Trains the scripted method for three epochs, into a folder of the given name."""
    dataset = write_dataset(tmp_path / "d", separable(40))

    def run(name, *flags, tracking=("--no-tracking",)):
        places = ("--dataset", dataset, "--out", tmp_path / name)
        return cli("train", *places, *method.flags(), "--epochs", 3, *tracking, *flags)

    return run


def test_a_small_job_trains_without_importing_ray(tmp_path):
    no_ray = write_files(tmp_path / "no-ray", {"ray.py": "raise SystemExit('Ray was imported')"})
    search_path = os.pathsep.join([str(no_ray), os.environ.get("PYTHONPATH", "")])
    places = ("--dataset", write_dataset(tmp_path / "d", separable(40)), "--out", tmp_path / "m")
    options = ("--architecture", "test_resnet", *SMALL, "--epochs", 1, "--device", "cpu", "--no-tracking")

    ran = run_apart("train", *places, *options, env=os.environ | {"PYTHONPATH": search_path})

    assert ran.code == 0, ran.err
    assert "Executor: local" in ran.err
    assert (tmp_path / "m" / "model.yaml").exists()


def test_evaluate_takes_the_best_epoch_with_its_thresholds_and_its_mlflow_run(cli, mlflow_server, tmp_path):
    from mlflow import MlflowClient

    tracking = ("--tracking-uri", mlflow_server, "--experiment", "trained")
    places = ("--dataset", write_dataset(tmp_path / "d", separable(120), shards=4), "--out", tmp_path / "m")
    assert cli("train", *places, "--architecture", "test_resnet", *SMALL, "--epochs", 4, *tracking).code == 0
    record = training_record(tmp_path / "m")
    assert record["best"]["rates"]["av_rank"] == min(epoch["rates"]["av_rank"] for epoch in record["history"])

    test_set = write_dataset(tmp_path / "t", separable(40, seed=9))
    places = ("--dataset", test_set, "--model", tmp_path / "m", "--out", tmp_path / "s")
    result = cli("evaluate", *places, *tracking, "--json", "--actors", 1).result
    assert result["overall"]["pooled"]["eer"] == 0
    assert result["images"]["seen_in_training"] == 0
    assert result["thresholds"]["dev_eer"]["value"] == record["best"]["thresholds"]["eer"]

    client = MlflowClient(mlflow_server)
    experiment = client.get_experiment_by_name("trained").experiment_id
    (evaluation,) = client.search_runs([experiment], "tags.raypad.status = 'ok'")
    losses = client.get_metric_history(evaluation.data.tags["raypad.training_run"], "loss")
    assert [loss.value for loss in losses] == [epoch["loss"] for epoch in record["history"]]


def test_a_registered_model_gives_the_scores_of_its_folder(cli, train, mlflow_server, scoring_here, tmp_path):
    from mlflow import MlflowClient

    tracking = ("--tracking-uri", mlflow_server, "--experiment", "registered")
    flags = ("--register", "trained", "--where", "subject!=p0412")
    assert "--model models:/trained/1" in train("m", *flags, tracking=tracking).err
    assert "registered before" in train("m", *flags, tracking=tracking).err

    client = MlflowClient(mlflow_server)
    (version,) = client.search_model_versions("name = 'trained'")
    (logged,) = client.get_run(version.run_id).inputs.dataset_inputs
    assert (logged.dataset.name, logged.tags[0].value) == ("d", "training")
    models = [f"a={tmp_path / 'm'}", "b=models:/trained/1", f"c=runs:/{version.run_id}/model"]
    places = ("--dataset", tmp_path / "d", "--out", tmp_path / "s", *(f"--model={model}" for model in models))
    ran = cli("evaluate", *places, "--tracking-uri", mlflow_server, *QUICK)
    by_folder, *others = (stored_rows(tmp_path / "s" / "runs" / ran.json["run"], name) for name in "abc")
    assert others == [by_folder, by_folder]
    assert all(result["images"]["seen_in_training"] for result in ran.json["results"])
    assert "where" not in opened("models:/trained/1", tracking_uri=mlflow_server).training.config


def test_an_interrupted_training_resumes_to_the_very_same_weights(train, method, tmp_path):
    assert train("whole").code == 0
    method.order("interrupt", after_epoch=2)
    interrupted = train("resumed")
    assert interrupted.code == 1
    assert interrupted.err.split()[-1] == "Aborted!"

    resumed = train("resumed")

    assert resumed.code == 0
    assert "Resuming after epoch 2 of 3" in resumed.err
    weights = [(tmp_path / name / "model.safetensors").read_bytes() for name in ("whole", "resumed")]
    assert weights[0] == weights[1]


def test_a_seed_gives_the_same_weights_wherever_and_however_the_data_lies(cli, method, tmp_path):
    rows = [row | {"subject": None} for row in separable(40)]

    def weights(dataset, seed):
        out = tmp_path / f"{dataset.name}-{seed}"
        places = ("--dataset", dataset, "--out", out)
        assert cli("train", *places, *method.flags(), "--epochs", 1, "--seed", seed, "--no-tracking").code == 0
        return (out / "model.safetensors").read_bytes()

    write_dataset(tmp_path / "here", rows, shards=1)
    write_dataset(tmp_path / "there", rows[::-1], shards=3)
    first = weights(tmp_path / "here", seed=0)
    assert weights(tmp_path / "there", seed=0) == first
    assert weights(tmp_path / "here", seed=1) != first


def test_a_threshold_by_bpcer_is_fixed_without_training_again(cli, method, scoring_here, tmp_path):
    rows = [row | {"split": "val" if index < 40 else "train"} for index, row in enumerate(grey_rows(64))]
    places = ("--dataset", write_dataset(tmp_path / "d", rows), "--out", tmp_path / "m")
    training = ("train", *places, *method.flags(), "--epochs", 2, "--no-tracking")
    assert cli(*training).code == 0
    by_eer = training_record(tmp_path / "m")
    assert by_eer["threshold"]["value"] == by_eer["best"]["thresholds"]["eer"]

    assert "only 20 bona fide images, too few to measure a BPCER of 1%" in cli(*training, "--bpcer", "1%").err
    ran = cli(*training, "--bpcer", "10%")

    record = training_record(tmp_path / "m")
    chosen = record["threshold"]
    assert record["history"] == by_eer["history"]
    assert str(chosen["value"]) in ran.out
    places = ("--dataset", write_dataset(tmp_path / "v", rows[:40]), "--model", tmp_path / "m", "--out", tmp_path / "s")
    result = cli("evaluate", *places, "--bpcer", "10%", "--no-tracking", "--json").result
    point = result["overall"]["pooled"]["points"]["apcer_at_bpcer0.1"]
    assert chosen["value"] == pytest.approx(point["threshold"], abs=1e-4)
    assert chosen["attacks_accepted"] == point["attacks_accepted"]
    assert chosen["bona_fide_rejected"] == point["bona_fide_rejected"] <= 2
    assert result["thresholds"]["dev_apcer_at_bpcer0.1"]["value"] == chosen["value"]


def test_an_interrupted_training_leaves_its_curves_in_mlflow(train, method, mlflow_server, tmp_path):
    from mlflow import MlflowClient

    tracking = ("--tracking-uri", mlflow_server, "--experiment", "interrupted")
    method.order("interrupt", after_epoch=2)
    assert train("m", tracking=tracking).code == 1
    assert train("m", tracking=tracking).code == 0

    client = MlflowClient(mlflow_server)
    experiment = client.get_experiment_by_name("interrupted").experiment_id
    (interrupted,) = client.search_runs([experiment], "attributes.status = 'FAILED'")
    speeds = client.get_metric_history(interrupted.info.run_id, "images_per_second")
    # A clock's readings are the same only if these epochs were not trained again.
    history = training_record(tmp_path / "m")["history"]
    assert [speed.value for speed in speeds] == [epoch["images_per_second"] for epoch in history[:2]]


def test_a_finished_training_is_not_done_again(train, tmp_path):
    assert train("m").code == 0
    history = training_record(tmp_path / "m")["history"]
    assert [epoch["epoch"] for epoch in history] == [1, 2, 3]

    assert train("m").code == 0
    assert training_record(tmp_path / "m")["history"] == history


def test_a_checkpoint_that_ray_train_kept_for_an_earlier_release_is_resumed(train, method, tmp_path):
    method.order("interrupt", after_epoch=1)
    assert train("m").code == 1
    (state,) = tmp_path.glob("m-checkpoints/*/state.pt")
    recorded = "checkpoint_2026-01-05_09-00-00.000000"
    index = {"ray_version": "2.61.0", "latest_checkpoint_result": {"checkpoint_dir_name": recorded}}
    released_layout = {
        f"{recorded}/state.pt": state.read_bytes(),
        "checkpoint_2026-01-05_09-00-01.000000/state.pt": b"half an upload, which Ray Train never recorded",
        "checkpoint_manager_snapshot.json": json.dumps(index),
    }
    write_files(state.parent, released_layout)
    state.unlink()

    resumed = train("m")

    assert resumed.code == 0, resumed.err
    assert "Resuming after epoch 1 of 3" in resumed.err


def test_a_damaged_checkpoint_is_named(train, method, tmp_path):
    method.order("interrupt", after_epoch=1)
    assert train("m").code == 1
    (state,) = tmp_path.glob("m-checkpoints/*/state.pt")
    state.write_bytes(state.read_bytes()[:1000])
    assert train("m").refused(str(state), "damaged")


def test_an_image_that_does_not_decode_is_left_out_and_named(cli, method, tmp_path):
    rows = separable(40)
    rows[3]["image"] = b"not a picture"
    places = ("--dataset", write_dataset(tmp_path / "d", rows), "--out", tmp_path / "m")
    ran = cli("train", *places, *method.flags(), "--epochs", 1, "--no-tracking")
    assert ran.code == 0, ran.err
    assert f"1 image that cannot be decoded: {rows[3]['filename']!r}" in ran.err


def test_a_dataset_of_which_nothing_decodes_is_refused(cli, method, tmp_path):
    rows = [row | {"image": b"not a picture"} for row in separable(40)]
    places = ("--dataset", write_dataset(tmp_path / "d", rows), "--out", tmp_path / "m")
    assert cli("train", *places, *method.flags(), "--no-tracking").refused("Too few images decode")


def test_the_local_executor_refuses_several_workers(train):
    assert train("m", "--executor", "local", "--workers", 2).refused("one worker", "--workers")


@pytest.mark.parametrize(
    ("out", "architecture", "words"),
    [
        ("m", "efficientnetv2_s", ("cannot be had", "--weights random")),
        ("m", "mobilevitv2_1", ("no architecture", "mobilevitv2_050")),
        ("d", "resnet18", ("did not write",)),
    ],
)
def test_what_cannot_start_is_refused(cli, tmp_path, out, architecture, words):
    places = ("--dataset", write_dataset(tmp_path / "d", grey_rows(40)), "--out", tmp_path / out)
    assert cli("train", *places, "--architecture", architecture, "--no-tracking").refused(*words)


def test_weights_of_another_architecture_are_refused(cli, tmp_path):
    import safetensors.torch
    import timm

    weights = tmp_path / "w.safetensors"
    safetensors.torch.save_file(timm.create_model("test_resnet").state_dict(), weights)
    places = ("--dataset", write_dataset(tmp_path / "d", grey_rows(40)), "--out", tmp_path / "m")
    ran = cli("train", *places, "--architecture", "resnet10t", "--weights", weights, "--no-tracking")
    assert ran.refused("does not fit resnet10t")
