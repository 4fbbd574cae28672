"""Every kind of model and way of cropping on fake CUDA tensors: the CPU's scores, and no blocking copy per image."""

from contextlib import contextmanager

import numpy as np
import pytest

from raypad._images import finders
from raypad._images.samples import ImageSample
from raypad._models.folder import content_digest, open_model
from raypad._models.methods import NAMES
from raypad._models.protocol import Profile
from raypad._scoring.runners.in_process import Engine
from raypad._scoring.runners.shared_hardware import SharedHardware
from tests.support.data import python_model, write_files
from tests.support.pictures import card_photo

pytestmark = pytest.mark.slow

CPU = Profile.reference("cpu")
REFERENCE = Profile.reference("cuda")
FAST = Profile("cuda", "float16", "torchvision")

CLASSES = ("bona_fide", "print", "face_swap")
SIZE = 32
SMALL_BACKBONES = {
    "asmodeus": None,
    "frife": "test_efficientnet",
    "idvc": "test_efficientnet",
    "lora": "test_vit",
    "probe": "test_vit",
    "secure_id": "densenet121",
}
CROPS = {
    "whole frame": {},
    "quads": {"align": True},
    "edges": {"align": True},
    "learned finder": {"align": True, "finder": "finder.safetensors"},
    "centre crop": {"align": True, "resize": 40, "interpolation": "bicubic"},
}


@pytest.fixture(scope="module")
def photos():
    """One for the device's decoder and one for Pillow, each with its quad."""
    return [card_photo(0, "JPEG"), card_photo(1, "BMP")]


@pytest.fixture
def gpu(monkeypatch):
    """With the two libraries that reach the GPU without torch doing their work on the CPU."""
    import onnxruntime
    from torchvision import io

    from tests.support.fake_cuda import FakeCudaTensor, fake_cuda

    decode_jpeg = io.decode_jpeg
    bind_input = onnxruntime.IOBinding.bind_input

    def decode_to_fake_gpu(files, mode, device):
        assert device == "cuda"
        return [FakeCudaTensor(planes.contiguous()) for planes in decode_jpeg(files, mode)]

    class Session(onnxruntime.InferenceSession):
        def __init__(self, path, settings, providers):
            super().__init__(path, settings, providers=["CPUExecutionProvider"])
            self.asked_for = dict(providers)
            fake.onnx_providers = self.asked_for

        def get_providers(self):
            return list(self.asked_for)

    def bind_from_fake_gpu(binding, name, device_type, **buffer):
        fake.onnx_input_device = device_type
        bind_input(binding, name, device_type="cpu", **buffer)

    monkeypatch.setattr(io, "decode_jpeg", decode_to_fake_gpu)
    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime.IOBinding, "bind_input", bind_from_fake_gpu)
    with fake_cuda() as fake:
        yield fake


def config_in(folder, **changes):
    return open_model("m", str(folder), content_digest).config.model_copy(update=changes)


def write_network(folder, method, architecture):
    """Its batch norms have seen noise, and no head is left at zero, so that scores differ between images."""
    import safetensors.torch
    import torch

    from raypad._models import building
    from raypad._models.kinds.timm import TorchNetworkConfig
    from raypad.method import Classifier

    torch.manual_seed(0)
    config = TorchNetworkConfig(kind="", architecture=architecture, classes=CLASSES, size=SIZE)
    network = building.build(building.method_class(method, folder) if method else Classifier, config).train()
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
        elif isinstance(layer, torch.nn.Linear) and not layer.weight.any():
            layer.reset_parameters()
    with torch.no_grad():
        network(torch.randn(16, 3, (1 + network.patches) * SIZE, SIZE))
    text = f"architecture: {architecture or 'null'}\nclasses: {list(CLASSES)}\nsize: {SIZE}\n"
    text += f"patches: {network.patches or 'null'}\n"
    text += f"kind: method\nmethod: {method}" if method else "kind: timm"
    weights = network.state_dict() if method else network.network.state_dict()
    return write_files(folder, {"model.yaml": text, "model.safetensors": safetensors.torch.save(weights)})


def write_onnx(folder, *, layout="nchw", images="any"):
    """Its logits are the means of the three colours."""
    from onnx import TensorProto, helper

    shape = [images, 3, SIZE, SIZE] if layout == "nchw" else [images, SIZE, SIZE, 3]
    mean = helper.make_node("ReduceMean", ["x"], ["y"], axes=[2, 3] if layout == "nchw" else [1, 2], keepdims=0)
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)]
    outputs = [helper.make_tensor_value_info("y", TensorProto.FLOAT, [images, 3])]
    graph = helper.make_graph([mean], "means", inputs, outputs)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    text = f"kind: onnx\nclasses: {list(CLASSES)}\nsize: {SIZE}\nlayout: {layout}\nstd: [0.1, 0.1, 0.1]"
    return write_files(folder, {"model.yaml": text, "model.onnx": model.SerializeToString()})


