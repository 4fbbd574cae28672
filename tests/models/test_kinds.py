"""Each kind of model from elsewhere, against its own library's preprocessing and forward pass."""

import json
import sys
import textwrap

import numpy as np
import pytest

from raypad._models.programs import StartError
from raypad._models.protocol import Profile
from tests.models.scoring import PICTURES, described, opened, scores_of
from tests.support.data import grey_rows, write_dataset, write_files
from tests.support.evaluating import QUICK
from tests.support.submissions import photos, running

# One process imports transformers and torch's compiler.
pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("kinds"),
    pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning", "ignore:Converting a tensor"),
]

INPUT = {"size": [24, 32], "mean": [0.4, 0.5, 0.6], "std": [0.2, 0.3, 0.4]}
KEYS = {"classes": ["print", "bona_fide", "screen"], **INPUT}
NETWORK_CODE = """
    from torch import nn

    class Net(nn.Module):
        def __init__(self, outputs):
            super().__init__()
            self.body = nn.Sequential(nn.Conv2d(3, 4, 8, stride=8), nn.BatchNorm2d(4), nn.Tanh())
            self.head = nn.Linear(48, outputs)

        def forward(self, images):
            return SIGN * self.head(self.body(images).view(-1, 48))
"""


def as_yaml(keys):
    return "\n".join(f"{key}: {value}" for key, value in keys.items())


def small_network(outputs=3):
    import torch

    namespace = {"SIGN": 1}
    exec(textwrap.dedent(NETWORK_CODE), namespace)
    torch.manual_seed(0)
    return namespace["Net"](outputs).eval()


def plain_batch():
    import torch
    from torchvision.transforms import v2

    steps = [v2.ToImage(), v2.Resize(INPUT["size"]), v2.ToDtype(torch.float32, scale=True)]
    transform = v2.Compose([*steps, v2.Normalize(INPUT["mean"], INPUT["std"])])
    return torch.stack([transform(picture) for picture in PICTURES]).contiguous()


def log_odds(logits):
    """Where the second class is bona fide."""
    probability = logits.detach().double().softmax(dim=1)[:, 1].numpy()
    return np.log((1 - probability) / probability)


def assert_same(scores, expected):
    """Two libraries' resizing may differ by a grey level."""
    assert scores == pytest.approx(expected, abs=0.01 * float(np.ptp(expected)))


@pytest.fixture
def hugging_face_classifier():
    import torch
    import transformers

    torch.manual_seed(0)
    labels = {0: "print", 1: "real", 2: "screen"}
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1], id2label=labels)
    return transformers.ResNetForImageClassification(config).eval()


@pytest.mark.parametrize(
    ("processor_class", "settings"),
    [
        ("ViTImageProcessor", {"size": {"height": 24, "width": 40}}),
        ("ConvNextImageProcessor", {"size": {"shortest_edge": 28}, "crop_pct": 0.8, "image_mean": [0.1, 0.5, 0.9]}),
        ("BitImageProcessor", {"size": {"shortest_edge": 37}, "crop_size": 30}),
        ("MobileViTImageProcessor", {"size": {"shortest_edge": 36}, "crop_size": 32}),
        ("EfficientNetImageProcessor", {"size": {"height": 32, "width": 32}}),
    ],
)
def test_transformers(tmp_path, hugging_face_classifier, processor_class, settings):
    import transformers

    processor = getattr(transformers, processor_class)(**settings)
    processor.save_pretrained(tmp_path)
    hugging_face_classifier.save_pretrained(tmp_path, max_shard_size="2KB")
    logits = hugging_face_classifier(**processor(PICTURES, return_tensors="pt")).logits
    assert_same(scores_of(opened(tmp_path)), log_odds(logits))


def test_transformers_leaves_no_weight_random(tmp_path, hugging_face_classifier):
    hugging_face_classifier.save_pretrained(tmp_path / "m")
    config = json.loads((tmp_path / "m" / "config.json").read_text())
    config |= {"id2label": {0: "real", 1: "fake"}, "label2id": None, "depths": [2]}
    write_files(tmp_path / "m", {"config.json": json.dumps(config)})
    with pytest.raises(StartError, match=r"It lacks 'resnet\.encoder.*is \[3, 8\] in the file, and \[2, 8\]"):
        scores_of(described(tmp_path, "m", as_yaml(INPUT)))


