"""A model in a child process is blamed for nothing until raypad's own probe has passed in the same place."""

import socket
from contextlib import closing

import pytest

from raypad._models.folder import content_digest, open_model
from raypad._models.protocol import Profile
from raypad._scoring import probe
from raypad._scoring.options import LimitOptions
from raypad._scoring.probe import MachineError
from raypad._scoring.runners.isolated import IsolatedModel
from raypad._scoring.runners.workspace import Workspace
from raypad._scoring.sandbox import bubblewrap
from raypad._store.fingerprints import ResolvedModel
from tests.support.data import python_model, write_files
from tests.support.submissions import alive, photos, running, scores, script, service

pytestmark = pytest.mark.usefixtures("bubblewrap")

OUT_OF_MEMORY = "if level == 3: raise MemoryError\nreturn level"


def break_the_machine(monkeypatch, while_true=lambda: True):
    def prove_host_memory():
        if while_true():
            raise MachineError.on_this_node("has no main memory to spare", "")

    monkeypatch.setattr(probe, "prove_host_memory", prove_host_memory)


@pytest.mark.parametrize("kind", [script, python_model])
def test_a_bad_driver_stops_the_run_and_costs_a_sound_submission_nothing(kind, tmp_path, monkeypatch):
    """Ray counts this GPU, and nvidia-smi describes it, but CUDA cannot use it."""
    write_files(tmp_path / "bin", {"nvidia-smi": "#!/bin/sh\necho 'Minor Number : 77'; echo 'GPU UUID : GPU-gone'"})
    (tmp_path / "bin" / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    model = open_model("team", str(kind(tmp_path / "team")), content_digest, trusted=False)
    resolved = ResolvedModel(model, Profile.reference("cuda"), LimitOptions()._limits(trusted=False))

    with (
        closing(Workspace(resolved)) as workspace,
        pytest.raises(MachineError, match=f"The node {socket.gethostname()} .* cannot compute on its GPU"),
    ):
        IsolatedModel(workspace, batch_size=4)(photos(1, 2))


@pytest.mark.parametrize(
    ("kind", "failure"), [(script, "crashed"), (service, "crashed"), (python_model, "out of memory")]
)
def test_an_image_that_exhausts_a_child_fails_alone_on_a_sound_machine(kind, failure, tmp_path):
    assert scores(kind(tmp_path, OUT_OF_MEMORY), 1, 2, 3, 4) == [1, 2, failure, 4]


@pytest.mark.parametrize("kind", [script, service, python_model])
def test_the_same_fault_is_the_machines_if_the_probe_fails_too(kind, tmp_path, monkeypatch):
    with running(kind(tmp_path, OUT_OF_MEMORY)) as model:
        break_the_machine(monkeypatch)
        with pytest.raises(MachineError, match=socket.gethostname()):
            model(photos(1, 2, 3, 4))


def test_a_child_that_runs_out_of_memory_on_large_batches_gets_smaller_ones(tmp_path):
    code = """
        def load(device):
            def score(images):
                if len(images) > 2:
                    raise MemoryError
                return [image.mean() for image in images]
            return score
    """
    folder = write_files(python_model(tmp_path), {"net.py": code})
    assert scores(folder, *range(1, 9)) == list(range(1, 9))


def test_a_greedy_server_cannot_stop_the_run(tmp_path, monkeypatch):
    """The machine has no memory for as long as that server runs."""
    port = 8731
    with running(service(tmp_path, "return None if level == 3 else level", port=port)) as model:
        break_the_machine(monkeypatch, while_true=lambda: alive(str(port)))
        assert [outcome.score for outcome in model(photos(1, 2, 3))] == [1, 2, None]


@pytest.mark.parametrize("kind", [script, python_model])
def test_a_sandbox_that_cannot_run_python_is_not_the_teams_fault(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(bubblewrap, "own_python", list)
    with pytest.raises(MachineError, match="fails raypad's own probe"):
        scores(kind(tmp_path), 1, proven=False)


def test_a_package_index_that_is_down_is_not_the_teams_fault(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", (tmp_path / "gone").as_uri())
    folder = script(tmp_path / "team", **{"requirements.txt": "numpy"})
    with pytest.raises(MachineError, match="reaches its package index"):
        scores(folder, 1)
