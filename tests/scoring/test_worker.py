import errno
import socket
import tempfile

import pytest

from raypad._images import samples
from raypad._pipeline.backlogs import find_backlogs
from raypad._pipeline.planning import make_plan
from raypad._runtime.cluster import Cluster
from raypad._scoring.probe import MachineError
from raypad._scoring.tasks import shared_tasks
from raypad._scoring.worker import Worker
from raypad._scoring.worker_models import Assignment
from raypad._store import image_index
from raypad.evaluate import EvaluateConfig
from tests.support.data import grey_rows, python_model, write_dataset
from tests.support.evaluating import DirectLink


@pytest.fixture
def plan(tmp_path):
    dataset = str(write_dataset(tmp_path / "d", grey_rows(20)))
    models = [python_model(tmp_path / name, f"return level + {offset}") for offset, name in enumerate("abc")]
    config = EvaluateConfig(dataset=dataset, model=models, out=tmp_path / "store", tracking=False, device="cpu")
    return make_plan(config, {"d": [dataset]}, Cluster(None), strict=True)


def backlogs(plan):
    return find_backlogs(plan, Cluster(None)).by_model


def score(plan):
    models = {resolved.fingerprint: resolved for resolved in plan.models.values()}
    worker = Worker(Assignment(plan.store, models, strict=True), DirectLink())
    for task in shared_tasks(plan.units, backlogs(plan)):
        worker.run(task)


def counted_calls(monkeypatch, module, name):
    calls = []
    real = getattr(module, name)

    def counting(*arguments, **keywords):
        calls.append(arguments)
        return real(*arguments, **keywords)

    monkeypatch.setattr(module, name, counting)
    return calls


def test_three_models_share_one_read_and_one_decode(plan, monkeypatch):
    reads = counted_calls(monkeypatch, image_index, "read_images")
    decodes = counted_calls(monkeypatch, samples, "decode")
    score(plan)
    assert (len(reads), len(decodes)) == (2, 20)
    assert [backlog.images.total() for backlog in backlogs(plan).values()] == [0, 0, 0]


def test_a_full_scratch_disk_is_the_nodes_fault(plan, monkeypatch):
    def no_space(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "mkdtemp", no_space)
    with pytest.raises(MachineError, match=f"{socket.gethostname()} .*No space left"):
        score(plan)
