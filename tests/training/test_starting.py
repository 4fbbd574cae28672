import pytest

from raypad._training.options import Schedule

pytestmark = pytest.mark.slow


def test_a_file_of_weights_fills_the_body_under_a_new_classifier(tmp_path):
    import safetensors.torch
    import timm

    from raypad._training.starting import initial_detector

    source = timm.create_model("test_resnet")
    file = tmp_path / "w.safetensors"
    safetensors.torch.save_file(source.state_dict(), file)

    model = initial_detector(Schedule(architecture="test_resnet", weights=file), ["bona_fide", "a", "b"], seed=0)

    assert model.method.network.conv1[0].weight.equal(source.conv1[0].weight)
    assert model.method.network.fc.out_features == 3
