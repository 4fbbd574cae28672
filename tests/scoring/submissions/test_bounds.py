"""What a team's files can cost before any of their code runs."""

import tracemalloc
import zipfile
from contextlib import suppress

import pytest

from raypad._pipeline.plan import skip_if_unusable
from raypad._scoring.sandbox import environments
from raypad.errors import InputError
from tests.scoring.submissions.test_folders import TAKES_EVALUATION, open_submission, write_zip
from tests.support.data import write_files


def test_a_long_description_is_refused(tmp_path):
    team = write_files(tmp_path / "team", {"model.yaml": f"kind: script\ncommand: {'a' * 40_000}"})
    with pytest.raises(InputError, match="over 32,000 bytes"):
        open_submission(team)


def test_a_long_reason_is_cut(capsys):
    reasons = {}
    with skip_if_unusable("team", reasons, strict=False):
        raise InputError("x" * 30_000)
    assert (len(reasons["team"]), capsys.readouterr().err.count("x")) == (2000, 2000)


@pytest.mark.parametrize("compression", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_zip_that_would_inflate_without_limit_is_refused(tmp_path, compression):
    with zipfile.ZipFile(tmp_path / "team.zip", "w", compression) as archive:
        archive.writestr("a.py", TAKES_EVALUATION)
    with pytest.raises(InputError, match="Deflate"):
        open_submission(tmp_path / "team.zip")


@pytest.mark.parametrize(
    "files",
    [
        pytest.param({f"{number}.py": " " * 2**20 for number in range(12)}, id="many scripts"),
        pytest.param({"a/" * 5000 + "a.py": ""}, id="a long path"),
    ],
)
def test_opening_takes_little_memory(tmp_path, files, monkeypatch):
    monkeypatch.setattr("raypad._models.node_cache.CHUNK_BYTES", 2**20)
    team = write_zip(tmp_path / "team.zip", files | {"main.py": TAKES_EVALUATION})
    tracemalloc.start()
    with suppress(InputError):
        open_submission(team)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * 2**20


def test_a_link_is_found_at_any_depth(tmp_path):
    folders = [tmp_path / "team"]
    for _ in range(1100):
        folders.append(folders[-1] / "a")
    for folder in folders:
        folder.mkdir()
    (folders[-1] / "link").symlink_to(tmp_path)
    try:
        with pytest.raises(InputError, match="is a link"):
            open_submission(folders[0])
    finally:  # pytest's own cleaning up calls itself for each level too.
        (folders[-1] / "link").unlink()
        for folder in reversed(folders):
            folder.rmdir()


def test_a_large_environment_file_is_not_read(tmp_path):
    (tmp_path / "requirements.txt").write_text("\n" * 2**20)
    with pytest.raises(environments.BuildError, match="over 1 MB"):
        environments.build(tmp_path, "requirements.txt", "digest", hidden=None)


@pytest.mark.parametrize(("text", "refers"), [("\n\n  - pip:\n    - vendor/net", True), ("\n\n  - numpy", False)])
def test_an_entry_that_starts_with_a_folder_refers_to_files(text, refers):
    assert bool(environments._REFERS_TO_FILES.search(text)) == refers
