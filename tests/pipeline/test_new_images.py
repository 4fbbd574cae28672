"""Gates tell new images from the pinned run's one by one, whatever has become of the shards."""

import shutil

import pytest

from raypad.rescore import RescoreConfig, rescore
from tests.support.data import grey, grey_rows, python_model, write_csv, write_dataset, write_shard

pytestmark = pytest.mark.usefixtures("scoring_here")

ROWS = grey_rows(60)
NEW_GATE = {"rate": "apcer", "at": "pinned_eer", "images": "new", "max": "90%"}
WORSE_GATE = {"rate": "bpcer", "at": "pinned_eer", "worse_by": "100%"}


@pytest.fixture
def tick(tmp_path):
    return pinned_ticks(tmp_path)


def pinned_ticks(tmp_path, rows=ROWS, **options):
    """Gives a tick's own gates by name, once a first run on the rows has been pinned."""
    write_dataset(tmp_path / "d", rows)
    options |= {"dataset": tmp_path / "d", "model": python_model(tmp_path / "m"), "out": tmp_path / "store"}
    options |= {"tracking": False, "bootstrap": 0}
    pinned = rescore(RescoreConfig(**options)).run

    def tick(*gates, **changed):
        run = rescore(RescoreConfig(**options | changed, pinned=pinned, gates=gates))
        return {gate.name: gate for gate in run.gates if gate.name != "max_failures"}

    return tick


def new_attacks(passing, caught):
    levels = [2] * passing + [250] * caught
    names = [f"new-{number}" for number in range(len(levels))]
    return [
        {"filename": name, "image": grey(level, name=name), "label": "print"}
        for name, level in zip(names, levels, strict=True)
    ]


def test_removing_rows_from_an_old_shard_makes_none_of_its_images_new(tick, tmp_path):
    write_shard(tmp_path / "d" / "new.parquet", new_attacks(passing=149, caught=1))
    write_shard(tmp_path / "d" / "part-0.parquet", ROWS[3:30])
    write_shard(tmp_path / "d" / "part-1.parquet", ROWS[31:])
    gates = tick(NEW_GATE, WORSE_GATE)
    on_new = gates["APCER at pinned_eer on the new images"]
    assert (on_new.value, on_new.passed) == (149 / 150, False)
    assert gates["BPCER at pinned_eer on the pinned run's images"].passed


def test_the_same_images_in_other_shards_are_nothing_new(tick, tmp_path):
    shutil.rmtree(tmp_path / "d")
    write_dataset(tmp_path / "d" / "repacked", ROWS[::-1], shards=5)
    assert tick(NEW_GATE | {"max": 0}) == {}


def test_a_gate_fails_if_none_of_the_pinned_runs_images_is_left(tick, tmp_path):
    write_dataset(tmp_path / "d", grey_rows(60, seed=1))
    gate = tick(WORSE_GATE)["BPCER at pinned_eer on the pinned run's images"]
    assert (gate.passed, "cannot be evaluated" in gate.message) == (False, True)


def test_a_gate_fails_if_the_store_has_lost_what_the_pinned_run_saw(tick, tmp_path):
    write_shard(tmp_path / "d" / "part-0.parquet", ROWS[3:30])
    shutil.rmtree(tmp_path / "store" / "images")
    (gate,) = tick(NEW_GATE).values()
    assert (gate.passed, "Pin a new run" in gate.message) == (False, True)


def test_a_misspelt_name_fails_where_one_with_nothing_new_does_not(tick, tmp_path):
    write_shard(tmp_path / "d" / "new.parquet", new_attacks(passing=0, caught=2))
    named = [{"species": "screen"}, {"species": "prnt"}, {"slice": "country=MEX"}, {"slice": "country=MXE"}]
    gates = tick(*(NEW_GATE | keys for keys in named), {"rate": "eer", "images": "new", "max": 1})
    assert {name: gate.passed for name, gate in gates.items()} == {
        "APCER of prnt at pinned_eer on the new images": False,
        "APCER at pinned_eer in country MXE on the new images": False,
        "EER on the new images": False,
    }


def test_old_images_do_not_pass_for_new_under_another_datasets_name(tick, tmp_path):
    write_shard(tmp_path / "d" / "new.parquet", new_attacks(passing=4, caught=0))
    (gate,) = tick(NEW_GATE | {"at": 100}, dataset=f"renamed={tmp_path}/d").values()
    assert (gate.value, gate.passed) == (1, False)


def test_new_attacks_that_all_failed_and_were_excluded_are_not_nothing_new(tmp_path):
    tick = pinned_ticks(tmp_path, on_failure="exclude")
    write_shard(tmp_path / "d" / "new.parquet", [{"filename": "new", "image": b"no picture", "label": "print"}])
    assert [gate.passed for gate in tick(NEW_GATE, NEW_GATE | {"species": "*"}).values()] == [False, False]


def test_new_images_whose_labels_have_not_come_fail_their_gate_and_stop_nothing(tmp_path):
    labels = write_csv(tmp_path / "labels.csv", [{"filename": row["filename"], "label": row["label"]} for row in ROWS])
    tick = pinned_ticks(tmp_path, [{"filename": row["filename"], "image": row["image"]} for row in ROWS], labels=labels)
    write_shard(tmp_path / "d" / "new.parquet", [{"filename": "new", "image": grey(1)}])
    (gate,) = tick(NEW_GATE).values()
    assert (gate.passed, "has a label" in gate.message) == (False, True)
