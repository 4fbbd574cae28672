"""What `model.yaml` says of a model's input, from the file to the pixels."""

import hashlib

import numpy as np
import pytest

from raypad._images import finders
from raypad._images.samples import ImageSample
from raypad._models.folder import content_digest, open_model
from raypad._models.protocol import Profile
from raypad._scoring.runners.in_process import Engine
from raypad.errors import InputError
from tests.support.data import write_files
from tests.support.pictures import PICTURE, card_photo, saved

CPU = Profile.reference("cpu")
ASPECT = "def load(device):\n    return lambda images: [image.shape[1] / image.shape[0] for image in images]"


def config_of(folder, text, **files):
    write_files(folder, {"model.yaml": text, "model.onnx": "", "net.py": ASPECT, **files})
    return open_model("m", str(folder), content_digest).config


def outcomes_of(engine, scorer, samples):
    engine.decode(samples, CPU)
    return engine.score(scorer, samples, 8)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("size: 224x320", r"'size' cannot be '224x320': .* \[height, width\]\.$"),
        ("resize: [256, 256, 3]", r"\[height, width\]"),
        ("interpolation: cubic", "bicubic"),
        ("patches: 3", "1, 4, 9 or 16"),
        ("classes: [attack]", "single logit"),
        ("classes: [real, print]\nhigher: bona_fide", "leave `higher` out"),
        ("finder: edges", "align: true"),
        ("align: true\nfinder: cards-v0", "'cards-v0'.*edges"),
    ],
)
def test_keys_that_cannot_be_are_refused(tmp_path, keys, words):
    with pytest.raises(InputError, match=words):
        config_of(tmp_path, f"kind: onnx\n{keys}")


def test_a_model_that_names_no_finder_has_edges_and_its_old_fingerprint(tmp_path):
    config = config_of(tmp_path, "kind: onnx\nalign: true")
    assert (config.finder_name, config.revision, config.own_causes(CPU)) == ("edges", 0, {})


def test_the_shipped_weights_are_in_the_fingerprint_of_a_model_that_names_them(tmp_path):
    config = config_of(tmp_path, "kind: onnx\nalign: true\nfinder: cards-v1")
    assert config.own_causes(CPU) == {"finder_weights": hashlib.sha256(finders.CARDS_WEIGHTS.read_bytes()).hexdigest()}


@pytest.mark.slow
def test_a_network_gets_the_shape_and_the_patches_that_it_asks_for(tmp_path):
    from raypad._models.cropper import network_inputs
    from raypad._models.network import blank_batch

    config = config_of(tmp_path, "kind: onnx\nsize: [16, 8]\nkeep_proportions: true\npatches: 1")
    (crop,) = network_inputs([ImageSample(b"", pixels=PICTURE.copy())], config, finder=None)
    assert crop.pixels.shape == blank_batch(1, config, "cpu").shape[1:] == (3, 32, 8)
    assert np.array_equal(crop.pixels[:, 16:].permute(1, 2, 0), PICTURE[24:40, 44:52])


@pytest.mark.slow
def test_a_single_logit_is_the_score_and_several_need_classes(tmp_path):
    import torch

    from raypad._models.network import scores_from

    config = config_of(tmp_path, "kind: onnx\nhigher: bona_fide")
    logits = torch.tensor([[2.0], [-1.5]])
    assert scores_from(logits, config).tolist() == scores_from(logits[:, 0], config).tolist() == [2, -1.5]
    with pytest.raises(InputError, match="2 values per image"):
        scores_from(logits.repeat(1, 2), config)


@pytest.mark.slow
def test_functions_that_align_get_the_card_and_share_one_search(tmp_path, monkeypatch):
    finder = finders.named_finder(finders.DEFAULT, "cpu")
    searched = []
    find = finder.find
    monkeypatch.setattr(finder, "find", lambda samples, hardware: searched.extend(samples) or find(samples, hardware))

    config = config_of(tmp_path, f"kind: python\nentry: net.py:load\nalign: true\nfinder: {finders.DEFAULT}")
    engine = Engine(1, None)
    samples = [ImageSample(card_photo(0)[0]), ImageSample(saved(np.zeros((90, 120, 3), np.uint8)))]
    for scorer in [engine.load(config, tmp_path, CPU) for _ in range(2)]:
        card, nothing = outcomes_of(engine, scorer, samples)
        assert (card.score, card.whole_frame) == (pytest.approx(85.6 / 53.98, rel=0.1), False)  # Its pose is jittered.
        assert (nothing.score, nothing.whole_frame) == (120 / 90, True)
    assert len(searched) == 2
