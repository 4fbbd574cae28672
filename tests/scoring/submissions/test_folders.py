import stat
import zipfile

import pytest

from raypad._models.folder import content_digest, open_model
from raypad.errors import InputError
from tests.support.data import write_files

TAKES_LIST = "parser.add_argument('--evaluation')"


def opened(path, **options):
    return open_model("team", str(path), content_digest, trusted=False, **options)


def zipped(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return path


@pytest.mark.parametrize("pack", [write_files, zipped])
@pytest.mark.parametrize(
    ("files", "script", "environment"),
    [
        ({"main.py": "", "enviroment.yml": ""}, "main.py", "enviroment.yml"),
        (
            {"T/v1/a.py": TAKES_LIST, "T/v1/net.py": "", "T/v1/requirements.txt": "", "__MACOSX/._T": ""},
            "a.py",
            "requirements.txt",
        ),
        (
            {"src/a.py": TAKES_LIST, "setup.py": "", "pad.yaml": "dependencies: []", "requirements.txt": ""},
            "src/a.py",
            "pad.yaml",
        ),
        ({"train.py": "--evaluation_strategy", "src/a.py": TAKES_LIST}, "src/a.py", None),
        ({"a.py": "", "settings.yml": "size: 3"}, "a.py", None),
    ],
)
def test_a_folder_as_teams_sent_it(tmp_path, pack, files, script, environment):
    model = opened(pack(tmp_path / "team", files))
    assert (model.config.command, model.config.environment) == (("python", f"./{script}"), environment)
    model.contents.copy_to(tmp_path / "copy")
    assert (tmp_path / "copy" / script).is_file()


def test_an_ambiguous_script_is_settled_without_editing_the_folder(tmp_path):
    folder = write_files(tmp_path / "team", {"v1.py": TAKES_LIST, "v2.py": TAKES_LIST})
    with pytest.raises(InputError, match=r"'v1\.py', 'v2\.py'.*--describe team=FILE"):
        opened(folder)
    digests = set()
    for name in ("v1.py", "v2.py"):
        (tmp_path / "d.yaml").write_text(f"kind: script\ncommand: python {name}")
        digests.add((model := opened(folder, described=str(tmp_path / "d.yaml"))).digest)
        assert model.config.command == ("python", name)
    assert len(digests) == 2


@pytest.mark.parametrize("name", ["../out.py", "/tmp/out.py", "a/../../out.py", "..\\out.py", "run.py/x"])
def test_a_zip_cannot_reach_outside_by_path(tmp_path, name):
    with pytest.raises(InputError, match="cannot be unpacked"):
        opened(zipped(tmp_path / "t.zip", {"run.py": "", name: ""}))


def test_a_zip_cannot_reach_outside_by_link(tmp_path):
    link = zipfile.ZipInfo("data")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    with pytest.raises(InputError, match="the link 'data'"):
        opened(zipped(tmp_path / "t.zip", {"run.py": "", link: str(tmp_path)}))


def test_half_a_zip_is_named(tmp_path):
    path = zipped(tmp_path / "t.zip", {"run.py": ""})
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(InputError, match="whole zip"):
        opened(path)


@pytest.mark.parametrize("target", ["../secret/labels.csv", "../secret"])
def test_a_folder_cannot_reach_outside_by_link(tmp_path, target):
    write_files(tmp_path, {"secret/labels.csv": "x", "team/run.py": ""})
    (tmp_path / "team" / "inside").symlink_to("run.py")
    assert "inside" in opened(tmp_path / "team").contents.members
    (tmp_path / "team" / "weights").symlink_to(target)
    with pytest.raises(InputError, match="weights is a link"):
        opened(tmp_path / "team")
