import pytest

from raypad._runtime.options import read_yaml
from tests.support.data import grey_rows, python_model, write_dataset, write_files


def chain(links, width):
    """Each key is a list of aliases of the key before it."""
    lines = [f"k{number + 1}: &k{number + 1} [{', '.join([f'*k{number}'] * width)}]" for number in range(links)]
    return "\n".join(["k0: &k0 x", *lines, f"kind: *k{links}"])


UNBOUNDED = {
    "aliases": (chain(10, 9), "aliases"),
    "nesting": ("kind: " + "[" * 500 + "]" * 500, "nested"),
    "nesting by aliases": (chain(2000, 1), "nested"),
    "a cycle": ("kind: &a [*a]", "alias of itself"),
    "a list as a key": ("? [a]\n: b", "not a name"),
    "a huge escape": (r'kind: "\UFFFFFFFF"', "not valid YAML"),
    "half a character": (r'kind: "\ud800"', "no text"),
    "a long complaint": ("kind: *" + "a" * 5000, "undefined alias"),
    "size": ("#" * 1_000_001, "too long"),
}


@pytest.mark.parametrize("case", UNBOUNDED)
def test_a_config_that_would_cost_too_much_gets_a_short_sentence(cli, tmp_path, case):
    text, words = UNBOUNDED[case]
    (tmp_path / "c.yaml").write_text(text)
    ran = cli("ingest", "--config", tmp_path / "c.yaml")
    assert ran.refused("c.yaml", words), ran.err
    assert len(ran.err) < 700


def test_ordinary_anchors_work():
    values = read_yaml("where: &w {split: [test, val]}\ndev-where: *w", "c.yaml")
    assert values == {"where": {"split": ["test", "val"]}, "dev_where": {"split": ["test", "val"]}}


@pytest.mark.slow
def test_such_a_team_is_unranked_and_the_others_are_ranked(cli, tmp_path):
    command = ["evaluate", "--dataset", write_dataset(tmp_path / "d", grey_rows(8)), "--out", tmp_path / "store"]
    command += ["--model", python_model(tmp_path / "m"), "--bootstrap", 0, "--no-tracking", "--json"]
    for case in ("aliases", "nesting"):
        command += ["--submission", write_files(tmp_path / case, {"model.yaml": UNBOUNDED[case][0]})]
    ranks = {result["model"]: (result["rank"], bool(result["unranked"])) for result in cli(*command).json["results"]}
    assert ranks == {"m": (1, False), "aliases": (2, True), "nesting": (2, True)}
