"""Matching on arrays, and what a result then gives in a notebook."""

import numpy as np
import pandas as pd
import pytest

from raypad.errors import InputError, RaypadWarning
from raypad.matching import rates
from tests.matching.comparisons import random_comparisons
from tests.support.data import write_csv

GENUINE = [0.9, 0.8, 0.7, 0.4]
IMPOSTOR = [0.6, 0.3, 0.2, 0.1]


def test_a_table_gives_what_the_command_does(cli, tmp_path):
    rows = random_comparisons(seed=0, users=6, failure_rate=0.1)
    expected = cli("matching", write_csv(tmp_path / "m.csv", rows), "--attempts", 1, "--bootstrap", 0, "--json").result
    result = rates(pd.DataFrame(rows), attempts=1, bootstrap=0)
    for part in ("overall", "by", "thresholds", "identification", "zoo"):
        assert result.model_dump(mode="json")[part] == expected[part]

    table = result.to_pandas().set_index("slice")
    assert table.loc["B", "frr"] == expected["by"]["country"]["B"]["at"]["eer"]["frr"]
    assert table.loc["", "fnmr_at_fmr0.01"] == expected["overall"]["fnmr_at_fmr"]["0.01"]
    assert "gfar" not in table


def test_two_lists_are_scores_with_labels():
    with pytest.warns(RaypadWarning, match="only 4 impostor comparisons"):
        of_lists = rates(genuine=np.array(GENUINE), impostor=IMPOSTOR, bootstrap=0)
    assert of_lists.overall.eer == 0.25
    assert rates(GENUINE + IMPOSTOR, np.arange(8) < 4, bootstrap=0).overall == of_lists.overall
    assert ">25.00<" in of_lists._repr_html_()
    assert "<img" in of_lists._repr_html_()


@pytest.mark.parametrize("higher", ["genuine", "impostor"])
def test_each_threshold_of_the_curve_gives_its_rates(higher):
    curve = rates(genuine=GENUINE, impostor=IMPOSTOR, higher=higher, bootstrap=0).curve()
    matches = np.greater_equal if higher == "genuine" else np.less
    assert len(curve) == 9
    for point in curve.itertuples():
        assert point.fmr == matches(IMPOSTOR, point.threshold).mean()
        assert point.fnmr == 1 - matches(GENUINE, point.threshold).mean()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"scores": GENUINE, "labels": IMPOSTOR}, "name them: genuine=, impostor="),
        ({"genuine": GENUINE}, "both genuine= and impostor="),
        ({"genuine": [], "impostor": IMPOSTOR}, "no genuine scores"),
        ({"scores": np.eye(3), "labels": np.eye(3)}, r"shape \(3, 3\)"),
        ({"genuine": GENUINE, "impostor": IMPOSTOR, "dev": [1, 2], "dev_labels": [1, 1]}, "In dev: .* no thresholds"),
    ],
)
def test_what_is_no_set_of_comparisons_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        rates(**given, bootstrap=0)
