from raypad.matching import MatchingConfig, matching
from tests.matching.comparisons import is_genuine, random_comparisons
from tests.support.data import write_csv

# What is added to a user's scores against themselves, and against anyone else.
GENUINE_SHIFTS = {"u1": 9, "u2": 9, "u3": -7, "u4": -8}
IMPOSTOR_SHIFTS = {"u1": -2, "u2": 2, "u3": -2, "u4": 2}
WOLF = "u5"
LAMB = "u6"


def planted_shift(row):
    probe = row["probe_subject"]
    reference = row["reference_subject"]
    if is_genuine(row):
        return GENUINE_SHIFTS.get(probe, 0)
    shift = IMPOSTOR_SHIFTS.get(probe, 0) + IMPOSTOR_SHIFTS.get(reference, 0)
    if probe == WOLF:
        shift += 5
    if reference == LAMB:
        shift += 5
    return shift


def test_planted_animals_are_found(tmp_path):
    rows = random_comparisons(seed=0, users=60)
    for row in rows:
        row["score"] += planted_shift(row)
    (result,) = matching(MatchingConfig(scores=write_csv(tmp_path / "matcher.csv", rows), bootstrap=0)).results

    zoo = result.zoo
    assert "u1" in zoo.members["doves"]
    assert "u2" in zoo.members["chameleons"]
    assert "u3" in zoo.members["phantoms"]
    assert "u4" in zoo.members["worms"]
    assert "u4" in zoo.members["goats"]
    assert WOLF in zoo.members["wolves"]
    assert LAMB in zoo.members["lambs"]
    assert zoo.users == 60
    assert zoo.counts["goats"] == 2
    assert zoo.counts["wolves"] == 2
    assert {user.subject for user in zoo.worst[:4]} == {"u2", "u4", WOLF, LAMB}
