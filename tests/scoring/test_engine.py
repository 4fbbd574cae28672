"""The engine's decoders and its compiled mode, with a real network."""

import io
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from PIL import Image

from raypad._images.decode import decode
from raypad._images.samples import ImageSample
from raypad._models.folder import content_digest, open_model
from raypad._models.protocol import Profile
from raypad._scoring.runners.in_process import Engine
from tests.support.data import timm_model
from tests.support.pictures import card_photo, exif_with, saved

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("engine")]

CPU_ONLY = -99999  # NVIMGCODEC_DEVICE_CPU_ONLY
REFERENCE = Profile.reference("cpu")
GPU_DECODERS = ["torchvision", "nvimgcodec"]


@pytest.fixture(scope="module")
def files():
    photos = [card_photo(subject, image_format)[0] for subject, image_format in enumerate(["JPEG", "PNG", "JPEG"])]
    return [b"not an image", *photos]


@pytest.fixture(scope="module")
def outcomes_in(tmp_path_factory, files):
    """A function from a profile to the files' outcomes, by a model that finds the card."""
    folder, _ = timm_model(tmp_path_factory.mktemp("m"))
    config = open_model("m", str(folder), content_digest).config.model_copy(update={"align": True})

    def score(profile, repeats=1):
        engine = Engine(2, None)
        samples = [ImageSample(data) for data in files * repeats]
        scorer = engine.load(config, folder, profile)
        engine.decode(samples, profile)
        has_card = [sample.detections[b"edges"].quad is not None for sample in samples[1:4]]
        assert has_card == [True, True, True]
        return engine.score(scorer, samples, 64)

    return score


@pytest.fixture(scope="module")
def reference_scores(outcomes_in):
    return scores_of(outcomes_in(REFERENCE))


@pytest.fixture
def nvimgcodec_on_cpu(monkeypatch):
    """The real library, on its own CPU backend."""
    from nvidia import nvimgcodec

    from raypad._images import jpeg_decoders

    backends = [nvimgcodec.Backend(nvimgcodec.BackendKind.CPU_ONLY)]
    monkeypatch.setattr(nvimgcodec, "Decoder", partial(nvimgcodec.Decoder, device_id=CPU_ONLY, backends=backends))
    monkeypatch.setattr(jpeg_decoders, "jpeg_decoder", jpeg_decoders.jpeg_decoder.__wrapped__)


@pytest.fixture
def gpu():
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")


def scores_of(outcomes):
    return [outcome.score for outcome in outcomes]


def check_phone_photos(jpeg, profile):
    """They go to the profile's decoder and come out upright, while a file that was cut short fails."""
    picture = Image.open(io.BytesIO(jpeg))
    sideways = saved(picture, exif=exif_with(6))
    two_pictures = saved(picture, "MPO", save_all=True, append_images=[picture.resize((32, 32))])
    whole = [ImageSample(data) for data in (jpeg, sideways, two_pictures, jpeg + b"a video")]
    damaged = [ImageSample(jpeg[:200] + b"\xff\xd9"), ImageSample(jpeg[: len(jpeg) // 2])]

    Engine(1, None).decode(whole + damaged, profile)

    for sample in whole:
        assert sample.decoder == profile.decoder
        assert np.abs(sample.array().astype(int) - decode(sample.data)).mean() < 1
    for sample in damaged:
        assert sample.pixels is None
        assert sample.failure.startswith("undecodable")


def test_the_gpus_way_of_decoding_and_aligning_gives_the_cpus_scores(outcomes_in, reference_scores):
    outcomes = outcomes_in(Profile("cpu", "float32", "torchvision"))
    assert [outcome.decoder for outcome in outcomes] == [None, "torchvision", "pillow", "torchvision"]
    assert scores_of(outcomes) == pytest.approx(reference_scores, abs=0.01)
    assert len(set(scores_of(outcomes))) == 4


@pytest.mark.parametrize("decoder", GPU_DECODERS)
def test_phone_photos_go_to_the_devices_decoder(files, nvimgcodec_on_cpu, decoder):
    check_phone_photos(files[1], Profile("cpu", "float32", decoder))


def test_a_short_last_batch_is_not_compiled_again(outcomes_in, reference_scores, monkeypatch):
    import torch

    graphs = []

    def keep_graph(graph, _):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=keep_graph))
    outcomes = outcomes_in(replace(REFERENCE, compiled=True))
    assert scores_of(outcomes) == pytest.approx(reference_scores, abs=1e-4)
    assert len(graphs) == 1


@pytest.mark.gpu
def test_on_a_gpu_reference_mode_gives_the_cpus_scores(gpu, outcomes_in, reference_scores):
    assert scores_of(outcomes_in(Profile.reference("cuda"))) == pytest.approx(reference_scores, abs=0.01)


@pytest.mark.gpu
@pytest.mark.parametrize("decoder", GPU_DECODERS)
def test_on_a_gpu_scores_repeat_and_stay_near_the_reference(gpu, outcomes_in, reference_scores, decoder):
    profile = Profile("cuda", "float16", decoder)
    first = outcomes_in(profile, repeats=32)
    assert [outcome.decoder for outcome in first[:4]] == [None, decoder, "pillow", decoder]
    assert scores_of(first[1:4]) == pytest.approx(reference_scores[1:], abs=0.1)
    for _ in range(9):
        assert scores_of(outcomes_in(profile, repeats=32)) == scores_of(first)


@pytest.mark.gpu
@pytest.mark.parametrize("decoder", GPU_DECODERS)
def test_on_a_gpu_phone_photos_go_to_its_decoder(gpu, files, decoder):
    check_phone_photos(files[1], Profile("cuda", "float16", decoder))


@pytest.mark.gpu
def test_on_a_gpu_a_greedy_model_fails_one_image_alone(gpu, tmp_path):
    from tests.support.data import grey, python_model

    body = """
        import torch
        if level == 4:
            torch.empty(1 << 42, dtype=torch.uint8, device="cuda")
        return level
    """
    folder = python_model(tmp_path, body)
    engine = Engine(1, None)
    profile = Profile.reference("cuda")
    scorer = engine.load(open_model("m", str(folder), content_digest).config, folder, profile)
    samples = [ImageSample(grey(level)) for level in (2, 4, 6)]
    engine.decode(samples, profile)
    outcomes = engine.score(scorer, samples, 4)
    assert scores_of(outcomes) == [2, None, 6]
    assert outcomes[1].failure.startswith("out of memory")
