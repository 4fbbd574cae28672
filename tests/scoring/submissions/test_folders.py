"""Opening a team's folder or zip."""

import stat
import zipfile

import pytest

from raypad._models.folder import content_digest, open_model
from raypad.errors import InputError
from tests.support.data import write_files

TAKES_EVALUATION = "parser.add_argument('--evaluation')"


def open_submission(path, **options):
    return open_model("team", str(path), content_digest, trusted=False, **options)


def write_zip(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return path


@pytest.mark.parametrize("pack", [write_files, write_zip])
@pytest.mark.parametrize(
    ("files", "script", "environment"),
    [
        pytest.param({"main.py": "", "enviroment.yml": ""}, "main.py", "enviroment.yml", id="the rules' spelling"),
        pytest.param(
            {"T/v1/a.py": TAKES_EVALUATION, "T/v1/net.py": "", "T/v1/requirements.txt": "", "__MACOSX/._T": ""},
            "a.py",
            "requirements.txt",
            id="wrapped in folders",
        ),
        pytest.param(
            {"src/a.py": TAKES_EVALUATION, "setup.py": "", "pad.yaml": "dependencies: []", "requirements.txt": ""},
            "src/a.py",
            "pad.yaml",
            id="a conda file of any name",
        ),
        pytest.param(
            {"train.py": "--evaluation_strategy", "src/a.py": TAKES_EVALUATION}, "src/a.py", None, id="a similar flag"
        ),
        pytest.param({"a.py": "", "settings.yml": "size: 3"}, "a.py", None, id="YAML that is no conda file"),
    ],
)
def test_a_folder_as_teams_sent_it(tmp_path, pack, files, script, environment):
    model = open_submission(pack(tmp_path / "team", files))
    assert model.config.command == ("python", f"./{script}")
    assert model.config.environment == environment
    model.contents.copy_to(tmp_path / "copy")
    assert (tmp_path / "copy" / script).is_file()


@pytest.fixture
def two_scripts(tmp_path):
    return write_files(tmp_path / "team", {"v1.py": TAKES_EVALUATION, "v2.py": TAKES_EVALUATION})


def test_two_scripts_that_could_be_meant_are_named(two_scripts):
    with pytest.raises(InputError, match=r"'v1\.py', 'v2\.py'.*--describe team=FILE"):
        open_submission(two_scripts)


def test_a_description_chooses_the_script_and_is_part_of_the_digest(two_scripts, tmp_path):
    description = tmp_path / "description.yaml"
    digests = set()
    for name in ("v1.py", "v2.py"):
        description.write_text(f"kind: script\ncommand: python {name}")
        model = open_submission(two_scripts, described=str(description))
        assert model.config.command == ("python", name)
        digests.add(model.digest)
    assert len(digests) == 2


@pytest.mark.parametrize("name", ["../out.py", "/tmp/out.py", "a/../../out.py", "..\\out.py", "run.py/x"])
def test_a_zip_cannot_reach_outside_by_path(tmp_path, name):
    with pytest.raises(InputError, match="cannot be unpacked"):
        open_submission(write_zip(tmp_path / "t.zip", {"run.py": "", name: ""}))


@pytest.mark.parametrize("name", ["é" * 130 + ".txt", "folder/" * 600 + "a"], ids=["name", "path"])
def test_a_zip_with_a_name_that_linux_cannot_hold_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="cannot be unpacked"):
        open_submission(write_zip(tmp_path / "t.zip", {"run.py": "", name: ""}))


def test_a_zip_cannot_reach_outside_by_link(tmp_path):
    link = zipfile.ZipInfo("data")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    with pytest.raises(InputError, match="the link 'data'"):
        open_submission(write_zip(tmp_path / "t.zip", {"run.py": "", link: str(tmp_path)}))


def test_half_a_zip_is_named(tmp_path):
    path = write_zip(tmp_path / "t.zip", {"run.py": ""})
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(InputError, match="whole zip"):
        open_submission(path)


def test_a_link_within_a_folder_is_kept(tmp_path):
    folder = write_files(tmp_path / "team", {"run.py": ""})
    (folder / "inside").symlink_to("run.py")
    assert "inside" in open_submission(folder).contents.members


@pytest.mark.parametrize("target", ["../secret/labels.csv", "../secret"])
def test_a_folder_cannot_reach_outside_by_link(tmp_path, target):
    write_files(tmp_path, {"secret/labels.csv": "x", "team/run.py": ""})
    (tmp_path / "team" / "weights").symlink_to(target)
    with pytest.raises(InputError, match="weights is a link"):
        open_submission(tmp_path / "team")
