import os
from collections import defaultdict
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raypad._datasets import tables
from raypad.matching import MatchingConfig, matching
from tests.support.commands import run_apart
from tests.support.data import write_csv


def table(folder, header, *lines, name="m.csv"):
    (folder / name).write_text("\n".join([header, *lines]))
    return folder / name


ATTEMPTS = (
    "transaction,probe_subject,reference_subject,score",
    *("t1,a,a,0.1", "t1,a,a,0.2", "t1,a,a,0.3"),
    *("t2,b,b,", "t2,b,b,0.1", "t2,b,b,0.8"),
    "t3,c,c,0.5",
    "t4,c,c,",
    *("t5,a,b,0.2", "t5,a,b,0.6"),
    "t6,b,a,0.1",
)


def counted(at, name):
    return at[name]["errors"], at[name]["total"]


@pytest.mark.parametrize(
    ("flags", "rejects", "accepts"),
    [([], 2, 1), (["--attempts", 2], 3, 1), (["--attempts", 1], 3, 0), (["--policy", "mean"], 3, 0)],
)
def test_three_failed_attempts_are_three_false_non_matches_and_one_false_reject(cli, tmp_path, flags, rejects, accepts):
    enrolment = table(tmp_path, "subject,enrolled", "a,yes", "b,no", "b,1", "c,TRUE", "d,0", name="e.csv")
    ran = cli("matching", table(tmp_path, *ATTEMPTS), "--threshold", 0.5, "--enrolment", enrolment, *flags, "--json")
    at = ran.result["overall"]["at"]["given"]
    assert (ran.json["kind"], ran.result["overall"]["fta"], ran.result["fte"]) == ("matching", 2 / 11, 0.25)
    assert [counted(at, name) for name in ("false_non_matches", "false_matches")] == [(4, 6), (1, 3)]
    assert [counted(at, name) for name in ("false_rejects", "false_accepts")] == [(rejects, 4), (accepts, 2)]
    assert (at["gfrr"], at["gfar"]) == (0.25 + 0.75 * rejects / 4, accepts / 2 * 0.75**2)


def test_the_whole_system(cli, tmp_path):
    cards = ("t1,real,0", "t2,real,0", "t3,real,0.9", "t5,print,0.1", "t6,screen,0.1", "t9,print,1")
    pad = table(tmp_path, "transaction,label,score", *cards, name="pad.csv")
    flags = ("--threshold", 0.5, "--pad", pad, "--pad-threshold", 0.5, "--json")
    both = cli("matching", table(tmp_path, *ATTEMPTS), *flags).result["whole_system"]
    assert (counted(both, "turned_away"), counted(both, "attacks_through"), both["unmatched"]) == ((2, 3), (1, 2), 1)
    assert counted(both["species_through"], "print") == (1, 1)


def test_two_plain_lists_and_distances(cli, tmp_path):
    genuine, impostor = (
        table(tmp_path, "0,1", "0,2", "0,3", "0,6", name="g.txt"),
        table(tmp_path, "score", "0.4", "0.7", "0.8", "0.9", name="i.csv"),
    )
    overall = cli("matching", "--genuine", genuine, "--impostor", impostor, "--higher", "impostor", "--json").result[
        "overall"
    ]
    assert (overall["genuine"], overall["impostor"], overall["eer"], overall["fnmr_at_fmr"]["0.01"]) == (
        4,
        4,
        0.25,
        0.25,
    )


def test_quality_trades_acquisition_for_false_non_matches(cli, tmp_path):
    rows = ("a,a,0.1,0", "a,a,0.9,5", "b,b,0.9,10", "b,b,,10", "a,b,0.2,-50")
    steps = cli(
        "matching",
        table(tmp_path, "probe_subject,reference_subject,score,quality", *rows),
        "--threshold",
        0.5,
        "--json",
    ).result["quality"]
    assert [tuple(steps[at].values()) for at in (0, 1, 5, 6)] == [
        (0, 0.25, 1 / 3),
        (1, 0.5, 0),
        (5, 0.5, 0),
        (6, 0.75, 0),
    ]


def crowd(seed, users=12, steps=1e9, failures=0.0):
    """Each of two probes of a user meets the gallery twice. The last two users are not in it."""
    random = np.random.default_rng(seed)
    return [
        {
            "probe_subject": f"u{a}",
            "reference_subject": f"u{b}",
            "probe": f"p{probe}",
            "transaction": f"{a}-{probe}",
            "country": "AB"[a % 2],
            "score": None if random.random() < failures else round(random.normal(2.0 * (a == b)) * steps) / steps,
        }
        for _ in range(2)
        for a in range(users)
        for probe in range(2)
        for b in range(users - 2)
    ]


