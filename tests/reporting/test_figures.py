import pytest

from tests.matching.comparisons import random_comparisons
from tests.support.data import random_scores, write_csv


@pytest.mark.parametrize(("ending", "first_bytes"), [("pdf", b"%PDF"), ("png", b"\x89PNG"), ("svg", b"<?xml")])
def test_plot_alone_gives_the_figure(cli, tmp_path, ending, first_bytes):
    scores = write_csv(tmp_path / "a.csv", random_scores(80))
    figure = tmp_path / f"det.{ending}"
    assert cli("metrics", scores, "--plot", figure, "--axes", "log", "--bootstrap", 0).code == 0
    assert figure.read_bytes().startswith(first_bytes)
    assert set(tmp_path.iterdir()) == {scores, figure}


def test_matchers_are_plotted_too(cli, tmp_path):
    scores = write_csv(tmp_path / "arcface.csv", random_comparisons(seed=0, users=4))
    assert cli("matching", scores, "--plot", tmp_path / "det.jpg").refused(".pdf, .svg or .png")
    assert cli("matching", scores, "--plot", tmp_path / "det.svg", "--bootstrap", 0).code == 0
    figure = (tmp_path / "det.svg").read_text()
    assert "<!-- FNMR (%) -->" in figure
    assert "<!-- arcface -->" in figure
