import pytest

from raypad._datasets.labels import ingested_label_of, label_of
from raypad.errors import InputError

DOUBTFUL = [
    *("non-spoof", "NonSpoof", "noattack", "not a fake", "untampered", "attack_free", "no_print"),
    *("non-presentation-attack", "no_face_swap", "unmasked", "spoof_none", "livescan"),
    *("pristine", "live_face", "liveface", "positive", "YouTube-real", "RealCard", "real_iphone12", "clean_images"),
]
SPECIES = [
    *("not_live", "unreal", "non-genuine", "not_bona_fide", "delivery", "cereal_box", "realistic_mask"),
    *("print", "screen", "copy_without_holo", "print_no_glare", "print_normal_light", "notebook", "unknown_attack"),
    *("composite", "fraud1_copy_and_move", "textdiffuserft_bfei", "photo_replacement", "noise", "pvc"),
    *("paper_mask", "face_swap", "digital", "presentation_attack", "screen_capture"),
]


@pytest.mark.parametrize("text", DOUBTFUL)
def test_a_label_that_may_mean_bona_fide_is_refused_until_it_is_mapped(text):
    with pytest.raises(InputError, match="--label-map"):
        label_of(text, {})
    assert label_of(text, {text: "real"}) == "bona_fide"
    assert label_of(text, {text: text}) == text.lower()
    assert ingested_label_of(text, {}) == text.lower()


@pytest.mark.parametrize("text", SPECIES)
def test_a_species_is_not_doubted(text):
    assert label_of(text, {}) == text


@pytest.mark.parametrize(
    ("text", "label"),
    [("1", "bona_fide"), ("1.0", "bona_fide"), ("+1", "bona_fide"), ("-1.0", "print"), ("2", "a"), ("2.0", "b")],
)
def test_a_number_is_mapped_however_it_is_written(text, label):
    assert label_of(text, {"1": "live", "-1": "print", "2": "a", "2.0": "b"}) == label
