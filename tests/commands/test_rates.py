"""What `rates()` adds to the definitions: a development set, and warnings."""

import warnings

import numpy as np
import pandas as pd
import pytest

from raypad.errors import InputError, RaypadWarning
from raypad.metrics import rates
from tests.support.data import random_scores, write_csv

SCORES = [0.1, 0.2, 0.8, 0.9]
LABELS = ["real", "real", "print", "print"]


def test_a_development_set_gives_what_the_command_does(cli, tmp_path):
    test, dev = random_scores(80, seed=1), random_scores(60, seed=2)
    files = (write_csv(tmp_path / "test.csv", test), "--dev", write_csv(tmp_path / "dev.csv", dev))
    expected = cli("metrics", *files, "--bootstrap", 0, "--json").result

    test, dev = pd.DataFrame(test), pd.DataFrame(dev)
    for given in ({"dev": dev}, {"dev": dev["score"], "dev_labels": dev["label"]}):
        result = rates(test, **given, bootstrap=0)
        assert result.thresholds["dev_eer"].value == expected["thresholds"]["dev_eer"]["value"]
        assert result.overall.model_dump(mode="json") == expected["overall"]


def test_clips_of_a_development_set_are_made_as_the_test_sets_are():
    dev = {"score": [1, 3, 5, 9], "label": LABELS, "clip": list("aabb")}
    result = rates(dev | {"score": SCORES}, dev=dev, per="clip", bootstrap=0)
    assert result.thresholds["dev_eer"].value == 7


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"dev": pd.Series(SCORES)}, "In dev: .* needs labels"),
        ({"dev": SCORES, "dev_labels": ["real"] * 4}, "In dev: .* needs both"),
        ({"dev": [np.nan] * 4, "dev_labels": LABELS}, "In dev: No score is a finite number"),
        ({"dev_labels": LABELS}, "Give its scores too"),
    ],
)
def test_a_development_set_that_gives_no_thresholds_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        rates(SCORES, LABELS, **given, bootstrap=0)


def test_notes_are_warnings_of_the_line_that_called(capsys):
    with pytest.warns(RaypadWarning) as caught:
        rates(SCORES[::-1], LABELS, column="country=land", bootstrap=0)
    messages = " ".join(str(warning.message) for warning in caught)
    assert "look reversed" in messages
    assert "country=land has no effect" in messages
    assert {warning.filename for warning in caught} == {__file__}
    assert capsys.readouterr().err == ""


def test_sound_scores_raise_no_warning():
    with warnings.catch_warnings(record=True, action="always") as caught:
        rates(np.arange(200), ["real"] * 100 + ["print"] * 100, bootstrap=0)
    assert caught == []
