"""Folder trees of every depth, as `ingest` understands them."""

import re

import pyarrow.parquet as pq
import pytest

from tests.support.data import grey, write_files


def ingest_command(tmp_path, folders, root="in"):
    source = write_files(tmp_path / root, {f"{folder}/a.png": grey(level) for level, folder in enumerate(folders)})
    return "ingest", source, "--out", tmp_path / "d"


def stored(tmp_path, *columns):
    return {tuple(row.get(column) for column in columns) for row in pq.read_table(tmp_path / "d").to_pylist()}


@pytest.mark.parametrize(
    ("folders", "layout", "second"),
    [
        (["data/real", "data/print"], "_/label", ("print", "unknown", None)),
        (["train/real", "Test/print"], "split/label", ("print", "unknown", "Test")),
        (["train/screen", "test/print"], "split/label", ("print", "unknown", "test")),
        (["batch 1/real", "2024-06/print"], "_/label", ("print", "unknown", None)),
        (["images/CHL/val/live", "images/MEX/test/print"], "_/country/split/label", ("print", "MEX", "test")),
        (["train/0", "train/1"], "split/label", ("attack", "unknown", "train")),
        (["screen/iphone", "print/pixel"], "label", ("print", "unknown", None)),
    ],
)
def test_an_implausible_tree_is_refused_with_a_layout_that_works(cli, tmp_path, folders, layout, second):
    command = ingest_command(tmp_path, folders)
    ran = cli(*command)
    assert ran.refused(f"give --layout {layout}."), ran.err
    assert not (tmp_path / "d").exists()
    assert cli(*command, "--layout", layout).code == 0
    assert second in stored(tmp_path, "label", "country", "split")


@pytest.mark.parametrize(
    ("folders", "flags", "words"),
    [
        (["data"], [], "'data' would be an attack species"),
        (["train", "Test"], [], "'Test' would be an attack species"),
        (["real", "print", "old/real"], [], "'old' would be an attack species, but it holds 'real'"),
        (["real", "print", "test_images"], [], "Move that folder away"),
        (["real", "CHL/print"], [], "'CHL' would be an attack species"),
        (["CHL", "MEX"], [], "named like a country"),
        (["train/real"], ["--layout", "label"], "'train' would be an attack species"),
        (["Test/real"], ["--layout", "country/label"], "'Test' would be a country"),
        (["real"], ["--layout", "label/label"], "--layout cannot be"),
        (["real/x"], ["--layout", "label/image"], "--layout cannot be"),
        (["real"], ["--layout", "_/label"], "should lie in <_>/<label>/"),
    ],
)
def test_a_folder_is_not_taken_for_what_it_cannot_be(cli, tmp_path, folders, flags, words):
    assert cli(*ingest_command(tmp_path, folders), *flags).refused(words)


@pytest.mark.parametrize(("root", "flags", "label"), [("Real", [], "bona_fide"), ("in", ["--label", "pvc"], "pvc")])
def test_folders_within_one_label_do_not_become_species(cli, tmp_path, root, flags, label):
    command = ingest_command(tmp_path, ["indoors", "outdoors"], root)
    remedy = re.search(r"give (--layout _ --label \w+)", cli(*command, *flags).err)[1]
    assert cli(*command, *remedy.split()).code == 0
    assert stored(tmp_path, "label") == {(label,)}


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (["silicone"], {("silicone", "unknown")}),
        (["Costa Rica/silicone"], {("silicone", "Costa Rica")}),
        (
            ["real/day", "screen/printout", "hologram/1"],
            {(label, "unknown") for label in ("bona_fide", "screen", "hologram")},
        ),
    ],
)
def test_a_new_species_needs_no_option(cli, tmp_path, folders, expected):
    ran = cli(*ingest_command(tmp_path, folders))
    assert "are read as label: " in ran.err
    assert stored(tmp_path, "label", "country") == expected


def test_a_countrys_designs_may_be_numbered(cli, tmp_path):
    assert cli(*ingest_command(tmp_path, ["CHL2/real", "ES-2015/print"])).code == 0
    assert stored(tmp_path, "country") == {("CHL2",), ("ES-2015",)}
