import pytest

from raypad._training.options import Schedule
from raypad._training.selection import Selection, TrainingExample
from raypad.errors import RunError

pytestmark = pytest.mark.slow


def test_a_checkpoint_has_the_name_that_earlier_releases_gave_it():
    import torch

    from raypad._models.kinds.timm import TimmConfig
    from raypad._training.checkpoints import checkpoint_name
    from raypad._training.tasks import detector_task

    selection = Selection(
        units=[],
        classes=["bona_fide", "print"],
        train={0: [TrainingExample(row=0, number=0, target=0), TrainingExample(row=1, number=1, target=1)]},
        validation={0: [TrainingExample(row=2, number=2, target=0), TrainingExample(row=3, number=3, target=1)]},
        counts={"bona_fide": 1, "print": 1},
    )
    model = TimmConfig(kind="timm", architecture="resnet18", classes=selection.classes)
    task = detector_task(Schedule(architecture="resnet18"), model, selection, None)
    network = torch.nn.Linear(2, 1)
    network.load_state_dict({"weight": torch.ones(1, 2), "bias": torch.zeros(1)})

    name = checkpoint_name(task, selection, network, sources=[b"source"], seed=7, workers=2)

    assert name == "23a91caa2a963193c13a4b84"


def test_a_worker_that_does_not_see_the_drivers_folder_stops(tmp_path):
    from raypad._training.checkpoints import Checkpoint

    checkpoint = Checkpoint(str(tmp_path / "checkpoint"))
    with pytest.raises(RunError, match="a path that all nodes share"):
        checkpoint.require_reachable()
    checkpoint.create()
    checkpoint.require_reachable()
