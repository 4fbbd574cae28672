"""`--fuse`, against the plain reduce of scores that are fused one image at a time."""

import math
import statistics

import numpy as np
import pyarrow as pa
import pytest

from raypad._datasets import tables
from raypad._datasets.packing import DIGEST
from raypad._datasets.tables.columns import as_text, hashes
from raypad._reduction.combining import Development, combine
from raypad._reduction.compare import reduce_models
from raypad._reduction.reduce import Extras
from raypad._reduction.request import request_from
from raypad._reduction.scores import Scores
from raypad._runtime.workers import InProcess
from raypad.metrics import MetricsConfig, metrics, rates
from tests.support.commands import rates_of
from tests.support.data import write_csv

RULES = {"mean": statistics.fmean, "max": max, "min": min}
QUICK = ("--bootstrap", 0, "--json")


def random_members(seed, *, in_order=True, prefix=""):
    """Three models' rows. Scores are in 64ths, so that sums are exact. Out of order, each also lacks some images."""
    random = np.random.default_rng(seed)
    members = {}
    for model, shift in (("a", 1), ("b", 2), ("c", 0.5)):
        rows = []
        for image in range(60):
            label = ["bona_fide", "print", "screen"][image % 3]
            score = round(64 * (random.normal() + shift * (label != "bona_fide"))) / 64
            described = {"label": label, "subject": image // 3, "country": "AB"[image // 30]}
            rows.append({"filename": f"{prefix}{image}.jpg", **described, "score": score})
        rows[random.integers(60)]["score"] = math.nan
        members[model] = rows if in_order else [rows[row] for row in random.permutation(60)[:57]]
    return members


def scores_by_image(members):
    """Each image's row, with a list of its scores."""
    images = {row["filename"]: row for rows in members.values() for row in rows}
    found = [{row["filename"]: row["score"] for row in rows} for rows in members.values()]
    return [(row, [scores.get(name, math.nan) for scores in found]) for name, row in images.items()]


def fused_by_hand(members, fuse):
    rows = [
        row | {"score": math.nan if any(map(math.isnan, scores)) else fuse(scores)}
        for row, scores in scores_by_image(members)
    ]
    return pa.Table.from_pylist(rows)


def files_of(members, folder, suffix=""):
    return [f"{model}={write_csv(folder / f'{model}{suffix}.csv', rows)}" for model, rows in members.items()]


def fused_result(**options):
    (result,) = (result for result in metrics(MetricsConfig(**options)).results if result.fusion)
    return result


def assert_same_rates(result, expected):
    assert rates_of(result) | {"images": None} == rates_of(expected) | {"images": None}
    assert (result.images.failed, result.images.fingerprint) == (expected.images.failed, expected.images.fingerprint)


@pytest.mark.parametrize(("seed", "rule"), list(enumerate(RULES)))
@pytest.mark.parametrize("in_order", [True, False])
@pytest.mark.parametrize(
    ("part_rows", "higher", "signs", "fused_higher"),
    [(1000, "bona_fide", [1, 1, 1], "bona_fide"), (50, "b=bona_fide", [1, -1, 1], "attack")],
)
def test_a_fixed_rule_gives_the_rates_of_scores_fused_by_hand(
    tmp_path, monkeypatch, seed, rule, in_order, part_rows, higher, signs, fused_higher
):
    members = random_members(seed, in_order=in_order)
    by_hand = fused_by_hand(members, lambda scores: RULES[rule](np.multiply(signs, scores)))
    expected = rates(by_hand, higher=fused_higher, bootstrap=0)
    monkeypatch.setattr(tables, "PART_ROWS", part_rows)
    result = fused_result(scores=files_of(members, tmp_path), fuse=f"f=a+b+c:{rule}", higher=higher, bootstrap=0)
    assert (result.higher, result.fusion.weights) == (fused_higher, signs)
    assert_same_rates(result, expected)


def weights_by_gradient_descent(members):
    """Of the penalised, class-balanced logistic loss on standardised scores: the offset, and each member's."""
    scored = [(row, scores) for row, scores in scores_by_image(members) if np.isfinite(scores).all()]
    scores = np.array([scores for _, scores in scored])
    is_attack = np.array([row["label"] != "bona_fide" for row, _ in scored])
    standardised = (scores - scores.mean(0)) / scores.std(0)
    importance = 0.5 / np.where(is_attack, is_attack.sum(), (~is_attack).sum())
    offset = 0
    weights = np.zeros(len(members))
    for _ in range(2000):
        errors = importance * (1 / (1 + np.exp(-offset - standardised @ weights)) - is_attack)
        offset -= errors.sum()
        weights -= errors @ standardised + weights / len(scores)
    weights /= scores.std(0)
    return [offset - weights @ scores.mean(0), *weights]


def check_fitted_fusion(folder, engine):
    development = random_members(1, in_order=False, prefix="dev")
    test = random_members(2)
    files = {"scores": files_of(test, folder), "dev": files_of(development, folder, "-dev")}
    result = fused_result(**files, fuse="f=a+b+c:fit", bootstrap=0, engine=engine)
    fusion = result.fusion
    assert [fusion.offset, *fusion.weights] == pytest.approx(weights_by_gradient_descent(development), rel=1e-5)

    def fuse(scores):
        return np.multiply(fusion.weights, scores).sum() + fusion.offset

    assert result.overall.pooled == rates(fused_by_hand(test, fuse), bootstrap=0).overall.pooled
    chosen = rates(fused_by_hand(development, fuse), bootstrap=0).thresholds["eer"].value
    assert result.thresholds["dev_eer"].value == chosen


@pytest.mark.parametrize("part_rows", [50, 1000])
def test_weights_and_thresholds_come_from_the_development_set_alone(tmp_path, monkeypatch, part_rows):
    monkeypatch.setattr(tables, "PART_ROWS", part_rows)
    check_fitted_fusion(tmp_path, "local")


def test_ray_fits_and_fuses_alike(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "PART_ROWS", 200)
    check_fitted_fusion(tmp_path, "ray")


def test_weights_are_never_fitted_on_the_test_set(cli, tmp_path):
    files = files_of(random_members(0), tmp_path)
    command = ("metrics", *files, "--fuse", "f=a+b:fit", *QUICK)
    assert cli(*command).refused("Give --dev for a, b")
    command += ("--dev", files[0], "--dev", files[1])
    assert cli(*command).refused("100%", "fitted on the test set")

    def warns(*flags):
        (fused,) = (result for result in cli(*command, *flags).json["results"] if result["fusion"])
        return "flatter" in " ".join(fused["notes"])

    assert not warns("--where", "country=A", "--dev-where", "country=B")
    assert warns("--dev-where", "subject=1", "--dev-where", "subject=2")


def test_a_fused_model_is_ranked_compared_and_named_like_any_other(cli, tmp_path):
    flags = ("--fuse", "f=a+b", "--fuse", "g=a+c:max", "--baseline", "g", "--threshold", "f=0.5", "--bootstrap", 10)
    run = cli("metrics", *files_of(random_members(0), tmp_path), *flags, "--json").json
    results = {result["model"]: result for result in run["results"]}
    assert {model for model, result in results.items() if result["rank"]} == {"a", "b", "c", "f"}
    assert [model for model, result in results.items() if "given" in result["thresholds"]] == ["f"]
    assert {"a", "f"} in [{gap["model"], gap["other"]} for gap in run["comparisons"]]
    assert "fuse:a+b:mean" in results["f"]["signature"]


@pytest.mark.parametrize(("rule", "words"), [("mean", "mostly follows b"), ("max", "nearly always the score of b")])
def test_unlike_scales_are_warned_of(tmp_path, rule, words):
    members = random_members(0)
    options = {"fuse": f"f=a+b:{rule}", "bootstrap": 0}
    assert ":fit" not in " ".join(fused_result(scores=files_of(members, tmp_path), **options).notes)
    members["b"] = [row | {"score": 50 + 10 * row["score"]} for row in members["b"]]
    assert words in fused_result(scores=files_of(members, tmp_path), **options).notes[1]


def test_columns_of_one_table_are_fused_by_clip(tmp_path):
    table = tmp_path / "s.csv"
    table.write_text("clip,label,a,b\nv,real,1,3\nv,real,3,1\nw,print,8,0\nw,print,0,6\n")
    options = {
        "scores": [f"a={table}", f"b={table}"],
        "column": ["score=a", "score=b"],
        "fuse": "f=a+b",
        "bootstrap": 0,
    }
    assert fused_result(**options).images.total == 4
    assert fused_result(**options, per="clip:max").thresholds["eer"].value == 7


@pytest.mark.parametrize(
    ("second", "fuse", "words"),
    [
        ("filename,label,score\nx,print,1\ny,print,2\n", "f=a+b", ["'x' is 'print' for b and 'real' for a"]),
        ("filename,label,score\nx,real,1\nx,real,2\n", "f=a+b", ["several for 'x'", "--per filename"]),
        ("label,score\nreal,1\nprint,2\n", "f=a+b", ["no column 'filename'"]),
        ("", "f=a+z", ["--fuse names 'z'"]),
        ("", "f=a+a", ["two or more models"]),
        ("", "a=a+b", ["a name of its own"]),
        ("", "f=a+b:vote", ["mean, max, min, fit"]),
    ],
)
def test_what_cannot_be_fused_is_refused(cli, tmp_path, second, fuse, words):
    (tmp_path / "a.csv").write_text("filename,label,score\nx,real,1\ny,print,2\n")
    (tmp_path / "b.csv").write_text(second)
    ran = cli("metrics", tmp_path / "a.csv", tmp_path / "b.csv", "--fuse", fuse)
    assert ran.refused(*words), ran


@pytest.mark.parametrize(("per", "expected"), [(None, 3), ("filename", 2)])
def test_a_fused_model_has_seen_what_its_members_were_trained_on(per, expected):
    names = as_text(pa.array(["w", "x", "y", "z"]))
    table = pa.table({"filename": names, "label": ["real", "print"] * 2, "score": [1.0, 2, 3, 4], DIGEST: names})
    members = []
    for model, seen in {"a": None, "b": hashes(names[:2]), "c": hashes(names[1:3])}.items():
        rows = table.drop_columns(DIGEST) if seen is None else table
        members.append(Scores(model, "d", "attack", [rows], rows.column_names, len(rows), seen=seen))
    request = request_from(MetricsConfig(scores="s.csv", fuse="f=a+b+c", per=per, bootstrap=0), ["a", "b", "c"])
    workers = InProcess()
    *_, fused = reduce_models(combine(members, request, Development(), workers), request, workers, Extras(), {})
    assert fused.result.images.seen_in_training == expected
    assert any("flatter" in note for note in fused.result.notes)
