import io
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from raypad._images.decode import decode
from raypad._images.photos import Photo
from raypad._models.folder import content_digest, open_model
from raypad._models.protocol import Outcome, Profile
from raypad._runners.in_process import Engine
from raypad.errors import InputError, RunError
from tests.support.data import timm_model

pytestmark = pytest.mark.slow

REFERENCE = Profile.reference("cpu")


@pytest.fixture(scope="module")
def files():
    from raypad._specimens.scenes import specimen

    made = [b"not an image"]
    for at, kind in enumerate(("JPEG", "PNG", "JPEG")):
        specimen("Arvenia", at, "print")[0].save(data := io.BytesIO(), kind)
        made.append(data.getvalue())
    return made


@pytest.fixture(scope="module")
def scored(tmp_path_factory, files):
    """What kind of pixels each file became, and its score."""
    folder, _ = timm_model(tmp_path_factory.mktemp("m"))
    description = open_model("m", str(folder), content_digest).description.model_copy(update={"align": True})

    def score(profile, repeats=1):
        engine, photos = Engine(2, None), list(map(Photo, files * repeats))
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


def test_a_jpeg_that_nvimagecodec_refuses_is_decoded_on_the_cpu(scored, files, monkeypatch):
    """It does not start without a GPU, so a stand-in answers as it does: with None for such a file."""
    from raypad._images import device_decode

    decoder = SimpleNamespace(decode=lambda given, params: [decode(d) if d == files[1] else None for d in given])
    monkeypatch.setattr(device_decode, "_nvimgcodec", lambda: (decoder, None))
    assert scored(replace(REFERENCE, decoder="nvimgcodec")) == (
        ["NoneType", "Tensor", "ndarray", "ndarray"],
        pytest.approx(scored(REFERENCE)[1], abs=1e-4),
    )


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

    engine, photos = Engine(1, None), [Photo(b"", pixels=at) for at in range(8)]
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
    if decoder == "nvimgcodec":
        pytest.importorskip("nvidia.nvimgcodec")
    expected = scored(REFERENCE)[1]
    assert scored(Profile.reference("cuda"))[1] == pytest.approx(expected, abs=0.01)
    first, *again = (scored(Profile("cuda", "float16", decoder), repeats=32) for _ in range(10))
    assert first[0][:4] == ["NoneType", "Tensor", "ndarray", "Tensor"]
    assert again == [first] * 9
    assert np.array(first[1][1:4]) == pytest.approx(expected[1:], abs=0.1)
