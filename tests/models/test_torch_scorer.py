"""What is done to load and run a timm network quickly must leave its outputs as they are."""

import subprocess
import sys
import textwrap

import pytest

from tests.support.data import write_files

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "architecture", ["mobilevitv2_050", "tf_mobilenetv3_small_075", "test_efficientnet", "test_resnet", "test_vit"]
)
def test_a_quickly_built_and_folded_network_gives_timms_outputs(architecture):
    import torch

    from raypad._models.building import backbone, without_random_weights
    from raypad._models.torch_scorer import fold_batch_norms

    def count_batch_norms(network):
        return sum(isinstance(layer, torch.nn.BatchNorm2d) for layer in network.modules())

    torch.manual_seed(0)
    original = backbone(architecture, 64).eval()
    for layer in original.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            for values in (layer.weight, layer.running_var):
                torch.nn.init.uniform_(values, 0.5, 1.5)
            for values in (layer.bias, layer.running_mean):
                torch.nn.init.normal_(values, std=0.2)
    random_state = torch.get_rng_state()
    with without_random_weights():
        quick = backbone(architecture, 64).eval()
    assert torch.get_rng_state().equal(random_state)
    quick.load_state_dict(original.state_dict())
    fold_batch_norms(quick)

    images = torch.rand(2, 3, 64, 64)
    with torch.inference_mode():
        torch.testing.assert_close(quick(images), original(images), atol=1e-5, rtol=1e-4)
    assert count_batch_norms(quick) == (count_batch_norms(original) if architecture == "test_resnet" else 0)


def test_scoring_with_timm_imports_neither_the_compiler_nor_opencv_and_both_libraries_still_work(tmp_path):
    import safetensors.torch
    import timm

    weights = timm.create_model("test_efficientnet", num_classes=2).state_dict()
    write_files(tmp_path, {"model.safetensors": safetensors.torch.save(weights)})
    code = """
        import pathlib, sys
        from raypad._images.samples import ImageSample
        from raypad._models.kinds.timm import TimmConfig
        from raypad._models.protocol import Profile
        from raypad._scoring.runners.in_process import Engine
        from tests.support.pictures import PICTURE, saved

        config = TimmConfig(kind="timm", architecture="test_efficientnet", classes=("bona_fide", "print"), size=32)
        engine = Engine(1, None)
        scorer = engine.load(config, pathlib.Path(sys.argv[1]), Profile.reference("cpu"))
        assert engine.score(scorer, [ImageSample(saved(PICTURE))], 1)[0].score is not None
        assert not {"torch._dynamo", "torch._dynamo.utils", "cv2"} & set(sys.modules)

        import timm.layers, torch
        assert sys.modules["torchvision.ops.roi_align"].is_compile_supported("cpu") in (True, False)
        assert sys.modules["torch._dynamo.utils"].__file__
        assert timm.layers.disable_compiler(lambda number: number + 1)(1) == 2
        assert torch.compiler.disable.__module__ == "torch.compiler"
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(code), tmp_path], check=True)
