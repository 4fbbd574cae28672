import os

import numpy as np
import pyarrow.parquet as pq
import pytest

from raypad.ingest import IngestConfig, ingest
from tests.support.commands import run_apart
from tests.support.data import grey, write_csv, write_files


def folder_of(path, names):
    return write_files(path, {name: grey(level) for level, name in enumerate(names)})


def rows_of(dataset):
    return {row["filename"]: row for row in pq.read_table(dataset).to_pylist()}


def test_country_and_label_folders_keep_their_bytes(cli, tmp_path):
    names = ["CHL/Bona Fide/a.png", "CHL/print/a.png", "MEX/print/clip/1.PNG", "MEX/print/._1.png", "MEX/.DS_Store"]
    ran = cli("ingest", folder_of(tmp_path / "in", names), "--out", tmp_path / "d")
    rows = rows_of(tmp_path / "d")
    assert {name: (row["country"], row["label"], row["image"]) for name, row in rows.items()} == {
        names[0]: ("CHL", "bona_fide", grey(0)),
        names[1]: ("CHL", "print", grey(1)),
        names[2]: ("MEX", "print", grey(2)),
    }
    assert [line.split() for line in ran.out.splitlines()[-3:]] == [
        ["CHL", "1", "1", "2"],
        ["MEX", "0", "1", "1"],
        ["total", "1", "2", "3"],
    ]


def test_shards_are_bounded_and_each_mixes_the_labels(tmp_path):
    random = np.random.default_rng(0)
    for label in ("real", "print"):
        write_files(tmp_path / "in" / label, {f"{number}.jpg": random.bytes(10_000) for number in range(40)})
    done = ingest(IngestConfig(source=tmp_path / "in", out=tmp_path / "d", shard_mb=0.1))
    shards = [pq.read_table(path) for path in (tmp_path / "d").iterdir()]
    assert done.shards == len(shards) == 8
    assert all(shard["label"].to_pylist().count("print") == 5 for shard in shards)


def test_a_second_run_adds_only_what_is_new(tmp_path):
    config = IngestConfig(source=folder_of(tmp_path / "in", ["real/a.png", "print/b.png"]), out=tmp_path / "d")
    ingest(config)
    write_files(tmp_path / "in", {"print/c.png": grey(9)})
    done = ingest(config)
    assert (done.added, done.known, done.composition) == (1, 2, {"unknown": {"bona_fide": 1, "print": 2}})
    assert ingest(config).added == 0
    assert pq.read_table(tmp_path / "d").num_rows == 3


@pytest.mark.parametrize(("level", "label", "cause"), [(5, "print", "a.png (bytes)"), (0, "screen", "a.png (label)")])
def test_a_known_filename_with_other_content_is_named_until_it_gets_a_prefix(cli, tmp_path, level, label, cause):
    manifest = write_csv(folder_of(tmp_path, ["a.png"]) / "m.csv", [{"filename": "a.png", "label": "print"}])
    command = ("ingest", manifest, "--out", tmp_path / "d")
    assert cli(*command).code == 0
    write_files(tmp_path, {"a.png": grey(level)})
    write_csv(manifest, [{"filename": "a.png", "label": label}])
    assert cli(*command).refused(cause, "--prefix")
    assert cli(*command, "--prefix", "june").code == 0
    assert set(rows_of(tmp_path / "d")) == {"a.png", "june/a.png"}


def test_a_manifests_other_columns_and_corners_are_kept(cli, tmp_path):
    folder_of(tmp_path, ["x/a.png"])
    (tmp_path / "m.csv").write_text("path;Label;Device;quad\nx\\a.png;1;007;0 0 4,5 0 4 3 0 3\n")
    assert cli("ingest", tmp_path / "m.csv", "--out", tmp_path / "d", "--column", "filename=path").code == 0
    row = rows_of(tmp_path / "d")["x/a.png"]
    assert (row["label"], row["device"], row["quad"]) == ("attack", "007", [0, 0, 4.5, 0, 4, 3, 0, 3])


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        ("filename,label\na.png,real\ngone.png,print", ["'gone.png'", "cannot be found"]),
        ("filename,label\na.png,real\na.png,print", ["'a.png'", "more than once"]),
        ("filename,label\na.png,bonafied", ["'a.png'", "misspelt"]),
        ("filename,label\na.png,", ["'a.png' has no label"]),
        ("filename,label,quad\na.png,real,1 2 3", ["eight numbers"]),
        ("filename\na.png", ["no column 'label'"]),
    ],
)
def test_a_bad_manifest_is_refused_and_nothing_is_written(cli, tmp_path, manifest, words):
    folder_of(tmp_path, ["a.png"])
    (tmp_path / "m.csv").write_text(manifest)
    ran = cli("ingest", tmp_path / "m.csv", "--out", tmp_path / "d")
    assert ran.refused(*words), ran
    assert not (tmp_path / "d").exists()


def test_from_object_storage_to_object_storage(bucket):
    config = IngestConfig(source=folder_of(f"{bucket}/in", ["real/a.png", "print/b.png"]), out=f"{bucket}/d")
    assert ingest(config).added == 2
    assert ingest(config).known == 2


