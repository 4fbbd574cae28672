from pathlib import Path

import pytest

from raypad._models.folder import content_digest, open_model
from raypad._models.protocol import Profile
from raypad._runtime import files
from raypad._store.fingerprints import Limits, ResolvedModel
from tests.support.data import write_files

RELEASED_MODEL = Path(__file__).parents[1] / "fixtures" / "format1" / "m"


def has_its_released_fingerprint(model, profile):
    released_causes = {
        "files": model.digest,
        "profile": {"device": profile.device, "precision": profile.precision, "decoder": profile.decoder},
        "limits": {"image_seconds": 30.0, "start_seconds": 300.0, "memory_gb": None, "confined": False},
        "scoring_version": 1,
    }
    fingerprint = ResolvedModel(model, profile, Limits(30.0, 300.0)).fingerprint
    return fingerprint == files.fingerprint(released_causes)


@pytest.mark.parametrize(
    ("profile", "is_reused"),
    [
        (Profile.reference("cpu"), True),
        (Profile.reference("cuda"), True),
        (Profile("cuda", "float16", "torchvision"), False),
        (Profile("cuda", "float16", "nvimgcodec"), False),
    ],
)
def test_released_scores_are_reused_unless_a_gpu_decoded_their_images(profile, is_reused):
    model = open_model("m", str(RELEASED_MODEL), content_digest)
    assert has_its_released_fingerprint(model, profile) is is_reused


@pytest.mark.parametrize(
    ("profile", "is_reused"),
    [
        (Profile.reference("cpu"), True),
        (Profile("cuda", "float16", "pillow"), True),
        (Profile.reference("cuda"), False),
    ],
)
def test_released_onnx_scores_are_reused_unless_they_claimed_float32_on_a_gpu(tmp_path, profile, is_reused):
    write_files(tmp_path, {"model.yaml": "kind: onnx", "model.onnx": "only its bytes count here"})
    model = open_model("m", str(tmp_path), content_digest)
    assert has_its_released_fingerprint(model, profile) is is_reused
