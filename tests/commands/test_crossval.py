"""`raypad crossval` on the local executor. How folds are cut is in tests/crossval."""

import base64
import statistics
from pathlib import Path

import pytest

from raypad._datasets.packing import digest
from raypad._models.training_record import TrainingRecord, packed
from raypad._reporting.tracked_runs import tracked_runs
from raypad._store.runs import load_run
from tests.support.commands import rates_of
from tests.support.data import grey, write_dataset
from tests.training.scripted import SMALL, training_record

AWKWARD = "../<b>screen: 4k=*"
QUICK = ("--architecture", "test_resnet", *SMALL, "--epochs", 1, "--bootstrap", 0, "--no-tracking")


def cards(subjects, *, width, labels=("bona_fide", "print", "screen"), **columns):
    """Filenames count from 0, whoever the subjects are. A size of its own gives each image a digest of its own."""
    rows = []
    for subject in subjects:
        for label in labels:
            level = len(rows) + (0 if label == "bona_fide" else 150)
            image = grey(level, size=(width, 12 + len(rows)))
            rows.append({"filename": f"{len(rows)}.png", "image": image, "label": label, "subject": subject, **columns})
    return rows


@pytest.fixture
def crossval(cli, tmp_path):
    """Takes the rows of each dataset by its name, and gives a function that takes flags."""

    def on(**datasets):
        places = ["--out", tmp_path / "store"]
        for name, rows in datasets.items():
            places += ["--dataset", write_dataset(tmp_path / name, rows, shards=1)]
        return lambda *flags: cli("crossval", *places, *QUICK, *flags)

    return on


