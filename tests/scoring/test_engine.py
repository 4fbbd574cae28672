import io

import pytest

from raypad._images.photos import Photo
from raypad._models.folder import content_digest, open_model
from raypad._models.protocol import PROFILES, Profile
from raypad._runners.in_process import Engine
from tests.support.data import timm_model


@pytest.mark.slow
def test_the_gpus_way_of_decoding_and_aligning_gives_the_cpus_scores(tmp_path):
    """The GPU path without its CUDA calls: tensors from torchvision's decoder, beside a PNG and a bad file."""
    from raypad._specimens.scenes import specimen

    folder, _ = timm_model(tmp_path)
    description = open_model("m", str(folder), content_digest).description.model_copy(update={"align": True})
    files = [b"not an image"]
    for at, kind in enumerate(("JPEG", "PNG", "JPEG")):
        specimen("Arvenia", at, "print")[0].save(data := io.BytesIO(), kind)
        files.append(data.getvalue())

    def outcomes(profile):
        engine, photos = Engine(profile, 2, None), list(map(Photo, files))
        scorer = engine.load(description, folder)
        engine.decode(photos)
        assert [photo.derived.get("corners") is not None for photo in photos] == [False, True, True, True]
        return [type(photo.pixels).__name__ for photo in photos], [
            each.score for each in engine.score(scorer, photos, 4)
        ]

    (_, expected), (kinds, found) = outcomes(PROFILES["cpu"]), outcomes(Profile("cpu", "float32", "torchvision"))
    assert kinds == ["NoneType", "Tensor", "ndarray", "Tensor"]
    assert found == pytest.approx(expected, abs=0.01)
    assert len(set(found)) == 4
