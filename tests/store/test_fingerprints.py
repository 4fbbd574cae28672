from pathlib import Path

import pytest

from raypad._models.folder import content_digest, open_model
from raypad._models.protocol import Profile
from raypad._runtime import files
from raypad._store.fingerprints import Limits, ResolvedModel

RELEASED_MODEL = Path(__file__).parents[1] / "fixtures" / "format1" / "m"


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
    released_causes = {
        "files": model.digest,
        "profile": {"device": profile.device, "precision": profile.precision, "decoder": profile.decoder},
        "limits": {"image_seconds": 30.0, "start_seconds": 300.0, "memory_gb": None, "confined": False},
        "scoring_version": 1,
    }
    fingerprint = ResolvedModel(model, profile, Limits(30.0, 300.0)).fingerprint
    assert (fingerprint == files.fingerprint(released_causes)) is is_reused
