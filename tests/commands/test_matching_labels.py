"""How `raypad matching` tells genuine comparisons, impostors and attacks apart, and what it says of that."""

import pytest

from raypad._datasets import tables
from tests.matching.comparisons import PLAIN_HEADER, random_comparisons, write_lines
from tests.support.data import write_csv


@pytest.fixture
def run(cli, tmp_path):
    def on_lines(lines, *flags):
        return cli("matching", write_lines(tmp_path / "m.csv", *lines), "--bootstrap", 0, "--json", *flags)

    return on_lines


def notes_of(finished):
    return " ".join(finished.result["overall"]["notes"])


def counts_of(finished):
    overall = finished.result["overall"]
    return overall["genuine"], overall["impostor"], overall["eer"]


@pytest.mark.parametrize(("same", "different"), [("Same", "different"), ("1", "-1"), ("TRUE", "non-match")])
def test_labels_stand_in_for_subjects(run, same, different):
    finished = run(["label,score", f"{same},0.9", f"{different},0.2", f"{different},0.3"])
    assert counts_of(finished) == (1, 2, 0)
    assert finished.result["labels"] == [
        {"written": same, "label": "genuine", "count": 1},
        {"written": different, "label": "impostor", "count": 2},
    ]
    assert ("bare numbers" in notes_of(finished)) == (same == "1")


@pytest.mark.parametrize(("label", "words"), [("maybe", "'maybe=genuine'"), ("", "an empty label")])
def test_a_label_that_says_neither_is_refused(run, label, words):
    assert run(["label,score", "same,0.9", f"{label},0.2"]).refused(words)


def test_a_label_map_turns_numbers_round_and_an_idle_entry_is_named(run):
    maps = ("--label-map", "0=genuine", "--label-map", "1=impostor", "--label-map", "2=impostor")
    finished = run(["label,score", "0.0,0.9", "1.0,0.2", "1.0,0.3"], *maps)
    assert counts_of(finished) == (1, 2, 0)
    assert notes_of(finished).count("no effect") == 1
    assert "'2=impostor'" in notes_of(finished)


def test_a_column_mapping_without_effect_is_named(run):
    assert "--column quality=sharpness" in run([PLAIN_HEADER, "a,a,1", "a,b,0"], "--column", "quality=sharpness").err


def test_beside_subjects_labels_decide_only_when_asked_and_disagreement_is_counted(run):
    lines = ["probe_subject,reference_subject,label,score", "a,a,yes,0.9", "a,b,yes,0.8", "b,a,no,0.1"]
    by_subjects = run(lines)
    by_labels = run(lines, "--column", "label=label")
    assert counts_of(by_subjects) == (1, 2, 0)
    assert counts_of(by_labels) == (2, 1, 0)
    assert "1 labelled genuine with two different subjects. The subjects were followed" in notes_of(by_subjects)
    assert "1 labelled genuine with two different subjects. The labels were followed" in notes_of(by_labels)


def test_transactions_need_no_subjects(run):
    finished = run(["transaction,label,score", "t,same,0.1", "t,same,0.9", "t,different,0.2"], "--threshold", 0.5)
    errors = finished.result["overall"]["at"]["given"]
    assert (errors["fnmr"], errors["frr"], errors["far"]) == (0.5, 0, 0)


@pytest.mark.parametrize("other", ["08", "8.0"])
def test_a_number_written_in_two_ways_is_noted(run, other):
    notes = notes_of(run([PLAIN_HEADER, f"{other},8,0.9", "80,8,0.2", "0.8,8,0.2"]))
    assert "counted as two: {!r} and {!r}. ".format(*sorted([other, "8"])) in notes


def test_names_that_differ_in_case_are_noted(run):
    assert "'Ana' and 'ana'" in notes_of(run([PLAIN_HEADER, "Ana,ana,0.9", "bo,bo,0.9"]))


@pytest.mark.parametrize(("highest", "is_noted"), [(1, True), (50, False)])
def test_ties_at_one_are_noted_where_the_scale_ends_there(run, highest, is_noted):
    notes = notes_of(run([PLAIN_HEADER, "a,a,1", "a,b,1", "b,a,0", f"b,b,{highest}"]))
    assert ("tie at the score 1" in notes) == is_noted
    assert "score 0" not in notes


