"""`probe` and `lora`, on a tiny transformer with random weights."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image

from raypad._store.feature_tables import FeatureStore
from raypad._store.layout import open_store
from raypad._store.runs import load_run
from tests.support.data import write_dataset
from tests.training.scripted import training_record

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("scoring_here")]

TINY = ("--architecture", "test_vit", "--weights", "random", "--size", 32, "--no-align", "--no-tracking")


def striped_rows(count, seed):
    """Attacks have stripes of one pixel, which only a patch can see: resizing the frame averages them away."""
    random = np.random.default_rng(seed)
    rows = []
    for index in range(count):
        label = ("bona_fide", "screen")[index % 2]
        pixels = random.integers(100, 156) + random.integers(-3, 4, (256, 256))
        if label == "screen":
            pixels[:, ::2] += 60
            pixels[:, 1::2] -= 60
        file = io.BytesIO()
        Image.fromarray(pixels.astype(np.uint8)).save(file, "PNG", compress_level=0)
        name = f"{seed}-{index}"
        rows.append({"filename": f"{name}.png", "image": file.getvalue(), "label": label, "subject": name})
    return rows


@pytest.fixture
def datasets(tmp_path):
    return [write_dataset(tmp_path / f"set{seed}", striped_rows(24, seed), shards=2) for seed in range(2)]


def evaluated(cli, dataset, model, store):
    return cli("evaluate", "--dataset", dataset, "--model", model, "--out", store, "--no-tracking", "--json").result


def test_a_probe_sees_its_patches_and_computes_each_images_features_once(cli, tmp_path, datasets):
    def train(name, *datasets_and_flags):
        ran = cli("train", "--method", "probe", *TINY, "--out", tmp_path / "models" / name, *datasets_and_flags)
        assert ran.code == 0, ran.err
        return ran.err

    assert "24 to compute" in train("first", "--dataset", datasets[0])
    result = evaluated(cli, datasets[1], tmp_path / "models" / "first", tmp_path / "store")
    assert result["overall"]["pooled"]["eer"] == 0

    moved = shutil.copytree(datasets[0], tmp_path / "moved")
    assert ", 0 to compute" in train("longer", "--dataset", moved, "--epochs", 2)
    assert "24 images kept" in train("both", "--dataset", moved, "--dataset", datasets[1], "--epochs", 1)
    # Another seed draws other random weights, and so another backbone.
    assert "24 to compute" in train("other", "--dataset", moved, "--epochs", 1, "--seed", 1)


def test_a_probes_folds_are_scored_from_features_as_evaluate_scores_them(cli, tmp_path, datasets):
    places = ("--dataset", datasets[0], "--dataset", datasets[1], "--out", tmp_path / "store")
    ran = cli("crossval", "--method", "probe", *TINY, "--epochs", 5, "--hold-out", "dataset", *places, "--json")
    assert ran.code == 0, ran.err
    (folder,) = (tmp_path / "store" / "runs").iterdir()
    run = load_run(str(folder)).run
    assert [result.execution.scored for result in run.results] == [0, 0]

    plain = evaluated(cli, datasets[0], run.crossval.folds[0].model, tmp_path / "another store")

    assert plain["execution"]["scored"] == 24
    for rate, point in run.results[0].overall.pooled.points.items():
        assert point.threshold == pytest.approx(plain["overall"]["pooled"]["points"][rate]["threshold"], abs=1e-3)


def test_erasure_reaches_a_probes_features(cli, tmp_path, datasets):
    store = tmp_path / "features"
    places = ("--dataset", datasets[0], "--out", tmp_path / "m", "--features", store)
    assert cli("train", "--method", "probe", *TINY, "--epochs", 1, *places).code == 0
    fingerprint = training_record(tmp_path / "m")["features"].rpartition("/")[2]
    features = FeatureStore(open_store(str(store)), fingerprint, with_quads=False).folder

    erased = cli("erase", "--subject", "0-3", "--dataset", datasets[0], "--out", store, "--yes", "--no-tracking")

    assert erased.code == 0, erased.err
    assert sum(table.rows for table in features.tables()) == 23


def test_a_probe_leaves_out_an_image_that_does_not_decode(cli, tmp_path):
    rows = striped_rows(24, seed=0)
    rows[3]["image"] = b"not a picture"
    places = ("--dataset", write_dataset(tmp_path / "d", rows), "--out", tmp_path / "m")
    ran = cli("train", "--method", "probe", *TINY, "--epochs", 1, *places)
    assert ran.code == 0, ran.err
    assert "1 image that cannot be decoded: '0-3.png'" in ran.err


def test_lora_changes_only_linear_layers_by_a_low_rank_and_scores_as_it_validated(cli, tmp_path, datasets):
    import safetensors.torch
    import torch

    from raypad._training.options import Schedule
    from raypad._training.starting import initial_detector

    rows = [row | {"split": "val" if index < 8 else "train"} for index, row in enumerate(striped_rows(40, seed=2))]
    places = ("--dataset", write_dataset(tmp_path / "d", rows), "--out", tmp_path / "m")
    ran = cli("train", "--method", "lora", *TINY, "--epochs", 6, "--batch-size", 8, "--learning-rate", 0.005, *places)
    assert ran.code == 0, ran.err

    schedule = Schedule(method="lora", architecture="test_vit", weights="random", size=32)
    start = initial_detector(schedule, ["bona_fide", "screen"], seed=0).method.backbone.state_dict()
    end = safetensors.torch.load_file(tmp_path / "m" / "model.safetensors")
    changes = {name: end[f"backbone.{name}"] - weights for name, weights in start.items()}
    assert {name.split(".")[-2] for name, change in changes.items() if change.any()} == {"qkv", "proj", "fc1", "fc2"}
    assert not changes["patch_embed.proj.weight"].any()
    assert torch.linalg.matrix_rank(changes["blocks.0.attn.qkv.weight"], rtol=1e-4) <= 16

    validation = write_dataset(tmp_path / "validation", rows[:8])
    pooled = evaluated(cli, validation, tmp_path / "m", tmp_path / "store")["overall"]["pooled"]
    assert pooled["eer"] == 0
    assert pooled["points"]["eer"]["threshold"] == pytest.approx(
        training_record(tmp_path / "m")["threshold"]["value"], abs=1e-3
    )


def test_a_transformers_weights_from_a_file_are_fitted_to_the_size(tmp_path):
    import safetensors.torch
    import timm

    from raypad._training.options import Schedule
    from raypad._training.starting import initial_detector

    file = tmp_path / "w.safetensors"
    safetensors.torch.save_file(timm.create_model("test_vit").state_dict(), file)
    by_timm = timm.create_model("test_vit", pretrained=True, pretrained_cfg_overlay={"file": str(file)}, img_size=64)

    model = initial_detector(
        Schedule(method="probe", architecture="test_vit", weights=file, size=64), ["bona_fide", "a"], 0
    )

    assert model.method.backbone.pos_embed.equal(by_timm.pos_embed)
