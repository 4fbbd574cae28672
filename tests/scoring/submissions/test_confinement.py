"""Each guard is tried against files and servers made here, and shown to matter by trying it unconfined too."""

import json
import os
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from raypad._models.programs import StartError
from raypad._scoring.sandbox import bubblewrap
from tests.support.data import python_model, write_files
from tests.support.servers import wait_until
from tests.support.submissions import alive, photos, running, scores, script, service

pytestmark = pytest.mark.usefixtures("bubblewrap")

REFUSED = 0
ALLOWED = 1


def attempt(statement):
    """The body of a model whose score says whether `statement` worked."""
    return f"""
        import socket
        try:
            {statement}
        except (OSError, KeyError):
            return {REFUSED}
        return {ALLOWED}
    """


@pytest.fixture
def secret(tmp_path):
    """A file beside the team's folder."""
    path = tmp_path / "labels.csv"
    path.write_text("filename,score\nSECRET,1\n")
    return path


@pytest.fixture
def listening_address():
    """The host and port of a server in the test's own process."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()


@pytest.mark.parametrize("write_model", [script, service, python_model])
def test_files_and_servers_outside_are_out_of_reach(write_model, tmp_path, secret, listening_address):
    # One model tries both, since starting it is what takes time: the file for level 1, and the server for level 2.
    body = attempt(f"(open('{secret}') if level == 1 else socket.create_connection({listening_address}, 2)).close()")
    settings = {}
    if write_model is service:
        _, taken_port = listening_address
        settings["port"] = taken_port + 1
    folder = write_model(tmp_path / "team", body, **settings)
    assert scores(folder, 1, 2) == [REFUSED, REFUSED]
    assert scores(folder, 1, 2, sandbox=False) == [ALLOWED, ALLOWED]


def test_credentials_and_the_ray_token_are_in_no_environment_that_it_can_read(tmp_path):
    body = """
        import glob
        paths = glob.glob("/proc/[12]/environ") + ["/proc/self/environ"]
        variables = b"".join(open(path, "rb").read() for path in paths)
        sees_other_processes = len(glob.glob("/proc/[0-9]*")) > 5
        return [int(b"AWS_SECRET" in variables), int(b"RAY_AUTH_TOKEN" in variables), int(sees_other_processes)][level]
    """
    assert scores(script(tmp_path / "team", body), 0, 1, 2) == [0, 0, 0]


def test_a_trusted_script_keeps_the_users_variables(tmp_path):
    folder = script(tmp_path / "own", "return int('RAY_AUTH_TOKEN' in os.environ)")
    write_files(folder, {"model.yaml": "kind: script\ncommand: python run.py"})
    assert scores(folder, 1, trusted=True) == [1]


def test_only_scratch_space_can_be_written(tmp_path):
    # Each folder is an expression for the script to evaluate.
    expected = {
        "'.'": REFUSED,
        "os.path.dirname(listing)": REFUSED,
        "'/'": REFUSED,
        "'/dev'": REFUSED,
        "os.environ['HOME']": ALLOWED,
        "'/tmp'": ALLOWED,
    }
    body = attempt(f"open([{', '.join(expected)}][level] + '/x', 'w').close()")
    outcomes = scores(script(tmp_path / "team", body), *range(len(expected)))
    assert dict(zip(expected, outcomes, strict=True)) == expected


def test_scratch_space_does_not_last(tmp_path):
    body = """
        was_there = os.path.exists('/tmp/x')
        open('/tmp/x', 'w').close()
        return int(was_there)
    """
    with running(script(tmp_path / "team", body)) as model:
        (first,) = model(photos(1))
        (second,) = model(photos(1))
    assert first.score == 0
    assert second.score == 0


def test_scratch_space_is_bounded(tmp_path):
    write_megabytes = attempt("with open('/tmp/x', 'wb') as file: file.writelines([bytes(10**6)] * level)")
    assert scores(script(tmp_path / "team", write_megabytes), 10, 200, memory_gb=0.4) == [ALLOWED, REFUSED]


def test_a_dataset_inside_a_folder_that_it_needs_stays_hidden(tmp_path, monkeypatch):
    library = write_files(tmp_path / "site-packages", {"data/shard": "x", "labels.csv": "x"})
    monkeypatch.setattr(sys, "path", [*sys.path, str(library)])
    paths = [str(library / "data" / "shard"), str(library / "labels.csv")]
    # A hidden file may open and be empty, which makes this a KeyError.
    folder = script(tmp_path / "team", attempt(f"{{'x': 0}}[open({paths}[level]).read()]"))
    assert scores(folder, 0, 1) == [ALLOWED, ALLOWED]
    assert scores(folder, 0, 1, hidden=[str(library / "data"), str(library / "labels.csv")]) == [REFUSED, REFUSED]


@pytest.mark.parametrize(("sandbox", "failure", "leaks"), [(True, "no output", False), (False, "missing", True)])
def test_an_output_that_is_a_link_reads_nothing_outside(tmp_path, secret, sandbox, failure, leaks):
    folder = script(tmp_path / "team", after=f"os.symlink('{secret}', output); sys.exit()")
    with running(folder, sandbox=sandbox) as model:
        (outcome,) = model(photos(1))
        logs = "".join(model.workspace.logs)
    assert outcome.failure.startswith(failure)
    assert ("SECRET" in logs) == leaks


def test_staged_files_tell_nothing_and_are_removed(tmp_path):
    # What a script prints is logged only if it leaves images out.
    print_times = "print(json.dumps({name: os.stat(name).st_mtime for name in names})); rows.clear()"
    with running(script(tmp_path / "team", after=print_times)) as model:
        model(photos(17, 33))
        printed = model.workspace.logs[0].splitlines()[1]
        times = json.loads(printed)
        first_time, second_time = times.values()
        assert first_time == second_time < 1e9
        for path in map(Path, times):
            assert len(path.stem) == 24
            assert path.suffix == ".png"
            assert not path.exists()
    assert not model.workspace.path.exists()


def test_memory_and_output_are_limited(tmp_path):
    body = """
        if level == 2:
            held = b"x" * 600_000_000
            time.sleep(30)
        if level == 3:
            open(output, "w").write("x" * 20_000_000)
            sys.exit()
        return level
    """
    assert scores(script(tmp_path / "team", body), 1, 2, 3, memory_gb=0.4) == [1, "out of memory", "too much output"]


def script_that_hangs_with_a_child(folder, marker):
    """The child is in a session of its own, and has `marker` as an argument."""
    body = f"""
        subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)', '{marker}'], start_new_session=True)
        time.sleep(600)
    """
    return script(folder, body)


@pytest.mark.parametrize("sandbox", [True, False])
def test_the_whole_tree_ends_on_a_timeout(tmp_path, sandbox):
    marker = uuid.uuid4().hex
    folder = script_that_hangs_with_a_child(tmp_path / "team", marker)
    assert scores(folder, 1, start_timeout=1, image_timeout=0.5, sandbox=sandbox) == ["timed out"]
    assert wait_until(lambda: not alive(marker), "the grandchild to end", 10)


def test_the_tree_and_the_staged_images_go_when_the_host_is_killed(tmp_path):
    marker = uuid.uuid4().hex
    folder = script_that_hangs_with_a_child(tmp_path / "team", marker)
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    code = f"from tests.support.submissions import scores; scores('{folder}', 1)"
    with subprocess.Popen([sys.executable, "-c", code], env=os.environ | {"TMPDIR": str(scratch)}) as host:
        wait_until(lambda: alive(marker), "the grandchild")
        assert list(scratch.rglob("*.png"))
        host.kill()
    assert wait_until(lambda: not alive(marker) and not list(scratch.iterdir()), "the clean-up", 10)


def test_a_build_has_the_network_but_no_secrets(tmp_path, secret, listening_address):
    # pip runs this build backend, which reports what it can see by failing.
    backend = f"""
        import os, socket
        socket.create_connection({listening_address}, 2).close()
        raise SystemExit(f"SAW {{os.path.exists('{secret}')}} {{'AWS_SECRET_ACCESS_KEY' in os.environ}}")
    """
    project = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']"
    files = {"requirements.txt": "./package", "package/pyproject.toml": project, "package/backend.py": backend}
    with pytest.raises(StartError, match="could not be built") as refusal:
        scores(script(tmp_path / "team", **files), 1)
    assert "SAW False False" in refusal.value.log
    assert "SAW" not in str(refusal.value)


def test_without_bubblewrap_it_is_refused_unless_the_organiser_chooses(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(bubblewrap.shutil, "which", lambda name: None)
    folder = script(tmp_path / "team")
    assert cli("check", folder).refused("apt-get install bubblewrap", "--no-sandbox")
    assert cli("check", folder, "--no-sandbox").code == 0