@pytest.mark.parametrize("part_rows", [100_000, 200], ids=["held", "in several parts"])
def test_attacks_get_an_iapmr_and_change_no_other_rate(cli, tmp_path, monkeypatch, part_rows):
    monkeypatch.setattr(tables, "PART_ROWS", part_rows)
    rows = [row | {"attack_type": ""} for row in random_comparisons(seed=0)]
    kinds_and_scores = [("Print", 1e3), ("print", -1e3), ("print", ""), ("1", 1e3)]
    attacks = [rows[0] | {"attack_type": kind, "score": score} for kind, score in kinds_and_scores]
    without, with_attacks = (
        cli("matching", write_csv(tmp_path / "m.csv", table), "--bootstrap", 0, "--json").result
        for table in (rows, attacks + rows)
    )
    for part in ("thresholds", "identification", "zoo", "quality"):
        assert with_attacks[part] == without[part]
    for rate in ("genuine", "impostor", "fta", "eer", "transaction_eer"):
        assert with_attacks["overall"][rate] == without["overall"][rate]

    errors = with_attacks["overall"]["at"]["eer"]
    matches = {name: (counts["errors"], counts["total"]) for name, counts in errors["species_matches"].items()}
    assert matches == {"1": (1, 1), "print": (1, 2)}
    assert errors["iapmr"] == with_attacks["by"]["country"][rows[0]["country"]]["at"]["eer"]["iapmr"] == 2 / 3
    assert "The IAPMR leaves out 1 attack with no score." in with_attacks["overall"]["notes"]


def test_the_terminal_and_the_report_show_labels_and_attacks(cli, tmp_path):
    lines = ("label,probe_attack_type,score", "same,,0.9", "different,,0.2", ",<b>mask,0.95", ",<b>mask,0.1")
    store = tmp_path / "store"
    out = cli("matching", write_lines(tmp_path / "m.csv", *lines), "--out", store, "--no-tracking").out
    (report,) = store.glob("runs/*/report.html")
    for text, species in ((out, "<b>mask"), (report.read_text(), "&lt;b&gt;mask")):
        assert "same read as genuine (1 row)" in text
        assert "Attacks that match (IAPMR" in text
        assert species in text
        assert "50.00" in text


def test_a_table_of_only_attacks_is_refused(run):
    assert run([f"{PLAIN_HEADER},Attack Type", "a,a,1,print"]).refused("only attacks")


def test_the_whole_system_meets_attack_rows_and_counts_every_pad_row(run, tmp_path):
    cards = ("transaction,label,score", "1,real,0", "2,real,", "3,print,0", "4,print,1")
    pad = ("--pad", write_lines(tmp_path / "pad.csv", *cards), "--pad-threshold", 0.5)
    lines = [f"{PLAIN_HEADER},transaction,attack_type", "a,a,0.9,1,", "a,b,0.1,2,", "a,a,0.9,3,print"]
    system = run(lines, *pad).result["whole_system"]
    assert (system["attacks_through"]["errors"], system["attacks_through"]["total"]) == (1, 1)
    assert (system["unmatched"], system["unmatched_cards"], system["unscored_cards"]) == (0, 1, 1)


def test_a_label_map_that_would_apply_to_the_cards_too_is_refused(run, tmp_path):
    pad = write_lines(tmp_path / "pad.csv", "transaction,label,score", "1,0,0", "2,1,1")
    lines = ["transaction,label,score", "1,1,0.9", "2,0,0.1"]
    assert run(lines, "--pad", pad, "--label-map", "1=genuine", "--label-map", "0=impostor").refused("--pad")


def test_bobs_four_columns(cli, tmp_path):
    scores = write_lines(tmp_path / "scores-dev", "a a a/1 0.9", "a b b/1 0.2", "b b b/1 0.8", "b a a/1 0.3")
    finished = cli("matching", scores, "--header", "reference_subject,probe_subject,probe,score", "--json")
    assert counts_of(finished) == (2, 2, 0)
    assert finished.result["identification"]["cmc"] == [1, 1]


def test_an_infinite_threshold_is_printed_as_one(cli, tmp_path):
    out = cli("matching", write_lines(tmp_path / "m.csv", PLAIN_HEADER, "a,a,0.2", "a,b,0.9")).out
    assert "score >= +inf" in out