def test_planted_animals_are_found(tmp_path):
    rows = crowd(0, users=60)
    shifts = {"u1": (9, -2), "u2": (9, 2), "u3": (-7, -2), "u4": (-8, 2)}  # to themselves, to others
    for row in rows:
        a, b = row["probe_subject"], row["reference_subject"]
        row["score"] += shifts.get(a, (0, 0))[0] if a == b else sum(shifts.get(each, (0, 0))[1] for each in (a, b))
        row["score"] += (a != b) * (5 * (a == "u5") + 5 * (b == "u6"))
    zoo = matching(MatchingConfig(scores=write_csv(tmp_path / "m.csv", rows), bootstrap=0)).results[0].zoo
    planted = {
        "doves": "u1",
        "chameleons": "u2",
        "phantoms": "u3",
        "worms": "u4",
        "goats": "u4",
        "wolves": "u5",
        "lambs": "u6",
    }
    assert all(user in zoo.members[name] for name, user in planted.items()), zoo.members
    assert (zoo.users, zoo.counts["goats"], zoo.counts["wolves"]) == (60, 2, 2)
    assert {each.subject for each in zoo.worst[:4]} == {"u2", "u4", "u5", "u6"}


def check_against_brute_force(seed, oracle, folder, monkeypatch, engine):
    rows = crowd(seed, steps=(1, 4, 1e9)[seed % 3], failures=0.15 * (seed % 2))
    for at in range(4):
        pq.write_table(pa.Table.from_pylist(rows[120 * at : 120 * at + 120]), folder / f"{at}.parquet")
    monkeypatch.setattr(tables, "PART_ROWS", 150)
    config = MatchingConfig(
        scores=folder,
        threshold=1,
        fmr=[0.3],
        rank=[1, 3],
        bootstrap=8,
        engine=engine,
        policy=("any", "mean")[seed // 3 % 2],
    )
    (result,) = matching(config).results

    def curve(scored):
        return oracle.curve(
            *([oracle.FAILED if s is None else -s for own, s in scored if own == side] for side in (True, False))
        )

    for found, countries in ((result.overall, "AB"), (result.by["country"]["A"], "A")):
        chosen, attempts = [row for row in rows if row["country"] in countries], defaultdict(list)
        points = curve(
            [(r["probe_subject"] == r["reference_subject"], r["score"]) for r in chosen if r["score"] is not None]
        )
        assert (found.eer, found.fnmr_at_fmr["0.3"]) == (
            float(oracle.eer(points)),
            float(oracle.bpcer_at(points, Fraction(10, 3))),
        )
        for row in chosen:
            attempts[row["probe_subject"], row["reference_subject"], row["transaction"]] += [row["score"]] * (
                row["score"] is not None
            )
        combine = max if config.policy == "any" else np.mean
        decided = [(a == b, combine(scores) if scores else None) for (a, b, _), scores in attempts.items()]
        assert found.transaction_eer == float(oracle.eer(curve(decided)))
        assert found.at["given"].far == np.mean([s is not None and s >= 1 for own, s in decided if not own])

    searches = defaultdict(lambda: defaultdict(lambda: -np.inf))
    for row in rows:
        candidates, person = searches[row["probe_subject"], row["probe"]], row["reference_subject"]
        candidates[person] = max(candidates[person], -np.inf if row["score"] is None else row["score"])
    mates = [
        (sum(s >= of[who] for s in of.values()) if of[who] > -np.inf else np.inf, of[who])
        for (who, _), of in searches.items()
        if who in of
    ]
    assert result.identification.cmc == [np.mean([rank <= r for rank, _ in mates]) for r in range(1, 11)]
    at = result.identification.at["given"]
    assert at.fnir == {r: np.mean([rank > r or score < 1 for rank, score in mates]) for r in (1, 3)}
    assert at.fpir == np.mean([max(of.values()) >= 1 for (who, _), of in searches.items() if who not in of])
    user = result.zoo.worst[0]
    own = [
        r["score"]
        for r in rows
        if r["score"] is not None and [r["probe_subject"], r["reference_subject"]].count(user.subject) == 1
    ]
    assert (user.impostor_mean, user.false_matches) == (pytest.approx(np.mean(own)), sum(s >= 1 for s in own))


@pytest.mark.parametrize("seed", range(12))
def test_brute_force_agrees(seed, oracle, tmp_path, monkeypatch):
    check_against_brute_force(seed, oracle, tmp_path, monkeypatch, "local")


def test_brute_force_agrees_through_ray(cluster, oracle, tmp_path, monkeypatch):
    check_against_brute_force(1, oracle, tmp_path, monkeypatch, "ray")


def test_two_systems_in_the_report_and_in_mlflow(cli, browser, mlflow_server, tmp_path):
    from mlflow import MlflowClient

    files = [write_csv(tmp_path / f"{name}.csv", crowd(seed, users=30)) for seed, name in enumerate(("<b>", "other"))]
    ran = cli(
        "matching",
        *files,
        "--out",
        tmp_path / "store",
        "--tracking-uri",
        mlflow_server,
        "--experiment",
        "faces",
        "--json",
    )
    page = browser.new_page(viewport={"width": 380, "height": 800})
    page.goto((tmp_path / "store" / "runs" / ran.json["run"] / "report.html").as_uri())
    assert page.locator("figcaption").all_inner_texts() == ["DET", "CMC", "Scores", "Zoo", "Scores", "Zoo"]
    assert page.locator("h3").first.inner_text() == "<b>"
    assert page.locator("dt:text('Crew size') + dd").inner_text() == "30 subjects"
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    client = MlflowClient(mlflow_server)
    runs = client.search_runs([client.get_experiment_by_name("faces").experiment_id])
    assert {run.data.metrics["by/country/A/eer"] for run in runs} == {
        each["by"]["country"]["A"]["eer"] for each in ran.json["results"]
    }
    assert cli("report", tmp_path / "store", "--out", tmp_path / "r").refused("matching run")


def test_bad_input_is_refused(cli, tmp_path):
    plain = table(tmp_path, "probe_subject,reference_subject,score", "a,a,1", "a,b,0")
    assert cli("matching").refused("--genuine")
    assert cli("matching", plain, "--attempts", 2).refused("'transaction'")
    assert cli("matching", plain, "--fmr", 0).refused("--fmr")
    assert cli("matching", plain, "--enrolment", table(tmp_path, "subject,enrolled", "a,maybe", name="e.csv")).refused(
        "'maybe'"
    )
    assert cli("matching", table(tmp_path, "probe_subject,reference_subject,score", "a,,1")).refused(
        "no reference_subject"
    )
    assert cli("matching", table(tmp_path, "probe,score", "a,1")).refused("no column 'probe_subject'")


def test_headers_in_words_and_accents_under_an_ascii_locale(tmp_path):
    file = table(tmp_path, "Probe Subject,Reference Subject,Country,Score", "a,a,Perú,0.9", "a,b,Perú,0.1")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert run_apart("matching", file, "--json", env=ascii_only).result["by"]["country"]["Perú"]["eer"] == 0


@pytest.mark.parametrize(
    ("higher", "fmr", "false_matches", "false_non_matches"),
    [pytest.param("genuine", 0.01, 0, 1, id="matches nothing"), pytest.param("impostor", 1, 1, 0, id="matches all")],
)
def test_an_infinite_threshold_keeps_its_sign(cli, tmp_path, higher, fmr, false_matches, false_non_matches):
    genuine_score = {"genuine": 0, "impostor": 2}[higher]
    scores = table(tmp_path, "probe_subject,reference_subject,score", f"a,a,{genuine_score}", "a,b,1")
    result = cli("matching", scores, "--higher", higher, "--fmr", fmr, "--json").result
    name = f"fmr{float(fmr)}"
    assert result["thresholds"][name] == {"value": None, "infinity": "+inf", "source": "these comparisons"}
    errors = result["overall"]["at"][name]
    assert counted(errors, "false_matches") == (false_matches, 1)
    assert counted(errors, "false_non_matches") == (false_non_matches, 1)


def test_an_infinite_pad_threshold_keeps_its_sign(cli, tmp_path):
    cards = ("t1,real,1", "t2,real,", "t3,real,", "t5,print,2", "t6,print,")
    pad = table(tmp_path, "transaction,label,score", *cards, name="pad.csv")
    both = cli("matching", table(tmp_path, *ATTEMPTS), "--threshold", 0.5, "--pad", pad, "--json").result[
        "whole_system"
    ]
    assert both["pad_threshold"] is None
    assert both["pad_threshold_infinity"] == "+inf"
    assert counted(both, "attacks_through") == (1, 2)