@pytest.mark.parametrize(
    "timm_input",
    [
        {"input_size": (3, 32, 32), "crop_pct": 0.8, "interpolation": "bicubic"},
        {"input_size": (3, 32, 48), "crop_pct": 0.9, "interpolation": "bilinear"},
        {"input_size": (3, 32, 32), "crop_pct": 0.9, "crop_mode": "squash"},
    ],
)
def test_timm_hub(tmp_path, timm_input):
    import timm
    import torch
    from timm.models._hub import save_for_hf

    torch.manual_seed(0)
    arguments = {"img_size": timm_input["input_size"][1:], "depth": 1}
    network = timm.create_model("test_vit", num_classes=3, pretrained_cfg_overlay=timm_input, **arguments).eval()
    labels = {"label_names": ["print", "live", "screen"]}
    save_for_hf(network, tmp_path, model_config=labels, model_args=arguments, safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_data_config(network.pretrained_cfg))
    logits = network(torch.stack([transform(picture) for picture in PICTURES]))
    assert_same(scores_of(opened(tmp_path)), log_odds(logits))


def test_a_lightning_checkpoint_with_a_single_logit(tmp_path):
    import timm
    import torch

    torch.manual_seed(0)
    network = timm.create_model("test_resnet", num_classes=1).eval()
    state = {f"model.{name}": tensor for name, tensor in network.state_dict().items()}
    torch.save({"state_dict": state, "epoch": 2}, tmp_path / "last.ckpt")
    model = described(tmp_path, "last.ckpt", "architecture: test_resnet\nhigher: bona_fide\n" + as_yaml(INPUT))
    assert_same(scores_of(model), network(plain_batch())[:, 0].detach().numpy())


def save_traced(network, path):
    import torch

    torch.jit.trace(network, plain_batch()[:1], check_trace=False).save(path)


def save_exported(network, path, images=2, **options):
    import torch

    torch.export.save(torch.export.export(network, (plain_batch()[:images],), **options), path)


def save_exported_for_any_batch(network, path):
    import torch

    save_exported(network, path, dynamic_shapes=[{0: torch.export.Dim("batch", max=4)}])


def save_traced_with_softmax(network, path):
    from torch import nn

    save_traced(nn.Sequential(network, nn.Softmax(dim=1)), path)


def save_traced_for_one_image_with_features(network, path):
    import torch

    network.requires_grad_(False)

    def forward(images):
        features = network.body(images).reshape(1, 48)
        return features, network.head(features)

    torch.jit.trace(forward, plain_batch()[:1]).save(str(path))


@pytest.mark.parametrize(
    ("save", "name"),
    [
        (save_traced, "net.pt"),
        (save_traced_with_softmax, "net.pt"),
        (save_traced_for_one_image_with_features, "net.pt"),
        (save_exported, "net.pt2"),
        (save_exported_for_any_batch, "net.pt2"),
    ],
)
def test_torchscript_and_torch_export(tmp_path, save, name):
    network = small_network()
    save(network, tmp_path / name)
    assert_same(scores_of(described(tmp_path, name, as_yaml(KEYS))), log_odds(network(plain_batch())))


@pytest.mark.parametrize(
    ("save", "is_training", "keys", "words"),
    [
        (save_traced, True, {"kind": "torchscript"}, "saved in training mode"),
        (lambda network, path: save_exported(network, path, images=1), True, {}, "saved in training mode"),
        (save_exported, False, {"size": 32}, "fails on float32 images of 32 x 32"),
        (save_exported, False, {"classes": ["real", "fake"]}, r"shape \[2, 2\], and gives \[2, 3\]"),
        (save_traced, False, {}, "Give it `kind: torchscript`"),
    ],
)
def test_a_program_that_would_give_wrong_scores_is_refused(tmp_path, save, is_training, keys, words):
    save(small_network().train(is_training), tmp_path / "net.pt2")
    with pytest.raises(StartError, match=words):
        scores_of(described(tmp_path, "net.pt2", as_yaml(KEYS | keys)))


