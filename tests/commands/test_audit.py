import io
import json

import numpy as np
import pytest
from PIL import Image, ImageFilter

from raypad._images.measures import Measures, measure
from raypad._images.measuring_process import MeasuringProcess
from raypad._store import image_index
from raypad.audit import AuditConfig, audit
from tests.support.data import python_model, write_csv, write_dataset, write_shard
from tests.support.pictures import exif_with, saved


def picture(seed, size=(96, 64)):
    coarse = np.random.default_rng(seed).integers(256, size=(6, 8, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def sound_rows(count=24, first=0, labels=("bona_fide", "print")):
    return [
        {
            "filename": f"{number}.jpg",
            "image": saved(picture(number), quality=90),
            "label": labels[number % len(labels)],
            "subject": f"card {number // len(labels)}",
        }
        for number in range(first, first + count)
    ]


def with_wide_attacks(rows):
    for number, row in enumerate(rows):
        if row["label"] != "bona_fide":
            row["image"] = saved(picture(number, size=(128, 64)), quality=90)
    return rows


def smaller(data):
    return saved(Image.open(io.BytesIO(data)).resize((72, 48)), quality=85)


def findings(ran, check):
    return [finding for finding in ran.json["findings"] if finding["check"] == check]


@pytest.fixture
def no_child(monkeypatch):
    """Spares a test the start of a process."""
    monkeypatch.setattr(MeasuringProcess, "measure", lambda _, data: measure(bytes(data)))


@pytest.fixture
def units_read(monkeypatch):
    """The names of the shards whose images have been read in this process."""
    names = []
    read_images = image_index.read_images

    def counting(shard, *arguments, **options):
        names.append(shard.name)
        return read_images(shard, *arguments, **options)

    monkeypatch.setattr(image_index, "read_images", counting)
    return names


def test_a_sound_set_passes_and_nothing_is_written(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_dataset(tmp_path / "d", sound_rows())
    before = set(tmp_path.rglob("*"))
    ran = cli("audit", "--dataset", "d", "--json")
    assert (ran.code, ran.json["kind"]) == (0, "audit")
    assert [finding["message"] for finding in ran.json["findings"]] == [
        "d has only 12 print attacks, too few to measure an APCER of 1%."
    ]
    assert set(tmp_path.rglob("*")) == before


def test_a_shortcut_is_an_error_and_blur_is_not(cli, tmp_path, no_child):
    wide = write_dataset(tmp_path / "wide", with_wide_attacks(sound_rows()))
    blurred = sound_rows(first=100)
    for number, row in enumerate(blurred):
        noise = Image.fromarray(np.random.default_rng(number).integers(256, size=(64, 96, 3), dtype=np.uint8))
        row["image"] = saved(noise.filter(ImageFilter.GaussianBlur(row["label"] == "print")), "BMP")
    ran = cli("audit", "--dataset", wide, "--dataset", write_dataset(tmp_path / "blurred", blurred), "--json")
    (finding,) = findings(ran, "shortcut")
    assert (ran.code, finding["severity"], finding["datasets"], finding["auc"]) == (3, "error", ["wide"], 1)
    assert "the dimensions (AUC 1.00)" in finding["message"]
    assert "--reencode square=1024,jpeg=95" in finding["message"]
    cues = {cue["name"]: cue for cue in ran.json["datasets"][1]["cues"]}
    assert (cues["sharpness"]["auc"], cues["sharpness"]["may_be_evidence"], cues["bytes"]["auc"]) == (1, True, 0.5)


def test_a_shortcut_to_one_species_is_an_error_though_it_is_a_warning_for_all(cli, tmp_path, no_child):
    rows = sound_rows(60, labels=("bona_fide", "print", "screen"))
    for number, row in enumerate(rows):
        if row["label"] == "screen":
            row["image"] = saved(picture(number), quality=90, exif=exif_with(1))
    ran = cli("audit", "--dataset", write_dataset(tmp_path / "d", rows), "--json")
    error, warning = findings(ran, "shortcut")
    assert (error["severity"], error["kind"], warning["severity"]) == ("error", "exif", "warning")
    assert "screen attacks can be told" in error["message"]


def test_few_subjects_are_said_to_be_too_few(cli, tmp_path, no_child):
    ran = cli("audit", "--dataset", write_dataset(tmp_path / "d", with_wide_attacks(sound_rows(10))), "--json")
    (finding,) = findings(ran, "untested")
    assert ran.code == 0
    assert "look at the dimensions, with an AUC of 1.00" in finding["message"]


def test_each_kind_of_duplicate_and_leak_is_named(cli, tmp_path):
    rows = [row | {"split": "train"} for row in sound_rows(12)]
    frame = saved(picture(8).point(lambda level: level + 1), quality=90)
    rows += [
        rows[0] | {"filename": "same.jpg"},
        rows[2] | {"filename": "small.jpg", "image": smaller(rows[2]["image"])},
        rows[4] | {"filename": "relabelled.jpg", "label": "screen"},
        rows[6] | {"filename": "leaked.jpg", "split": "Test", "subject": None, "image": smaller(rows[6]["image"])},
        rows[8] | {"filename": "next frame.jpg", "image": frame},
        rows[10] | {"filename": "same card.jpg", "split": "test", "subject": "Card 5", "image": saved(picture(99))},
        rows[0] | {"filename": "empty.jpg", "image": b""},
        rows[1] | {"filename": "empty too.jpg", "image": b""},
        rows[1] | {"filename": "cut.jpg", "image": rows[1]["image"][:-500]},
    ]
    other = [*sound_rows(2, first=50), sound_rows(1, first=11)[0] | {"filename": "elsewhere.jpg", "subject": "x"}]
    datasets = ["--dataset", write_dataset(tmp_path / "d", rows), "--dataset", write_dataset(tmp_path / "e", other)]
    ran = cli("audit", *datasets, "--json")
    found = {
        (finding["check"], finding["kind"], finding["severity"], *finding["images"])
        for finding in ran.json["findings"]
        if finding["images"]
    }
    assert found == {
        ("duplicate", "exact", "warning", "0.jpg", "same.jpg"),
        ("duplicate", "near", "warning", "2.jpg", "small.jpg"),
        ("duplicate", "labels", "error", "4.jpg", "relabelled.jpg"),
        ("duplicate", "leak", "error", "6.jpg", "leaked.jpg"),
        ("duplicate", "leak", "error", "11.jpg", "elsewhere.jpg"),
        ("subject", None, "error", "10.jpg", "11.jpg", "same card.jpg"),
        ("unreadable", None, "warning", "empty.jpg", "empty too.jpg", "cut.jpg"),
    }
    assert ran.code == 3


def test_slices_are_held_to_the_rates_asked_of_them(cli, tmp_path, no_child):
    image = saved(picture(0))
    sizes = {("CHL", "print"): 250, ("chl ", "real"): 10, ("MEX", "print"): 199, ("MEX", "real"): 9}
    cells = [cell for cell, size in sizes.items() for _ in range(size)]
    dataset = write_dataset(tmp_path / "d", [{"filename": f"{row}", "image": image} for row in range(len(cells))])
    table = [{"filename": row, "country": country, "label": label} for row, (country, label) in enumerate(cells)]
    labels = write_csv(tmp_path / "labels.csv", table)
    ran = cli("audit", "--dataset", dataset, "--labels", labels, "--ap", 200, "--bpcer", "10%", "--json")
    attacks, bona_fide = (finding["message"] for finding in findings(ran, "small_slice"))
    assert attacks.endswith("the 200 attacks that it takes to measure an APCER of 0.5%: MEX (199).")
    assert bona_fide.endswith("a BPCER of 10%: MEX (9).")


def test_a_second_audit_reads_only_what_is_new(tmp_path, units_read, no_child):
    rows = sound_rows(8)
    dataset = write_dataset(tmp_path / "d", rows)
    config = AuditConfig(dataset=dataset, out=tmp_path / "store", tracking=False)
    first = audit(config)
    assert (first.measured, units_read) == (8, ["part-0.parquet", "part-1.parquet"])

    again = audit(config)
    assert (again.measured, len(units_read), again.datasets) == (0, 2, first.datasets)

    write_shard(dataset / "part-2.parquet", [rows[0] | {"filename": "copy.jpg"}, *sound_rows(1, first=8)])
    assert (audit(config).measured, units_read[2:]) == (1, ["part-2.parquet"])


def test_an_image_that_crashed_the_decoder_is_tried_again(tmp_path, monkeypatch, no_child):
    config = AuditConfig(dataset=write_dataset(tmp_path / "d", sound_rows(2)), out=tmp_path / "store", tracking=False)
    with monkeypatch.context() as patch:
        patch.setattr(MeasuringProcess, "measure", lambda *_: Measures("crashed: the decoder died on it"))
        assert audit(config).datasets[0].unreadable == 2
    assert audit(config).datasets[0].unreadable == 0


def test_the_terminal_and_the_report_name_images_as_text(cli, tmp_path, no_child):
    rows = sound_rows(2)
    rows.append(rows[0] | {"filename": "<b>\x1b[2J.jpg"})
    ran = cli("audit", "--dataset", write_dataset(tmp_path / "d", rows), "--out", tmp_path / "store", "--no-tracking")
    assert "Warning: exact duplicates" in ran.out
    assert "0.jpg = <b>\\x1b[2J.jpg" in ran.out
    (report,) = (tmp_path / "store" / "runs").glob("*/report.html")
    assert ">&lt;b&gt;" in report.read_text()


def test_a_cluster_measures_as_this_machine_does(tmp_path, cluster, units_read):
    dataset = write_dataset(tmp_path / "d", sound_rows())
    on_ray = audit(AuditConfig(dataset=dataset, executor="ray", out=tmp_path / "store", tracking=False))
    assert (on_ray.measured, units_read) == (24, [])
    assert on_ray.datasets == audit(AuditConfig(dataset=dataset, executor="local")).datasets


def test_mlflow_gets_the_aucs_and_no_filename(cli, tmp_path, mlflow_server, no_child):
    from mlflow import MlflowClient

    rows = with_wide_attacks(sound_rows())
    rows.append(rows[0] | {"filename": "secret.jpg"})
    tracking = ["--tracking-uri", mlflow_server, "--experiment", "audits"]
    ran = cli("audit", "--dataset", write_dataset(tmp_path / "d", rows), "--out", tmp_path / "s", *tracking, "--json")
    assert "secret.jpg" in ran.out
    client = MlflowClient(mlflow_server)
    (run,) = client.search_runs([client.get_experiment_by_name("audits").experiment_id])
    assert (run.data.metrics["errors"], run.data.metrics["dataset/d/auc/dimensions"]) == (1, 1)
    (tmp_path / "logged").mkdir()
    client.download_artifacts(run.info.run_id, "", str(tmp_path / "logged"))
    logged = {path.name: path.read_text() for path in (tmp_path / "logged").iterdir()}
    assert len(json.loads(logged["results.json"])["findings"]) == len(ran.json["findings"])
    assert "exact duplicates" in logged["report.html"]
    assert not any("secret" in text or "card 0" in text for text in logged.values())


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--by", "camera"], ["'camera'", "'sharpness'"]),
        (["--where", "label=screen"], ["label=screen"]),
        (["--out", "d/store"], ["inside"]),
        (["--dataset", "nowhere"], ["no Parquet shards"]),
    ],
)
def test_bad_input_is_refused(cli, tmp_path, monkeypatch, flags, words, no_child):
    monkeypatch.chdir(tmp_path)
    assert cli("audit", "--dataset", write_dataset(tmp_path / "d", sound_rows(2)), *flags).refused(*words)


@pytest.mark.slow
def test_evaluate_warns_of_a_shortcut_and_slices_by_the_images(cli, tmp_path, units_read, no_child):
    rows = with_wide_attacks(sound_rows())
    labels = write_csv(tmp_path / "labels.csv", [{"filename": row["filename"], "label": row["label"]} for row in rows])
    dataset = write_dataset(tmp_path / "d", [row | {"label": None, "brightness": "dim"} for row in rows])
    flags = ["--dataset", dataset, "--labels", labels, "--out", tmp_path / "store", "--no-tracking", "--json"]
    evaluate = ["evaluate", *flags, "--model", python_model(tmp_path / "m"), "--bootstrap", 0]

    result = cli(*evaluate, "--by", "aspect_ratio", "--by", "brightness").result
    assert any("by the dimensions (AUC 1.00)" in note for note in result["notes"])
    assert {name: cell["attacks"] for name, cell in result["by"]["aspect_ratio"].items()} == {
        "1.1-1.55": 0,
        "1.55+": 12,
    }
    assert list(result["by"]["brightness"]) == ["dim"]
    assert units_read == []

    result = cli(*evaluate, "--by", "sharpness", "--where", "aspect_ratio=1.55+").result
    assert {name: cell["attacks"] for name, cell in result["by"]["sharpness"].items()} == {"0-2": 12}
    assert not any("raypad audit" in note for note in result["notes"])
    assert cli("audit", *flags).json["measured"] == 0
    assert len(units_read) == 2
