"""Every kind of rate against plain loops over the rows, on tables that are split into several parts."""

import math
from collections import defaultdict
from fractions import Fraction
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raypad._datasets import tables
from raypad.matching import MatchingConfig, matching
from tests.matching.comparisons import is_genuine, random_comparisons
from tests.support import oracle

THRESHOLD = 1
RANKS = (1, 3)
GALLERY_SIZE = 10
ROWS_PER_FILE = 120

# Steps per unit of score, the share of comparisons that fail, and the policy.
CASES = list(product((1, 4, 1e9), (0, 0.15), ("any", "mean")))


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "PART_ROWS", 150)

    def run(rows, policy, engine):
        for number, start in enumerate(range(0, len(rows), ROWS_PER_FILE)):
            pq.write_table(pa.Table.from_pylist(rows[start : start + ROWS_PER_FILE]), tmp_path / f"{number}.parquet")
        config = MatchingConfig(
            scores=tmp_path, threshold=THRESHOLD, fmr=[0.3], rank=RANKS, bootstrap=8, engine=engine, policy=policy
        )
        (result,) = matching(config).results
        return result

    return run


@pytest.mark.parametrize("seed", range(len(CASES)))
def test_brute_force_agrees(seed, evaluate):
    steps_per_unit, failure_rate, policy = CASES[seed]
    rows = random_comparisons(seed, steps_per_unit=steps_per_unit, failure_rate=failure_rate)
    check_result(evaluate(rows, policy, engine="local"), rows, policy)


def test_brute_force_agrees_through_ray(cluster, evaluate):
    rows = random_comparisons(seed=1, steps_per_unit=4, failure_rate=0.15)
    check_result(evaluate(rows, "any", engine="ray"), rows, "any")


def check_result(result, rows, policy):
    rows_of_a = [row for row in rows if row["country"] == "A"]
    for rates, slice_rows in ((result.overall, rows), (result.by["country"]["A"], rows_of_a)):
        check_comparisons(rates, slice_rows)
        check_transactions(rates, slice_rows, policy)
    check_identification(result.identification, rows)
    check_user(result.zoo.worst[0], rows)


def curve_of(genuine_scores, impostor_scores):
    """The oracle takes a higher score for an attack, and so for an impostor."""

    def negated(scores):
        return [oracle.FAILED if score is None else -score for score in scores]

    return oracle.curve(negated(genuine_scores), negated(impostor_scores))


def check_comparisons(rates, rows):
    scored_rows = [row for row in rows if row["score"] is not None]
    genuine_scores = [row["score"] for row in scored_rows if is_genuine(row)]
    impostor_scores = [row["score"] for row in scored_rows if not is_genuine(row)]
    curve = curve_of(genuine_scores, impostor_scores)
    assert rates.eer == float(oracle.eer(curve))
    assert rates.fnmr_at_fmr["0.3"] == float(oracle.bpcer_at(curve, Fraction(10, 3)))


def check_transactions(rates, rows, policy):
    attempts = defaultdict(list)
    for row in rows:
        attempts[row["probe_subject"], row["reference_subject"], row["transaction"]].append(row)

    combine = max if policy == "any" else np.mean
    genuine_scores = []
    impostor_scores = []
    for transaction in attempts.values():
        scores = [row["score"] for row in transaction if row["score"] is not None]
        deciding_score = combine(scores) if scores else None
        if is_genuine(transaction[0]):
            genuine_scores.append(deciding_score)
        else:
            impostor_scores.append(deciding_score)

    assert rates.transaction_eer == float(oracle.eer(curve_of(genuine_scores, impostor_scores)))
    assert rates.at["given"].far == np.mean([score is not None and score >= THRESHOLD for score in impostor_scores])


def best_scores_by_search(rows):
    """For each subject and probe, each candidate's best score. It is -inf for one who has none."""
    searches = defaultdict(dict)
    for row in rows:
        candidates = searches[row["probe_subject"], row["probe"]]
        person = row["reference_subject"]
        score = -math.inf if row["score"] is None else row["score"]
        candidates[person] = max(candidates.get(person, -math.inf), score)
    return searches


def check_identification(identification, rows):
    mate_ranks = []
    mate_scores = []
    false_alarms = []
    for (subject, _), candidates in best_scores_by_search(rows).items():
        if subject in candidates:
            mate_score = candidates[subject]
            rank = sum(score >= mate_score for score in candidates.values())
            mate_ranks.append(rank if mate_score > -math.inf else math.inf)
            mate_scores.append(mate_score)
        else:
            false_alarms.append(max(candidates.values()) >= THRESHOLD)
    mate_ranks = np.array(mate_ranks)
    mate_scores = np.array(mate_scores)

    assert identification.cmc == [np.mean(mate_ranks <= rank) for rank in range(1, GALLERY_SIZE + 1)]
    errors = identification.at["given"]
    assert errors.fnir == {rank: np.mean((mate_ranks > rank) | (mate_scores < THRESHOLD)) for rank in RANKS}
    assert errors.fpir == np.mean(false_alarms)


def check_user(user, rows):
    impostor_scores = []
    for row in rows:
        takes_part = user.subject in (row["probe_subject"], row["reference_subject"])
        if takes_part and not is_genuine(row) and row["score"] is not None:
            impostor_scores.append(row["score"])
    assert user.impostor_mean == pytest.approx(np.mean(impostor_scores))
    assert user.false_matches == sum(score >= THRESHOLD for score in impostor_scores)