@pytest.mark.slow
def test_folds_leak_nothing_resume_and_are_summed_up(crossval, tmp_path, monkeypatch):
    from raypad._training.executors.local import LocalTraining  # It imports torch.

    # The datasets have the same filenames. They share the subjects f to h, and three files under other subjects' names.
    first = cards("abcdefgh", width=20)
    second = cards("FGHijklm", width=21)
    second += [row | {"filename": f"copy-{row['label']}.png", "subject": None} for row in first[:3]]
    for index, row in enumerate([*first, *second]):
        row["row"] = index
    rows = [*first, *second]
    run = crossval(first=first, second=second)
    takes = [flag for name in ("first", "second") for flag in ("--take", f"{name}=*", "--take", f"{name}=screen:2")]
    flags = ("--hold-out", "label", *takes, "--label-map", f"print={AWKWARD}", "--by", "row", "--json")
    monkeypatch.setattr("raypad._scoring.executors.sizing.room_for", lambda *_: 1)  # Each worker imports torch.

    trained_on = []
    crop = LocalTraining.crop

    def crop_once(self, selection, *arguments):
        if trained_on:
            raise KeyboardInterrupt
        trained_on.append(selection)
        return crop(self, selection, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(LocalTraining, "crop", crop_once)
        assert run(*flags).code == 1
    resumed = run(*flags)

    assert "1 trained before, 1 to train" in resumed.err
    assert resumed.err.count("Epoch 1") == 1
    results = resumed.json["results"]
    folds = resumed.json["crossval"]["folds"]
    assert [result["dataset"] for result in results] == [AWKWARD, "2"]
    for result, fold, label in zip(results, folds, ("print", "screen"), strict=True):
        record = training_record(fold["model"])
        seen = set(TrainingRecord.model_validate(record).seen_hashes().tolist())
        trained = [row for row in rows if hash_of(row) in seen]
        tested = [rows[int(number)] for number in result["by"]["row"]]
        assert len(seen) <= fold["training_images"] + fold["validation_images"] <= len(trained)
        assert len(tested) == fold["test_images"] == result["images"]["total"]
        assert {row["label"] for row in tested} == {"bona_fide", label}
        assert {row["label"] for row in trained} == {"bona_fide", "print", "screen"} - {label}
        assert not {row["image"] for row in trained} & {row["image"] for row in tested}
        assert not subjects_of(trained, but_for=first[:3]) & subjects_of(tested)
        assert set(result["overall"]["labels"]) == {"bona_fide", result["dataset"]}
        assert result["thresholds"]["dev_eer"]["value"] == record["best"]["thresholds"]["eer"]
        assert fold["rates"]["dev_eer/hter"] == result["overall"]["at"]["dev_eer"]["hter"]
        assert Path(fold["model"]).parent == tmp_path / "store" / "crossval"

    assert len(list((tmp_path / "store" / "crossval").iterdir())) == 2

    again = run(*flags)
    assert "Epoch" not in again.err
    assert [result["execution"]["scored"] for result in again.json["results"]] == [0, 0]
    assert list(map(rates_of, again.json["results"])) == list(map(rates_of, results))
    assert "held out in turn" in run(*flags[:-1]).out

    with monkeypatch.context() as patch:
        patch.setattr(LocalTraining, "crop", crop_once)
        assert "0 trained before" in run(*flags, "--weight-decay", 0).err
        changed = [row | {"image": grey(1, size=(30, 12 + index))} for index, row in enumerate(first)]
        crossval(first=changed)
        assert "0 trained before" in run(*flags).err

    stored = load_run(str(tmp_path / "store"))
    (parent,) = tracked_runs(stored.run, stored.details, {}, "crossval")
    mean_hter = statistics.fmean(fold["rates"]["dev_eer/hter"] for fold in folds)
    assert {metric.key: metric.value for metric in parent.metrics}["mean/dev_eer/hter"] == mean_hter
    assert len(parent.children) == 2
    page = Path(stored.folder, "report.html").read_text()
    assert "with each label held out in turn" in page
    assert "<b>screen" not in page


def subjects_of(rows, but_for=()):
    """A file that two subjects have does not tell which of them it came from."""
    left_out = {row["image"] for row in but_for}
    return {row["subject"].lower() for row in rows if row["subject"] and row["image"] not in left_out}


def hash_of(row):
    return int.from_bytes(base64.b64decode(packed([digest(row["image"])])), "little")


def test_a_fold_that_cannot_train_is_refused_before_any_is_trained(crossval, tmp_path):
    run = crossval(attacks=cards("ijk", width=21, labels=["print"]), own=cards("abcdefgh", width=20))
    assert run("--hold-out", "dataset").refused("With 'own' held out", "both bona fide and attacks", "--fold")
    assert not (tmp_path / "store" / "crossval").exists()


def test_a_dataset_and_its_copy_leave_nothing_to_train_on_whatever_digests_they_claim(crossval):
    one, other = (cards([None] * 6, width=20) for _ in range(2))
    for number, row in enumerate([*one, *other]):
        row["image_sha256"] = f"{number:064}"
    assert crossval(one=one, other=other)("--hold-out", "dataset").refused("left out 18 files")


def test_spellings_of_a_value_are_one_value(crossval):
    rows = cards("abcd", width=20, country="CHL")
    rows[0]["country"] = " chl"
    assert crossval(d=rows)("--hold-out", "Country").refused("only 'CHL'")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--hold-out", "camera"), ("--hold-out cannot be 'camera'", "'subject'")),
        (("--hold-out", "tags"), ("holds lists",)),
        (("--hold-out", "dataset"), ("only 'd'",)),
        (("--hold-out", "label", "--by", "camera"), ("--by names the column 'camera'",)),
        (("--hold-out", "label", "--threshold", "high"), ("--threshold cannot be 'high'",)),
        (("--hold-out", "label", "--finder", "learn", "--align"), ("quad column",)),
    ],
)
def test_bad_options_are_refused_before_training(crossval, flags, words):
    ran = crossval(d=cards("abcdefgh", width=20, tags=["x"]))(*flags)
    assert ran.refused(*words), ran.err
    assert "to train\n" not in ran.err