def write_finder(folder):
    """It marks every pixel, so its quad is the frame."""
    import safetensors.torch

    from raypad._images.learned_finder import Marker

    marker = Marker()
    marker.head[-1].bias.data.fill_(100)
    write_files(folder, {"finder.safetensors": safetensors.torch.save(marker.state_dict())})


def write_kind(folder, kind):
    if kind == "python":
        return python_model(folder)
    if kind == "onnx":
        return write_onnx(folder)
    if kind == "timm":
        return write_network(folder, None, "mobilevitv2_050")
    return write_network(folder, kind, SMALL_BACKBONES[kind])


def scorer_of(config, folder, profile):
    """A function from files and their quads to outcomes, all in one batch."""
    engine = Engine(1, None)
    scorer = engine.load(config, folder, profile)

    def score(photos):
        samples = [ImageSample(data, quad) for data, quad in photos]
        engine.decode(samples, profile)
        outcomes = engine.score(scorer, samples, len(samples))
        assert [outcome.failure for outcome in outcomes] == [None] * len(samples)
        return outcomes

    return score


def scores_of(outcomes):
    return [outcome.score for outcome in outcomes]


def check_against_cpu(gpu, config, folder, profile, photos):
    """Returns the outcomes, and the blocking copies of one batch."""
    expected = scorer_of(config, folder, CPU)(photos)
    score = scorer_of(config, folder, profile)
    gpu.clear()
    outcomes = score(photos)
    copies = list(gpu.blocking_copies)
    assert scores_of(outcomes) == pytest.approx(scores_of(expected), abs=0.05)
    assert outcomes[0].score != outcomes[1].score

    gpu.clear()
    score(photos * 2)
    assert gpu.blocking_copies == copies
    return outcomes, copies


def photos_for(crop, photos):
    return photos if crop == "quads" else [(data, None) for data, _ in photos]


@pytest.mark.parametrize("kind", ["timm", *NAMES, "onnx", "python"])
def test_each_kind_of_model_in_fast_mode(gpu, tmp_path, photos, kind):
    write_kind(tmp_path, kind)
    outcomes, copies = check_against_cpu(gpu, config_in(tmp_path), tmp_path, FAST, photos)
    assert [outcome.decoder for outcome in outcomes] == ["torchvision", "pillow"]
    transfers = [copy for copy in copies if copy != "synchronize"]
    # Up go the pixels that Pillow decoded. Down come the scores, or for a function the decoded pixels.
    assert transfers == {"python": ["download"], "onnx": ["upload"]}.get(kind, ["upload", "download"])


@pytest.mark.parametrize("profile", [FAST, REFERENCE], ids=["fast", "reference"])
@pytest.mark.parametrize("crop", CROPS)
def test_each_way_of_cropping(gpu, tmp_path, photos, crop, profile):
    write_finder(write_onnx(tmp_path))
    config = config_in(tmp_path, **CROPS[crop])
    outcomes, copies = check_against_cpu(gpu, config, tmp_path, profile, photos_for(crop, photos))
    assert [outcome.whole_frame for outcome in outcomes] == [False if config.align else None] * 2
    assert copies.count("upload") <= 2  # Pillow's pixels, and the warps' matrices.
    assert copies.count("download") <= 1  # What the finder needs.


def test_the_default_finder_copies_once_for_each_look_at_a_batch(gpu, tmp_path, photos):
    config = config_in(write_onnx(tmp_path), align=True, finder=finders.DEFAULT)
    outcomes, copies = check_against_cpu(gpu, config, tmp_path, FAST, photos_for("default finder", photos))
    assert [outcome.whole_frame for outcome in outcomes] == [False, False]
    # Up go Pillow's pixels, the matrices of each close look, and those of the warps. Each look's readings come down.
    assert copies.count("upload") == copies.count("download") + 1


def test_a_function_that_aligns_gets_its_cards_in_one_copy(gpu, tmp_path, photos):
    config = config_in(python_model(tmp_path), align=True)
    _, copies = check_against_cpu(gpu, config, tmp_path, FAST, photos)
    transfers = [copy for copy in copies if copy != "synchronize"]
    assert transfers == ["upload", "upload", "download"]  # Pillow's pixels, the warps' matrices, and the cards.


