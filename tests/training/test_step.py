"""A training step on tensors that say they are on a GPU."""

import numpy as np
import pytest

from raypad._training.options import Schedule
from raypad._training.selection import Selection

pytestmark = pytest.mark.slow

CLASSES = ("bona_fide", "print")
SIDE = 32


def trainer_on(device):
    """With its method, which has the same starting weights each time."""
    import torch

    from raypad._training.starting import initial_detector
    from raypad._training.step import NetworkTrainer
    from raypad._training.tasks import detector_task

    schedule = Schedule(architecture="test_resnet", weights="random", size=SIDE)
    model = initial_detector(schedule, CLASSES, seed=0)
    selection = Selection(units=[], classes=CLASSES, train={}, validation={}, counts={"bona_fide": 3, "print": 1})
    task = detector_task(schedule, model.config, selection, None)
    return NetworkTrainer(model.method, task, torch.device(device)), model.method


def batch_for(method):
    from raypad._training.cropping import CropBatch
    from raypad._training.step import augment_batch

    images = np.random.default_rng(0).integers(0, 256, (4, SIDE, SIDE, 3), np.uint8)
    crops = CropBatch(images, numbers=np.arange(4), targets=np.array([0, 0, 0, 1]))
    return augment_batch(method, crops, seed=0, epoch=0)


def test_a_step_on_a_gpu_waits_for_it_once():
    from tests.support.fake_cuda import fake_cuda

    with fake_cuda() as gpu:
        trainer, method = trainer_on("cuda:0")
        batch = batch_for(method)
        trainer.step(batch, learning_rate=0.01)  # The first one also sets the optimiser up.
        gpu.clear()

        loss = trainer.step(batch, learning_rate=0.01)

        assert loss.is_cuda
        # The loss scaler must know whether the gradients overflowed before it lets the optimiser step.
        assert len(gpu.blocking_copies) == 1, gpu.blocking_copies


def test_steps_on_a_gpu_learn_as_those_on_the_cpu_do():
    from tests.support.fake_cuda import fake_cuda

    def losses_on(device):
        trainer, method = trainer_on(device)
        batch = batch_for(method)
        return [float(trainer.step(batch, learning_rate=0.003)) for _ in range(6)]

    on_cpu = losses_on("cpu")
    with fake_cuda():
        on_gpu = losses_on("cuda:0")

    assert on_gpu[0] == pytest.approx(on_cpu[0], abs=0.01)
    assert on_gpu[-1] < on_gpu[0] - 0.01
    assert on_cpu[-1] < on_cpu[0] - 0.01


def test_a_gpu_resumes_what_the_cpu_began():
    from tests.support.fake_cuda import fake_cuda

    on_cpu, method = trainer_on("cpu")
    batch = batch_for(method)
    for _ in range(3):
        on_cpu.step(batch, learning_rate=0.003)

    with fake_cuda():
        on_gpu, _ = trainer_on("cuda:0")
        on_gpu.restore(on_cpu.state())
        loss = float(on_gpu.step(batch, learning_rate=0.003))

    assert loss == pytest.approx(float(on_cpu.step(batch, learning_rate=0.003)), abs=0.01)
