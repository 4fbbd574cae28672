import pytest

from tests.support.data import python_model
from tests.support.submissions import script, service

pytestmark = pytest.mark.usefixtures("bubblewrap")


def failing(ran):
    return {each["question"]: each["detail"] for each in ran.json["verdicts"] if not each["passed"]}


@pytest.mark.parametrize("kind", [script, service, python_model])
def test_a_sound_submission_passes(cli, tmp_path, kind):
    ran = cli("check", kind(tmp_path), "--json")
    assert (ran.code, len(ran.json["verdicts"]), failing(ran)) == (0, 5, {})


@pytest.mark.parametrize(
    ("body", "question", "remedy"),
    [
        ("return 0.5", "more than one value", "N/A"),
        ("return level + random.random() * 50", "repeat itself", "evaluation mode"),
        ("return level / len(names)", "alone", "across the batch"),
        ("return None", "right form", "a row for every file"),
        ("import nothing_of_the_kind", "right form", "no network"),
    ],
)
def test_each_fault_has_its_verdict_and_remedy(cli, tmp_path, body, question, remedy):
    ran = cli("check", script(tmp_path, body), "--json")
    first, detail = next(iter(failing(ran).items()))
    assert (ran.code, question in first, remedy in detail) == (3, True, True)


def test_requirements_are_installed_once_for_equal_files(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("RAYPAD_CACHE", str(tmp_path / "cache"))
    body = "import importlib.util\nassert not importlib.util.find_spec('numpy')\nreturn level"
    built = []
    for team in ("a", "b"):
        submission = script(tmp_path / team, f"{body} # {team}", **{"requirements.txt": "pillow>=10.0\n"})
        assert cli("check", submission).code == 0
        built += [(path, path.stat().st_mtime) for path in (tmp_path / "cache").glob("*/*.ready")]
    assert len(built) == 2
    assert built[0] == built[1]