def test_a_submissions_program_is_opened_only_in_the_sandbox(tmp_path, bubblewrap, monkeypatch):
    import torch

    save_traced(small_network(), tmp_path / "model.pt")
    write_files(tmp_path, {"model.yaml": "kind: torchscript\n" + as_yaml(KEYS)})
    monkeypatch.delattr(torch.jit, "load")
    with running(tmp_path) as isolated:
        dark, light = isolated(photos(10, 200))
    assert (dark.failure, light.failure) == (None, None)
    assert dark.score != light.score


@pytest.mark.parametrize(("command", "code"), [("evaluate", 2), ("sweep", 3)])
def test_weights_that_do_not_fit_are_refused_before_ray_starts(cli, tmp_path, monkeypatch, command, code):
    import timm
    import torch

    from raypad._runtime.cluster import Cluster

    monkeypatch.delattr(Cluster, "connect")
    torch.save(timm.create_model("test_resnet", num_classes=5).state_dict(), tmp_path / "w.pt")
    write_files(tmp_path, {"pad.yaml": "weights: w.pt\narchitecture: test_resnet\n" + as_yaml(KEYS)})
    places = ("--dataset", write_dataset(tmp_path / "d", grey_rows(4)), "--out", tmp_path / "store")
    ran = cli(command, *places, "--model", tmp_path / "pad.yaml", "--executor", "ray", "--address", "local", *QUICK)
    assert ran.code == code
    assert "'fc.bias' is [5] in the file, and [3] in the network" in " ".join((ran.err + ran.out).split())


def test_mlflows_exported_flavor_with_its_keys_as_metadata(tmp_path):
    import mlflow.pytorch

    network = small_network()
    keys = {key: value for key, value in KEYS.items() if key != "size"}
    example = plain_batch()[:2].numpy()
    mlflow.pytorch.save_model(network, tmp_path, input_example=example, metadata={"raypad": keys}, pip_requirements=[])
    assert_same(scores_of(opened(tmp_path)), log_odds(network(plain_batch())))


def test_mlflows_pickled_networks_each_get_their_own_code(tmp_path):
    import mlflow.pytorch

    from raypad._models.folder_imports import FolderImports

    for sign in (1, -1):
        code = write_files(tmp_path / f"code{sign}", {"net.py": f"{NETWORK_CODE}\n    SIGN = {sign}"})
        with FolderImports(code, code).active():
            network = __import__("net").Net(3).eval()
            options = {"serialization_format": "pickle", "code_paths": [code / "net.py"], "pip_requirements": []}
            mlflow.pytorch.save_model(network, tmp_path / f"m{sign}", **options)
        assert_same(scores_of(described(tmp_path, f"m{sign}", as_yaml(KEYS))), log_odds(network(plain_batch())))
    assert "net" not in sys.modules


def test_mlflows_python_function_with_the_channels_last(tmp_path):
    import mlflow.pyfunc

    code = """
        import mlflow

        class Redness(mlflow.pyfunc.PythonModel):
            def predict(self, context, model_input, params=None):
                return model_input[..., 0].mean(axis=(1, 2))

        mlflow.models.set_model(Redness())
    """
    write_files(tmp_path, {"redness.py": code})
    signature = mlflow.models.infer_signature(np.zeros((1, *INPUT["size"], 3), np.float32))
    options = {"python_model": str(tmp_path / "redness.py"), "signature": signature, "pip_requirements": []}
    mlflow.pyfunc.save_model(tmp_path / "m", **options)
    model = described(tmp_path, "m", as_yaml({"higher": "attack", "mean": INPUT["mean"], "std": INPUT["std"]}))
    assert_same(scores_of(model), plain_batch()[:, 0].mean(dim=(1, 2)).numpy())


def test_transformers_in_fast_mode_on_a_fake_gpu(tmp_path, hugging_face_classifier):
    from tests.support.fake_cuda import fake_cuda

    hugging_face_classifier.save_pretrained(tmp_path / "m")
    model = described(tmp_path, "m", as_yaml(INPUT))
    on_cpu = scores_of(model)
    with fake_cuda():
        assert scores_of(model, Profile("cuda", "float16", "pillow")) == pytest.approx(on_cpu, abs=0.01)
