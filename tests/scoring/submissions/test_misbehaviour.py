import subprocess
import sys

import pytest

from raypad._models.programs import StartError
from tests.support import servers
from tests.support.data import python_model, write_files
from tests.support.submissions import SERVICE_SETTINGS, photos, running, scores, script, service

pytestmark = pytest.mark.usefixtures("bubblewrap")

TROUBLE = """
    if level == 3: os._exit(1)
    if level == 6: time.sleep(600)
    return float("nan") if level == 8 else level
"""


@pytest.mark.parametrize("kind", [script, service, python_model])
def test_a_crash_or_a_hang_costs_one_image(kind, tmp_path):
    limits = {"image_timeout": 1, "start_timeout": 2 if kind is script else 30}
    found = scores(kind(tmp_path, TROUBLE), *range(1, 10), proven=False, **limits)
    assert found == [1, 2, "crashed", 4, 5, "timed out", 7, "not finite", 9]


def test_a_script_that_stops_early_loses_only_the_images_that_stop_it(tmp_path):
    folder = script(tmp_path, "if level in (3, 4, 7): raise StopIteration\nreturn level")
    assert scores(folder, *range(1, 10)) == [1, 2, "missing", "missing", 5, 6, "missing", 8, 9]


def test_start_up_is_paid_per_batch(tmp_path):
    sizes = scores(script(tmp_path, "return len(names)"), *range(200), proven=False)
    assert sizes == [1] + [32] * 32 + [167] * 167


def test_repeated_and_unknown_rows_are_named(tmp_path):
    after = "rows += [rows[0], [rows[1][0], 99, 1], ['stray.jpg', 1, 1]]"
    with running(script(tmp_path, after=after)) as model:
        assert [outcome.failure or outcome.score for outcome in model(photos(1, 2, 3))] == [
            1,
            "repeated: its rows give different scores",
            3,
        ]
        assert "'1.png'" in " ".join(model.workspace.notes)
        assert "stray" in " ".join(model.workspace.logs)
        assert "stray" not in " ".join(model.workspace.notes)


def test_output_as_teams_write_it(tmp_path):
    after = """
        lines = [f"{at};{os.path.basename(name)};{score},5;{cls}" for at, (name, score, cls) in enumerate(rows)]
        open(output, "w", encoding="utf-8-sig").write("\\r\\n".join([";Filename; Score;Class", *lines[::-1]]))
        sys.exit()
    """
    with running(script(tmp_path, after=after)) as model:
        assert [(outcome.score, outcome.decision) for outcome in model(photos(1, 200))] == [(1.5, 0), (200.5, 1)]


@pytest.mark.parametrize(
    "make",
    [
        lambda folder: script(folder, "raise ValueError('LEAK')"),
        lambda folder: script(folder, after="rows = [[name, 'LEAK', 0] for name in names]"),
        lambda folder: service(folder, "print('LEAK', flush=True); os._exit(1)"),
        lambda folder: write_files(service(folder), {"serve.py": "raise SystemExit('LEAK')"}),
        lambda folder: python_model(folder, "raise ValueError('LEAK')"),
        lambda folder: write_files(python_model(folder), {"net.py": "raise ValueError('LEAK')"}),
    ],
)
def test_one_that_never_scores_is_given_up_on_and_its_words_stay_in_the_log(make, tmp_path):
    with running(make(tmp_path), proven=False) as model:
        with pytest.raises(StartError) as refusal:
            model(photos(*range(100)))
        assert "LEAK" not in str(refusal.value)
        assert "LEAK" in refusal.value.log + "".join(model.workspace.logs)


def test_bad_first_images_do_not_condemn_a_sound_script(tmp_path):
    folder = script(tmp_path, "return None if 100 < level < 110 else level")
    assert scores(folder, *range(101, 110), 5, proven=False) == ["missing"] * 9 + [5]


def test_a_service_is_posted_to_concurrently_and_may_refuse_an_image(tmp_path):
    body = """
        import threading
        meeting = globals().setdefault("meeting", threading.Barrier(4))
        return None if level == 9 else level + 0 * meeting.wait(20)
    """
    assert scores(service(tmp_path, body), 1, 2, 3, 4, 9) == [1, 2, 3, 4, "refused"]


def test_the_users_own_server_at_a_url(cli, tmp_path):
    folder, port = tmp_path / "server", servers.free_port()
    service(folder)
    own = write_files(tmp_path / "own", {"model.yaml": f"{SERVICE_SETTINGS}url: http://127.0.0.1:{port}\nversion: '7'"})
    with pytest.raises(StartError, match="not ready"):
        scores(own, 1, trusted=True, start_timeout=0.3)
    with subprocess.Popen([sys.executable, folder / "serve.py", str(port)]) as server:
        try:
            assert scores(own, 1, 2, trusted=True) == [1, 2]
            with pytest.raises(StartError, match="is taken"):
                scores(service(tmp_path / "team", port=port), 1, sandbox=False)
        finally:
            server.kill()
    assert cli("check", own).refused("url", "out of the sandbox")
