import io
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from PIL import ExifTags, Image

from raypad._images.decode import decode
from raypad._images.samples import ImageSample
from raypad._models.folder import content_digest, open_model
from raypad._models.protocol import Outcome, Profile
from raypad._scoring.runners.in_process import Engine
from raypad.errors import InputError, RunError
from tests.support.data import timm_model

pytestmark = pytest.mark.slow

CPU_ONLY = -99999  # NVIMGCODEC_DEVICE_CPU_ONLY
REFERENCE = Profile.reference("cpu")


@pytest.fixture(scope="module")
def files():
    from raypad._datasets.synthetic.scenes import specimen

    made = [b"not an image"]
    for at, kind in enumerate(("JPEG", "PNG", "JPEG")):
        specimen("Arvenia", at, "print")[0].save(data := io.BytesIO(), kind)
        made.append(data.getvalue())
    return made


@pytest.fixture(scope="module")
def scored(tmp_path_factory, files):
    """What kind of pixels each file became, and its score."""
    folder, _ = timm_model(tmp_path_factory.mktemp("m"))
    description = open_model("m", str(folder), content_digest).config.model_copy(update={"align": True})

    def score(profile, repeats=1):
        engine, photos = Engine(2, None), list(map(ImageSample, files * repeats))
        scorer = engine.load(description, folder, profile)
        engine.decode(photos, profile)
        assert [photo.derived.get("corners") is not None for photo in photos[:4]] == [False, True, True, True]
        return [type(each.pixels).__name__ for each in photos], [
            each.score for each in engine.score(scorer, photos, 64)
        ]

    return score


def test_the_gpus_way_of_decoding_and_aligning_gives_the_cpus_scores(scored):
    kinds, found = scored(Profile("cpu", "float32", "torchvision"))
    assert kinds == ["NoneType", "Tensor", "ndarray", "Tensor"]
    assert found == pytest.approx(scored(REFERENCE)[1], abs=0.01)
    assert len(set(found)) == 4


def test_nvimagecodec_gives_upright_pixels_and_leaves_what_it_refuses_to_pillow(files, monkeypatch):
    """The real library, on its own CPU backend."""
    from nvidia import nvimgcodec

    from raypad._images import device_decode

    backends = [nvimgcodec.Backend(nvimgcodec.BackendKind.CPU_ONLY)]
    monkeypatch.setattr(nvimgcodec, "Decoder", partial(nvimgcodec.Decoder, device_id=CPU_ONLY, backends=backends))
    monkeypatch.setattr(device_decode, "_nvimgcodec", device_decode._nvimgcodec.__wrapped__)
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    Image.open(io.BytesIO(files[1])).save(turned := io.BytesIO(), "JPEG", exif=exif)
    photos = list(map(ImageSample, (files[1], turned.getvalue(), files[1][:200] + b"\xff\xd9")))
    device_decode.decode_on_device(photos, "nvimgcodec", "cpu")
    assert [type(photo.pixels).__name__ for photo in photos] == ["Tensor", "Tensor", "NoneType"]
    assert all(np.abs(photo.array().astype(int) - decode(photo.data)).mean() < 1 for photo in photos[:2])
    assert photos[2].failure.startswith("undecodable")


def test_a_node_without_the_runs_decoder_says_so(scored, monkeypatch):
    import sys

    monkeypatch.setitem(sys.modules, "nvidia", None)
    with pytest.raises(InputError, match="--decoder torchvision"):
        scored(replace(REFERENCE, decoder="nvimgcodec"))


def test_a_short_last_batch_is_not_compiled_again(scored, monkeypatch):
    import torch

    graphs, real = [], torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda *given, **options: real(*given, backend=lambda g, _: graphs.append(g) or g, **options)
    )
    assert scored(replace(REFERENCE, compiled=True))[1] == pytest.approx(scored(REFERENCE)[1], abs=1e-4)
    assert len(graphs) == 1


def test_running_out_of_memory_halves_the_batch_for_good_and_fails_no_image():
    import torch

    sizes, room = [], 3

    def scorer(photos):
        sizes.append(len(photos))
        if len(photos) > room:
            raise torch.OutOfMemoryError
        return [Outcome(photo.pixels) for photo in photos]

    engine, photos = Engine(1, None), [ImageSample(b"", pixels=at) for at in range(8)]
    assert [each.score for _ in range(2) for each in engine.score(scorer, photos, 8)] == [*range(8)] * 2
    assert sizes == [8, 4, *[2] * 8]
    room = 0
    with pytest.raises(RunError, match="--gpus-per-actor"):
        engine.score(scorer, photos, 8)


@pytest.mark.gpu
@pytest.mark.parametrize("decoder", ["torchvision", "nvimgcodec"])
def test_on_a_gpu_scores_repeat_and_stay_near_the_reference(scored, decoder):
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    expected = scored(REFERENCE)[1]
    assert scored(Profile.reference("cuda"))[1] == pytest.approx(expected, abs=0.01)
    first, *again = (scored(Profile("cuda", "float16", decoder), repeats=32) for _ in range(10))
    assert first[0][:4] == ["NoneType", "Tensor", "ndarray", "Tensor"]
    assert again == [first] * 9
    assert np.array(first[1][1:4]) == pytest.approx(expected[1:], abs=0.1)