@pytest.mark.parametrize("model", ["quads", "edges", "learned finder", "python"])
def test_no_cpu_heavy_step_holds_the_device(gpu, tmp_path, photos, monkeypatch, model):
    from raypad._images import aligning, edge_finder, learned_finder

    turns = []
    calls = []
    device_turn = SharedHardware.device_turn

    @contextmanager
    def watched_turn(hardware, step, images):
        with device_turn(hardware, step, images):
            turns.append(step)
            yield
            turns.pop()

    def watch(owner, name):
        function = getattr(owner, name)

        def watched(*arguments, **options):
            calls.append((name, bool(turns)))
            return function(*arguments, **options)

        monkeypatch.setattr(owner, name, watched)

    monkeypatch.setattr(SharedHardware, "device_turn", watched_turn)
    watch(edge_finder, "find_card")
    watch(aligning, "plan_warp")
    watch(learned_finder, "quad_of")
    watch(ImageSample, "array")
    write_finder(write_kind(tmp_path, "python" if model == "python" else "onnx"))

    scorer_of(config_in(tmp_path, **CROPS.get(model, {})), tmp_path, FAST)(photos_for(model, photos))

    own_step = {"quads": "plan_warp", "edges": "find_card", "learned finder": "quad_of", "python": "array"}[model]
    assert (own_step, False) in calls
    assert [name for name, held_the_device in calls if held_the_device] == []


@pytest.mark.parametrize(("profile", "use_tf32"), [(REFERENCE, "0"), (FAST, "1")])
def test_onnx_reads_the_batch_on_the_gpu_and_has_no_tf32_in_reference_mode(gpu, tmp_path, photos, profile, use_tf32):
    scorer_of(config_in(write_onnx(tmp_path)), tmp_path, profile)(photos)
    assert gpu.onnx_providers == {"CUDAExecutionProvider": {"use_tf32": use_tf32}}
    assert gpu.onnx_input_device == "cuda"


@pytest.mark.parametrize("form", [{"layout": "nhwc"}, {"images": 1}])
def test_other_forms_of_onnx_input_give_the_same_scores(gpu, tmp_path, photos, form):
    usual = write_onnx(tmp_path / "usual")
    other = write_onnx(tmp_path / "other", **form)
    expected = scores_of(scorer_of(config_in(usual), usual, FAST)(photos))
    assert scores_of(scorer_of(config_in(other), other, FAST)(photos)) == pytest.approx(expected, abs=1e-4)


def test_casting_weights_once_changes_no_bit_and_leaves_the_head_in_float32(gpu, tmp_path):
    import torch

    from raypad._models import building, network, torch_scorer
    from raypad._models.weights import read_weights
    from raypad.method import Classifier

    classifier = building.build(Classifier, config_in(write_kind(tmp_path, "timm")))
    classifier.network.load_state_dict(read_weights(tmp_path / "model.safetensors"))
    classifier.eval().to("cuda")
    images = torch.rand(2, 3, SIZE, SIZE).to("cuda")

    @torch.inference_mode()
    def logits_and_casts():
        gpu.clear()
        logits = network.outputs(classifier, images, half=True)
        return logits.tolist(), gpu.operations["_to_copy"]

    logits_before, casts_before = logits_and_casts()
    torch_scorer.cast_weights_once(classifier, images)
    logits_after, casts_after = logits_and_casts()
    assert logits_after == logits_before
    assert casts_after < casts_before / 2
    assert classifier.network.get_classifier().weight.dtype == torch.float32


def test_the_fake_gpu_refuses_what_a_real_one_would_and_counts_each_wait(gpu):
    import torch

    values = torch.tensor([1.0, 2.0], device="cuda")
    with pytest.raises(RuntimeError, match="same device"):
        values + torch.ones(2)
    with pytest.raises((RuntimeError, TypeError)):
        np.asarray(values)
    assert float(values[values > 1].sum()) == 2
    assert gpu.blocking_copies == ["upload", "index", "_local_scalar_dense"]


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["timm", *NAMES, "python"])
def test_on_a_real_gpu_each_kind_gives_the_cpus_scores(tmp_path, photos, kind):
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    config = config_in(write_kind(tmp_path, kind), align=True)
    expected = scores_of(scorer_of(config, tmp_path, CPU)(photos))
    assert scores_of(scorer_of(config, tmp_path, FAST)(photos)) == pytest.approx(expected, abs=0.1)


@pytest.mark.gpu
def test_on_a_real_gpu_onnx_gives_the_cpus_scores(tmp_path, photos):
    import onnxruntime
    import torch

    if not torch.cuda.is_available() or "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        pytest.skip("needs a GPU and onnxruntime-gpu")
    config = config_in(write_onnx(tmp_path))
    expected = scores_of(scorer_of(config, tmp_path, CPU)(photos))
    assert scores_of(scorer_of(config, tmp_path, REFERENCE)(photos)) == pytest.approx(expected, abs=0.01)
