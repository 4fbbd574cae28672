"""What a user may name as a model, and what a wrong try is told. No network is loaded."""

import json
import textwrap

import pytest

from raypad._runtime.names import expanded, named
from raypad.errors import InputError
from tests.models.scoring import described, opened, transformers_files
from tests.support.data import python_model, write_files

INPUT = "size: 32\nmean: [0, 0, 0]\nstd: [1, 1, 1]\n"
HUGE_INPUT = {"input_size": [3, 10**400, 8], "mean": [0, 0, 0], "std": [1, 1, 1]}
HUGE_TIMM = {"architecture": "resnet18", "num_classes": 2, "pretrained_cfg": HUGE_INPUT}


@pytest.mark.parametrize(
    ("labels", "keys", "classes"),
    [
        (["fake", "Real"], "", ("fake", "Real")),
        (["live", "print", "replay"], "", ("live", "print", "replay")),
        (["LABEL_0", "LABEL_1"], "bona_fide: LABEL_1", ("LABEL_0", "bona_fide")),
        (["LABEL_0", "LABEL_1"], "bona_fide: 0", ("bona_fide", "LABEL_1")),
        (["1", "0"], "bona_fide: 0", ("1", "bona_fide")),
        (["LABEL_0", "LABEL_1"], "classes: [print, bona_fide]", ("print", "bona_fide")),
        (["fake", "real"], "bona_fide: fake", ("bona_fide", "attack")),
        (["LABEL_0"], "higher: bona_fide", ()),
    ],
)
def test_the_bona_fide_class_is_read_from_the_labels_or_told(tmp_path, labels, keys, classes):
    write_files(tmp_path / "m", transformers_files(labels))
    assert described(tmp_path, "m", keys).config.classes == classes


@pytest.mark.parametrize(
    ("labels", "keys", "words"),
    [
        (["LABEL_0", "LABEL_1"], "", "which one is bona fide: 'LABEL_0', 'LABEL_1'"),
        (["0", "1"], "", "which one is bona fide"),
        (["original", "recaptured"], "", "which one is bona fide"),
        (["real", "genuine_scan", "fake"], "", "which one is bona fide"),
        (["real", "live"], "", "which one is bona fide"),
        ([f"animal {number}" for number in range(1000)], "", "1,000 classes.*raypad train"),
        (["real"], "", "higher: attack"),
        (["fake", "real"], "classes: [bona_fide, attack]", "output 0 for bona fide, but the model calls that 'fake'"),
        (["a", "b"], "classes: [bona_fide, print, screen]", "3 classes, and the model has 2 outputs"),
        (["a", "b"], "bona_fide: 2", "from 0 to 1"),
        pytest.param(["a", "b"], f"bona_fide: {'9' * 5000}", "from 0 to 1", id="too long for int"),
    ],
)
def test_the_bona_fide_class_is_never_guessed(tmp_path, labels, keys, words):
    write_files(tmp_path / "m", transformers_files(labels))
    with pytest.raises(InputError, match=words):
        described(tmp_path, "m", keys)


@pytest.mark.parametrize(
    ("name", "kind"), [("net.pt2", "torch_export"), ("net.onnx", "onnx"), ("last.ckpt", "timm"), ("best.pth", "timm")]
)
def test_the_lines_that_a_refusal_offers_are_a_whole_description(tmp_path, name, kind):
    write_files(tmp_path, {name: "weights" * 10, "unrelated.txt": ""})
    with pytest.raises(InputError) as refusal:
        opened(tmp_path / name)
    _, _, lines = str(refusal.value).partition("\n")
    model = opened(write_files(tmp_path, {"pad.yaml": textwrap.dedent(lines)}) / "pad.yaml")
    assert (model.name, model.config.kind, model.config.weights) == ("pad", kind, name)
    assert list(model.contents.members) == [name]


def test_a_yaml_file_changes_the_keys_of_a_folder_and_so_its_digest(tmp_path):
    folder = python_model(tmp_path / "m")
    turned = described(tmp_path / "configs", "../m", "higher: bona_fide")
    assert (turned.config.entry, turned.config.higher) == ("net.py:load", "bona_fide")
    assert turned.digest not in (opened(folder).digest, described(tmp_path, "m", "higher: attack").digest)
    assert turned.digest == described(tmp_path, folder, "# A remark\nhigher: bona_fide").digest
    assert opened(folder / "model.yaml").digest == opened(folder).digest


def test_a_folder_with_its_own_kind_takes_nothing_from_other_libraries_files(tmp_path):
    own = "kind: timm\narchitecture: resnet18\nclasses: [bona_fide, print]"
    model = opened(write_files(tmp_path, {**transformers_files(), "model.yaml": own}))
    assert (model.config.kind, model.config.classes, len(model.contents.members)) == ("timm", ("bona_fide", "print"), 4)