def test_a_name_that_the_terminal_cannot_show_is_printed_with_escapes(tmp_path):
    images = folder_of(tmp_path / "in", ["México/real/a.png", "México/print/b.png"])
    ran = run_apart("ingest", images, "--out", tmp_path / "d", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert ran.code == 0, ran.err
    assert r"M\xe9xico" in ran.out
    assert {row["country"] for row in rows_of(tmp_path / "d").values()} == {"México"}


def test_it_says_how_it_read_the_labels(cli, tmp_path):
    source = folder_of(tmp_path / "in", ["0/a.png", "1/b.png", "1/c.png", "Paper/d.png"])
    ran = cli("ingest", source, "--out", tmp_path / "d", "--label-map", "paper=print", "--label-map", "papier=print")
    assert "'1' as attack (2), '0' as bona_fide (1), 'Paper' as print (1)" in ran.err
    assert "--label-map 1=bona_fide" in ran.err
    assert "'papier=print' matched no label" in ran.err
    assert "'paper=print'" not in ran.err


def test_a_doubtful_label_is_refused_unless_the_dataset_already_has_it(cli, tmp_path):
    command = ("ingest", folder_of(tmp_path / "in", ["pristine/a.png"]), "--out", tmp_path / "d")
    assert cli(*command).refused("'pristine' may mean bona fide")
    assert cli(*command, "--label-map", "pristine=pristine").code == 0
    ran = cli(*command)
    assert ran.code == 0
    assert "may mean bona fide: 'pristine'" in ran.err


def test_a_flat_folder_takes_a_label_and_constant_columns(cli, tmp_path):
    command = ("ingest", folder_of(tmp_path / "in", ["a.png", "b.png"]), "--out", tmp_path / "d")
    assert cli(*command).refused("'a.png'", "--label")
    assert cli(*command, "--label", "Print", "--set", "Source=june", "--set", "country=CHL").code == 0
    stored = [(row["label"], row["source"], row["country"]) for row in rows_of(tmp_path / "d").values()]
    assert stored == [("print", "june", "CHL")] * 2


@pytest.mark.parametrize("constants", [["label=print"], ["image=x"], ["source="], ["source=a", "Source=b"]])
def test_a_constant_that_cannot_apply_is_refused(cli, tmp_path, constants):
    flags = [f"--set={constant}" for constant in constants]
    assert cli("ingest", folder_of(tmp_path / "in", ["real/a.png"]), "--out", tmp_path / "d", *flags).refused("--set")


@pytest.mark.parametrize(
    ("names", "labels", "words"),
    [
        (["real/a.png"], ["bona_fide"], "--label print applied to no image"),
        (["b.png", "real/a.png"], ["print", "bona_fide"], "applied to 1 image with no label; 1 kept"),
    ],
)
def test_a_sources_own_labels_win_over_the_flag_aloud(cli, tmp_path, names, labels, words):
    ran = cli("ingest", folder_of(tmp_path / "in", names), "--out", tmp_path / "d", "--label", "print")
    assert words in ran.err
    assert [rows_of(tmp_path / "d")[name]["label"] for name in names] == labels


def test_a_country_typed_in_several_ways_is_one(cli, tmp_path):
    names = ["México/real/a.png", "México/real/b.png", "mexico/real/c.png", "MÉXICO /print/d.png"]
    ran = cli("ingest", folder_of(tmp_path / "in", names), "--out", tmp_path / "d")
    assert "Taking 'MÉXICO', 'mexico' for the country 'México'" in ran.err
    assert cli("ingest", folder_of(tmp_path / "more", ["MEXICO/real/e.png"]), "--out", tmp_path / "d").code == 0
    assert [row["country"] for row in rows_of(tmp_path / "d").values()] == ["México"] * 5


def test_broken_files_are_named_and_still_ingested(cli, tmp_path):
    contents = {"real/a.png": grey(1), "real/b.png": b"", "print/c.png": b"", "print/d.jpg": b"<html>"}
    ran = cli(
        "ingest", write_files(tmp_path / "in", contents | {"print/e.png": grey(2)[:-20]}), "--out", tmp_path / "d"
    )
    assert "(empty): 'print/c.png', 'real/b.png'\n" in ran.err
    assert "can open): 'print/d.jpg'\n" in ran.err
    assert "(cut off): 'print/e.png'\n" in ran.err
    assert "same bytes" not in ran.err
    assert len(rows_of(tmp_path / "d")) == 5


def test_the_same_bytes_under_two_labels_are_named(cli, tmp_path):
    first = {"real/a.png": grey(1), "print/b.png": grey(1), "real/c.png": grey(2), "real/d.png": grey(2)}
    ran = cli("ingest", write_files(tmp_path / "in", first), "--out", tmp_path / "d")
    assert "1 picture: 'real/a.png' (bona_fide) = 'print/b.png' (print)." in ran.err
    ran = cli("ingest", write_files(tmp_path / "more", {"screen/e.png": grey(2)}), "--out", tmp_path / "d")
    assert "1 picture: 'real/c.png' (bona_fide) = 'screen/e.png' (screen)." in ran.err


def test_every_file_that_is_passed_over_is_counted(cli, tmp_path):
    source = folder_of(tmp_path / "in", ["real/a.png", "real/.b.png", ".old/c.png", "real/d.dng"])
    ran = cli("ingest", source, "--out", tmp_path / "d")
    assert "2 hidden files: '.old/c.png', 'real/.b.png'" in ran.err
    assert "1 file with no image ending: 'real/d.dng'" in ran.err


def test_a_dangling_link_or_a_name_that_is_not_text_is_refused(cli, tmp_path):
    source = folder_of(tmp_path / "in", ["real/a.png"])
    (source / "print").symlink_to("unmounted")
    assert cli("ingest", source, "--out", tmp_path / "d").refused("'print' (a link to nothing)")
    (source / "print").unlink()
    (source / "real" / os.fsdecode(b"\xe9.png")).write_bytes(grey(1))
    assert cli("ingest", source, "--out", tmp_path / "d").refused("not UTF-8")
    assert not (tmp_path / "d").exists()
