"""Each guard is tried against files and servers made here, and shown to matter by trying it unconfined too."""

import json
import os
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from raypad._scoring.runners.attempts import StartError
from raypad._scoring.sandbox import bubblewrap
from tests.support.data import python_model, write_files
from tests.support.servers import wait_until
from tests.support.submissions import alive, photos, running, scores, script, service

pytestmark = pytest.mark.usefixtures("bubblewrap")


def attempt(statement):
    return f"import socket\ntry:\n    {statement}\nexcept (OSError, KeyError):\n    return 0\nreturn 1"


@pytest.mark.parametrize("kind", [script, service, python_model])
def test_files_and_servers_outside_are_out_of_reach(kind, tmp_path):
    (secret := tmp_path / "labels.csv").write_text("secret")
    with socket.create_server(("127.0.0.1", 0)) as server:
        tries = f"(open('{secret}') if level == 1 else socket.create_connection({server.getsockname()}, 2)).close()"
        folder = kind(
            tmp_path / "team", attempt(tries), **{"port": server.getsockname()[1] + 1} if kind is service else {}
        )
        assert scores(folder, 1, 2) == [0, 0]
        assert scores(folder, 1, 2, sandbox=False) == [1, 1]


def test_credentials_and_the_ray_token_are_in_no_environment_that_it_can_read(tmp_path):
    body = """
        import glob
        seen = b"".join(open(path, "rb").read() for path in glob.glob("/proc/[12]/environ") + ["/proc/self/environ"])
        return (b"AWS_SECRET" in seen) + (b"RAY_AUTH_TOKEN" in seen) + 10 * (len(glob.glob("/proc/[0-9]*")) > 5)
    """
    assert scores(script(tmp_path / "team", body), 1) == [0]
    own = "kind: script\ncommand: python run.py"
    assert scores(
        script(tmp_path / "own", "return int('RAY_AUTH_TOKEN' in os.environ)", **{"model.yaml": own}), 1, trusted=True
    ) == [1]


def test_only_scratch_space_can_be_written(tmp_path):
    places = "['.', os.path.dirname(listing), '/', '/dev', os.environ['HOME'], '/tmp'][level]"
    assert scores(script(tmp_path / "team", attempt(f"open({places} + '/x', 'w').close()")), *range(6)) == [
        0,
        0,
        0,
        0,
        1,
        1,
    ]


def test_scratch_space_is_bounded_and_does_not_last(tmp_path):
    body = "seen = os.path.exists('/tmp/x')\nopen('/tmp/x', 'w').close()\nreturn int(seen)"
    with running(script(tmp_path / "a", body)) as apart:
        assert [apart(photos(1))[0].score for _ in range(2)] == [0, 0]
    filler = script(
        tmp_path / "b", attempt("with open('/tmp/x', 'wb') as f: [f.write(bytes(10**6)) for _ in range(level)]")
    )
    assert scores(filler, 10, 200, memory_gb=0.4) == [1, 0]


def test_a_dataset_inside_a_folder_that_it_needs_stays_hidden(tmp_path, monkeypatch):
    library = write_files(tmp_path / "site-packages", {"data/shard": "x", "labels.csv": "x"})
    monkeypatch.setattr(sys, "path", [*sys.path, str(library)])
    folder = script(
        tmp_path / "team", attempt(f"{{'x': 0}}[open('{library}/' + ['data/shard', 'labels.csv'][level]).read()]")
    )
    assert scores(folder, 0, 1) == [1, 1]
    assert scores(folder, 0, 1, hidden=[str(library / "data"), str(library / "labels.csv")]) == [0, 0]


def test_an_output_that_is_a_link_reads_nothing_outside(tmp_path):
    (secret := tmp_path / "secret.csv").write_text("filename,score\nSECRET,1\n")
    folder = script(tmp_path / "team", after=f"os.symlink('{secret}', output); sys.exit()")
    for sandbox, failure in ((True, "no output"), (False, "missing")):
        with running(folder, sandbox=sandbox) as apart:
            assert apart(photos(1))[0].failure.startswith(failure)
            assert ("SECRET" in "".join(apart.workspace.logs)) != sandbox


def test_staged_files_tell_nothing_and_are_removed(tmp_path):
    after = "print(json.dumps([[name, os.stat(name).st_mtime] for name in names])); rows.clear()"
    with running(script(tmp_path / "team", after=after)) as apart:
        apart(photos(17, 33))
        (first, time), (second, same_time) = json.loads(apart.workspace.logs[0].splitlines()[1])
        assert time == same_time < 1e9
        assert [(len(Path(name).stem), Path(name).suffix, os.path.exists(name)) for name in (first, second)] == [
            (24, ".png", False)
        ] * 2
    assert not apart.workspace.path.exists()


def test_memory_and_output_are_limited(tmp_path):
    body = """
        if level == 2: held = b"x" * 600_000_000; time.sleep(30)
        if level == 3: open(output, "w").write("x" * 20_000_000); sys.exit()
        return level
    """
    assert scores(script(tmp_path / "team", body), 1, 2, 3, memory_gb=0.4) == [1, "out of memory", "too much output"]


def sleeper(marker):
    return (
        f"subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)', '{marker}'], start_new_session=True)"
    )


@pytest.mark.parametrize("sandbox", [True, False])
def test_the_whole_tree_ends_on_a_timeout(tmp_path, sandbox):
    folder = script(tmp_path / "team", f"{sleeper(marker := uuid.uuid4().hex)}; time.sleep(600)")
    assert scores(folder, 1, start_timeout=1, image_timeout=0.5, sandbox=sandbox) == ["timed out"]
    assert wait_until(lambda: not alive(marker), "the grandchild to end", 10)


def test_the_tree_and_the_staged_images_go_when_the_host_is_killed(tmp_path):
    folder = script(tmp_path / "team", f"{sleeper(marker := uuid.uuid4().hex)}; time.sleep(600)")
    (scratch := tmp_path / "scratch").mkdir()
    code = f"from tests.support.submissions import scores; scores('{folder}', 1)"
    with subprocess.Popen([sys.executable, "-c", code], env=os.environ | {"TMPDIR": str(scratch)}) as host:
        wait_until(lambda: alive(marker), "the grandchild")
        assert list(scratch.rglob("*.png"))
        host.kill()
    assert wait_until(lambda: not alive(marker) and not list(scratch.iterdir()), "the clean-up", 10)


def test_a_build_has_the_network_but_no_secrets(tmp_path):
    (secret := tmp_path / "labels.csv").write_text("secret")
    with socket.create_server(("127.0.0.1", 0)) as server:
        backend = f"""
            import os, socket
            socket.create_connection({server.getsockname()}, 2).close()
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
