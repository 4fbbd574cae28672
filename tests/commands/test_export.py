"""`raypad export`."""

import io
import json

import numpy as np
import pytest
from PIL import Image

from raypad._exporting import converting
from raypad._models.kinds.onnx import OnnxConfig
from tests.support.data import grey, grey_rows, python_model, write_dataset, write_files

pytestmark = pytest.mark.slow

LEVEL_YAML = "kind: onnx\nsize: 8\nclasses: [print, bona_fide, screen]\nmean: [0.5, 0.5, 0.5]\nstd: [0.25, 0.25, 0.25]"
BARE_YAML = "kind: {kind}\nsize: 8\nhigher: attack\nmean: [0, 0, 0]\nstd: [1, 1, 1]"


def level_model(folder, description=LEVEL_YAML, batch="n", weights=(1.0, -1.0, 2.0), opset=13):
    """Of `kind: onnx`. Its logits are the image's mean, times each of the `weights`."""
    from onnx import TensorProto, helper, numpy_helper

    nodes = [
        helper.make_node("GlobalAveragePool", ["x"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["means"]),
        helper.make_node("MatMul", ["means", "w"], ["y"]),
    ]
    graph = helper.make_graph(
        nodes,
        "level",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [batch, 3, 8, 8])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [batch, len(weights)])],
        [numpy_helper.from_array(np.float32([weights] * 3) / 3, "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
    return write_files(folder, {"model.yaml": description, "model.onnx": model.SerializeToString()})


def run_graph(folder, images):
    import onnxruntime

    (scores,) = onnxruntime.InferenceSession(folder / "model.onnx").run(["score"], {"images": np.stack(images)})
    return scores


def counts(rates):
    return [(rates[kind]["errors"], rates[kind]["total"]) for kind in ("bona_fide", "attacks")]


@pytest.fixture
def exported(cli, tmp_path, scoring_here):
    return lambda *more, model="m", out="x": cli("export", tmp_path / model, "--out", tmp_path / out, "--json", *more)


@pytest.fixture
def rows(tmp_path):
    rows = grey_rows(40)
    write_dataset(tmp_path / "d", rows)
    return rows


def test_a_deployer_who_follows_the_steps_gets_the_scores_of_raypad(cli, exported, tmp_path):
    import safetensors.torch
    import timm
    import torch

    torch.manual_seed(0)
    network = timm.create_model("test_resnet", num_classes=3)
    torch.nn.init.normal_(network.get_classifier().weight, std=3)
    description = (
        "kind: timm\narchitecture: test_resnet\nclasses: [print, bona_fide, screen]\nsize: [24, 32]\nresize: 36"
    )
    write_files(
        tmp_path / "m", {"model.yaml": description, "model.safetensors": safetensors.torch.save(network.state_dict())}
    )
    inputs = []
    for number in range(5):
        coarse = np.random.default_rng(number).integers(0, 256, (2, 3, 3), np.uint8)
        photo = Image.fromarray(coarse).resize((90, 60), Image.Resampling.BICUBIC)
        file = io.BytesIO()
        photo.save(file, "PNG")
        write_files(tmp_path / "photos", {f"{number}.png": file.getvalue()})
        inputs.append(np.array(photo.resize((54, 36), Image.Resampling.BILINEAR).crop((11, 6, 43, 30))))

    record = exported("--dataset", tmp_path / "photos").json
    assert (record["check"]["passed"], record["check"]["count"], record["threshold"]) == (True, 5, None)
    assert record["input_shape"] == ["batch", 24, 32, 3]
    readme = (tmp_path / "x" / "README.md").read_text()
    assert all(words in readme for words in ("shorter side is 36", "Resampling.BILINEAR", "32 pixels wide and 24 high"))
    assert str(tmp_path).encode() not in b"".join(file.read_bytes() for file in (tmp_path / "x").iterdir())

    cli("score", tmp_path / "photos", "--model", tmp_path / "m", "--model", tmp_path / "x", "--out", tmp_path / "s.csv")
    own, through_raypad = np.loadtxt(tmp_path / "s.csv", delimiter=",", skiprows=1, usecols=(1, 2)).T
    assert own.std() > 0.1
    assert through_raypad == pytest.approx(own, abs=1e-4)
    assert run_graph(tmp_path / "x", inputs) == pytest.approx(own, abs=0.01)


def test_a_method_is_exported_with_its_own_score_and_its_patches(exported, tmp_path):
    import safetensors.torch

    method = """
        from torch.nn import functional
        from raypad.method import Method

        class Cells(Method):
            patches = 4

            def forward(self, images):
                return functional.adaptive_max_pool2d(images, (7, 3)).unflatten(1, (-1, 1)).flatten(1)

            def score(self, outputs):
                return functional.logsigmoid(100 * outputs.double() - 500).mean(dim=1)
    """
    description = "kind: method\nmethod: cells.py\nclasses: [bona_fide, print]\nsize: 16\npatches: 4"
    weights = safetensors.torch.save({})
    write_files(tmp_path / "m", {"model.yaml": description, "cells.py": method, "model.safetensors": weights})
    record = exported("--count", 4).json
    assert record["check"]["passed"], record["check"]
    assert record["input_shape"] == ["batch", 80, 16, 3]
    assert "at 1/3, 2/3 of the photo's width and height" in record["preprocessing"][-2]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_network_that_was_saved_for_one_image_gets_a_free_batch_size(exported, tmp_path):
    import torch

    (tmp_path / "m").mkdir()
    traced = torch.jit.trace(lambda images: images.reshape(1, 192).mean(dim=1), torch.zeros(1, 3, 8, 8))
    traced.save(str(tmp_path / "m" / "model.pt"))
    write_files(tmp_path / "m", {"model.yaml": BARE_YAML.format(kind="torchscript")})
    assert exported("--count", 4).json["check"]["passed"]
    greys = [np.full((8, 8, 3), level, np.uint8) for level in (0, 51, 255)]
    assert run_graph(tmp_path / "x", greys) == pytest.approx([0, 0.2, 1])


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("most", [None, 8], ids=["exactly 5", "up to 8"])
def test_a_limit_on_the_saved_batch_is_none_on_the_exports(exported, tmp_path, most):
    import torch

    class Level(torch.nn.Module):
        def forward(self, images):
            return images.mean(dim=(1, 2, 3))

    shapes = ({0: torch.export.Dim("batch", max=most)},) if most else None
    write_files(tmp_path / "m", {"model.yaml": BARE_YAML.format(kind="torch_export")})
    program = torch.export.export(Level(), (torch.zeros(5, 3, 8, 8),), dynamic_shapes=shapes)
    torch.export.save(program, tmp_path / "m" / "model.pt2")
    assert exported("--dataset", write_files(tmp_path / "photos", {"a.png": grey(10)})).json["check"]["passed"]
    greys = [np.full((8, 8, 3), level, np.uint8) for level in range(20)]
    assert run_graph(tmp_path / "x", greys) == pytest.approx(np.arange(20) / 255)


@pytest.mark.parametrize(
    "keys",
    [
        {"size": (24, 32), "antialias": False},
        {"size": 24, "resize": 31, "interpolation": "bicubic", "crop_rounding": "down"},
        {"size": (24, 32), "keep_proportions": True},
        {"size": 48, "patches": 4},
        {"size": 64, "patches": 1},
    ],
)
def test_the_program_in_the_readme_makes_the_input_that_raypad_does(tmp_path, keys):
    from raypad._exporting.example import program_for
    from raypad._images.samples import ImageSample
    from raypad._models.cropper import network_inputs

    config = OnnxConfig(kind="onnx", **keys)
    photo = np.random.default_rng(0).integers(64, 192, (61, 95, 3), np.uint8)
    Image.fromarray(photo).save(tmp_path / "photo.png")
    names = {}
    exec("\n".join(program_for(config)).partition("session = ")[0], names)

    (crop,) = network_inputs([ImageSample(b"", pixels=photo)], config, None)
    expected = crop.pixels.permute(1, 2, 0).numpy().astype(int)
    assert np.abs(names["network_input"](tmp_path / "photo.png") - expected).max() <= 2


def test_the_program_in_the_readme_prints_the_score(exported, tmp_path, monkeypatch, capsys):
    level_model(tmp_path / "m", "kind: onnx\nsize: 8", weights=(255.0,))
    exported("--dataset", write_files(tmp_path / "photos", {"a.png": grey(10)}))
    monkeypatch.chdir(write_files(tmp_path / "x", {"photo.jpg": grey(70)}))
    exec((tmp_path / "x" / "README.md").read_text().partition("```python")[2].partition("```")[0], {})
    assert float(capsys.readouterr().out.split()[-1]) == pytest.approx(70, abs=0.01)


def test_the_stated_straightening_is_what_raypad_does():
    import cv2

    from raypad._exporting.preprocessing import steps_for
    from raypad._images.aligning import crop
    from raypad._images.samples import ImageSample

    steps = " ".join(steps_for(OnnxConfig(kind="onnx", size=32, align=True)))
    assert "least of 1, 64 / min(W, H) and 192 / max(W, H)" in steps
    photo = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8).repeat(10, 0).repeat(10, 1)
    corners = np.array([(50.5, 40.2), (350.1, 60), (340, 250.7), (60, 240)])

    top, right, bottom, left = np.linalg.norm(corners - np.roll(corners, -1, axis=0), axis=1)
    card = np.array([max(top, bottom), max(left, right)])
    k = min(1, 64 / card.min(), 192 / card.max())
    start = np.floor(corners.min(axis=0)) - 2
    end = np.ceil(corners.max(axis=0)) + 2
    box = Image.fromarray(photo).crop((*start, *end))
    box = box.resize((round(k * box.width), round(k * box.height)), Image.Resampling.BILINEAR)
    width, height = np.ceil(k * card).astype(int)
    outer_corners = np.float32([(0, 0), (width, 0), (width, height), (0, height)])
    in_box = np.float32((corners - start) / (end - start) * box.size)
    warp = cv2.getPerspectiveTransform(in_box - 0.5, outer_corners - 0.5)
    straight = Image.fromarray(cv2.warpPerspective(np.array(box), warp, (width, height)))
    expected = np.array(straight.resize((32, 32), Image.Resampling.BILINEAR), int)

    made = crop(ImageSample(b"", quad=tuple(corners.ravel()), pixels=photo), 32, align=True)
    assert np.abs(made.pixels.permute(1, 2, 0).numpy() - expected).max() <= 2


@pytest.mark.parametrize(("opset", "batch"), [(13, "n"), (18, "n"), (11, 1)])
def test_an_onnx_model_gets_its_normalisation_and_its_score_put_inside(exported, tmp_path, opset, batch):
    level_model(tmp_path / "m", opset=opset, batch=batch)
    assert exported("--count", 4).json["check"]["passed"]
    white_and_black = [np.full((8, 8, 3), level, np.uint8) for level in (255, 0)]
    expected = [np.logaddexp(2, 4) + 2, np.logaddexp(-2, -4) - 2]
    assert run_graph(tmp_path / "x", white_and_black) == pytest.approx(expected, abs=1e-5)


def test_a_threshold_chosen_on_a_dataset_goes_with_the_export(cli, exported, rows, tmp_path):
    level_model(tmp_path / "m", "kind: onnx\nsize: 8\nhigher: bona_fide", weights=(-255.0,))
    record = exported("--dataset", tmp_path / "d", "--bpcer", "10%").json
    accepted = [row["label"] == "bona_fide" for row in rows if -row["level"] >= record["threshold"]["value"] - 0.01]
    (rates,) = record["rates"]
    assert counts(rates) == [(20 - sum(accepted), 20), (len(accepted) - sum(accepted), 20)]
    assert (rates["bpcer"] <= 0.1, rates["was_chosen_on"]) == (True, True)
    assert record["threshold"]["source"] == "chosen for BPCER of at most 10% on d"

    (scores,) = cli("score", tmp_path / "d", "--model", tmp_path / "x", "--out", tmp_path / "s.csv", "--json").json[
        "models"
    ]
    assert (scores["higher"], scores["threshold"]) == ("bona_fide", record["threshold"])
    assert scores["verdicts"]["bona_fide"] == len(accepted)

    evaluating = ["--dataset", tmp_path / "d", "--out", tmp_path / "store", "--no-tracking", "--json"]
    result = cli("evaluate", *evaluating, "--model", tmp_path / "x").result
    assert counts(result["overall"]["at"]["given"]) == counts(rates)


def test_a_threshold_from_training_is_measured_again_on_a_dataset(exported, rows, tmp_path):
    epoch = {"epoch": 1, "loss": 1, "images_per_second": 1, "rates": {}, "thresholds": {"eer": 0}}
    chosen = {"name": "bpcer10", "value": 101, "attacks": 30, "attacks_accepted": 3, "bona_fide": 9}
    training = {"best": epoch, "history": [], "mlflow_run": None, "config": {}, "versions": {}, "seen": ""}
    training["threshold"] = chosen | {"bona_fide_rejected": 2}
    level_model(tmp_path / "m", "kind: onnx\nsize: 8", weights=(255.0,))
    write_files(tmp_path / "m", {"training.json": json.dumps(training)})

    record = exported("--dataset", tmp_path / "d").json
    assert record["threshold"]["value"] == 101
    validation, measured = record["rates"]
    assert (counts(validation), validation["was_chosen_on"]) == ([(2, 9), (3, 30)], True)
    rejected = sum(row["level"] > 101 for row in rows if row["label"] == "bona_fide")
    accepted = sum(row["level"] < 101 for row in rows if row["label"] != "bona_fide")
    assert (counts(measured), measured["was_chosen_on"]) == ([(rejected, 20), (accepted, 20)], False)
    assert f"| {rejected} of 20 |" in (tmp_path / "x" / "README.md").read_text()


def test_a_run_gives_its_threshold_to_its_own_model_only(cli, exported, rows, tmp_path):
    level_model(tmp_path / "m")
    level_model(tmp_path / "other", weights=(1.0, -1.0, 3.0))
    write_dataset(tmp_path / "dev", grey_rows(20, seed=1))
    evaluating = ["--dataset", tmp_path / "d", "--dev", tmp_path / "dev", "--out", tmp_path / "store", "--bpcer", 0.2]
    result = cli("evaluate", *evaluating, "--model", f"renamed={tmp_path / 'm'}", "--no-tracking", "--json").result

    from_run = ["--run", tmp_path / "store", "--dataset", write_files(tmp_path / "p", {"a.png": rows[0]["image"]})]
    for more, name in [([], "dev_eer"), (["--bpcer", "20%"], "dev_apcer_at_bpcer0.2")]:
        record = exported(*from_run, *more).json
        assert record["threshold"]["value"] == result["thresholds"][name]["value"]
        assert [counts(rates) for rates in record["rates"]] == [counts(result["overall"]["at"][name])]
    assert exported(*from_run, model="other").refused("no scores of", "other")
    assert exported(*from_run, "--bpcer", "5%").refused("no threshold for BPCER of at most 5%")
    assert exported(*from_run, "--threshold", 7).refused("no rates at the threshold 7.0")
    measured = exported("--run", tmp_path / "store", "--dataset", tmp_path / "dev", "--threshold", 7).json
    assert [rates["images"] for rates in measured["rates"]] == ["dev"]


@pytest.mark.parametrize(("fault", "words"), [("weights", "differ from raypad's"), ("batch", "fails on a batch of 3")])
def test_a_wrong_graph_fails_the_check_and_says_so_wherever_it_goes(
    cli, exported, rows, tmp_path, monkeypatch, fault, words
):
    import onnx

    graph_of = converting._graph_of

    def spoilt(*arguments):
        config, data = graph_of(*arguments)
        model = onnx.load_from_string(data)
        if fault == "weights":
            old, new = np.float32(255).tobytes(), np.float32(256).tobytes()
        else:
            old, new = np.int64([-1, 3]).tobytes(), np.int64([1, 3]).tobytes()
        (constant,) = (tensor for tensor in model.graph.initializer if tensor.raw_data == old)
        constant.raw_data = new
        return config, model.SerializeToString()

    monkeypatch.setattr(converting, "_graph_of", spoilt)
    level_model(tmp_path / "m")
    ran = exported("--dataset", tmp_path / "d")
    assert (ran.code, words in ran.json["check"]["problem"]) == (3, True)
    assert "do not deploy" in (tmp_path / "x" / "README.md").read_text()
    assert (
        "failed the check" in cli("score", tmp_path / "d", "--model", tmp_path / "x", "--out", tmp_path / "s.csv").out
    )


def test_what_cannot_be_exported_is_refused_and_nothing_is_written(exported, tmp_path):
    level_model(tmp_path / "m")
    python_model(tmp_path / "function")
    write_dataset(tmp_path / "attacks", grey_rows(4, labels=["print"]))
    assert exported(model="function").refused("kind python, which cannot be exported")
    assert exported(out="m").refused("inside")
    write_files(tmp_path, {"pad.yaml": "from: m"})
    assert exported(model="pad.yaml", out="m/x").refused("inside")
    assert "Converting" not in exported("--run", tmp_path / "nowhere").err
    assert exported(out="function").refused("is no export")
    assert exported("--bpcer", "1%").refused("must be chosen on labelled images")
    assert exported("--bpcer", "1%", "--dataset", tmp_path / "attacks").refused("both bona fide images and attacks")
    assert exported("--bpcer", "1%", "--threshold", 0).refused("only one of")
    assert not (tmp_path / "x").exists()