def test_only_the_files_that_a_classifier_needs_are_part_of_it(tmp_path):
    files = transformers_files()
    del files["model.safetensors"]
    shards = dict.fromkeys(["model.safetensors.index.json", "model-00001-of-00002.safetensors"], "")
    leftovers = dict.fromkeys(["optimizer.pt", "checkpoint-9/model.safetensors", "pytorch_model.bin", "README.md"], "")
    assert opened(write_files(tmp_path, files | shards | leftovers)).contents.members.keys() == {*files, *shards}


def test_a_size_of_the_users_own_drops_the_librarys_centre_crop(tmp_path):
    timm_input = {"input_size": [3, 224, 224], "crop_pct": 0.95, "mean": [0, 0, 0], "std": [1, 1, 1]}
    config = {"architecture": "resnet18", "num_classes": 2, "label_names": ["real", "fake"]}
    config["pretrained_cfg"] = timm_input
    folder = write_files(tmp_path / "m", {"config.json": json.dumps(config), "model.safetensors": ""})
    assert opened(folder).config.resize == 235
    assert described(tmp_path, folder, "size: 384").config.resize is None


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (transformers_files(architectures=["Dinov2Model"]), "'Dinov2Model', and not an image classifier"),
        (transformers_files(auto_map={"AutoModelForImageClassification": "net.Net"}), "code of its own"),
        ({**transformers_files(), "config.json": '{"model_type": '}, "not valid JSON"),
        ({"config.json": json.dumps(HUGE_TIMM), "model.safetensors": ""}, "input_size.1' is missing or wrong"),
        ({"config.json": '{"model_type": "vit"}', "adapter_model.safetensors": ""}, "adapters merged in"),
        ({"config.json": '{"model_type": "vit"}', "model.safetensors": ""}, "(?s)bona_fide: .*size: .*mean: "),
        ({"MLmodel": "flavors:\n  spark: {}"}, "'spark', which raypad cannot run"),
        ({"a.pt": "", "b.pt": ""}, "It has 'a.pt', 'b.pt'.*name one file"),
        ({"model.yaml": "kind: torchscript\nclasses: [real, fake]", "model.pt": ""}, "'mean' and 'std' are required"),
        ({"model.yaml": f"kind: torchscript\n{INPUT}", "model.pt": ""}, "'classes' is required"),
        ({"model.yaml": "from: ."}, "only points to another model"),
    ],
)
def test_what_cannot_be_a_model_is_refused_with_the_reason(tmp_path, files, words):
    with pytest.raises(InputError, match=words):
        opened(write_files(tmp_path, files))


@pytest.mark.parametrize(
    "text",
    [
        "from: hf://team/model",
        "from: models:/pad/1",
        "kind: timm\nfrom: ../other",
        "kind: timm\narchitecture: hf-hub:team/model\nclasses: [real, fake]",
        "kind: torchscript\nweights: hf://team/model/model.pt\nhigher: attack\n" + INPUT,
    ],
)
def test_a_submission_may_name_no_hub_or_registry(tmp_path, text):
    write_files(tmp_path, {"model.yaml": text, "model.safetensors": ""})
    with pytest.raises(InputError, match=r"submission|not in the model's folder"):
        opened(tmp_path, trusted=False)


def test_a_submission_cannot_be_in_the_registry():
    with pytest.raises(InputError, match="a submission cannot"):
        opened("models:/pad/1", trusted=False)


def test_a_classifiers_folder_is_a_submission_as_it_is(tmp_path):
    model = opened(write_files(tmp_path, transformers_files()), trusted=False)
    assert (model.config.kind, model.is_isolated) == ("transformers", True)


def test_models_are_named_for_what_the_user_typed():
    typed = ["models:/pad@champion", "models:/pad/3", "hf-hub:timm/net.v1", "/a/v2/model.yaml", "/a/small.yml"]
    assert named(typed) == {
        "pad@champion": "models:/pad@champion",
        "pad-3": "models:/pad/3",
        "net.v1": "hf://timm/net.v1",
        "v2": "/a/v2/model.yaml",
        "small": "/a/small.yml",
    }


def test_a_glob_takes_other_libraries_folders_only_where_none_is_raypads(tmp_path):
    write_files(tmp_path, {"step-1/config.json": "", "step-2/MLmodel": "", "own/model.yaml": ""})
    assert expanded([f"{tmp_path}/step-*"], "model.yaml") == [f"step-{n}={tmp_path}/step-{n}" for n in (1, 2)]
    assert expanded([f"{tmp_path}/*"], "model.yaml") == [f"own={tmp_path}/own"]
