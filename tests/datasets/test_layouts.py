import csv
import json

import pyarrow.parquet as pq
import pytest

from tests.support.data import grey, write_files

QUAD = [[1, 2], [30, 2], [30, 20], [-1, 20]]
FLAT_QUAD = [1, 2, 30, 2, 30, 20, -1, 20]


def via(filename):
    """A project file of the VGG Image Annotator that has the corners of this image."""
    face = {"region_attributes": {"field_name": "face"}, "shape_attributes": {"name": "rect"}}
    points = {"all_points_x": FLAT_QUAD[::2], "all_points_y": FLAT_QUAD[1::2]}
    regions = [face, {"region_attributes": {"field_name": "doc_quad"}, "shape_attributes": points}]
    images = {"x": {"filename": "99.jpg", "regions": []}, f"{filename}123": {"filename": filename, "regions": regions}}
    return json.dumps({"_via_img_metadata": images})


HOLO = json.dumps({"document": {"templates": {"uto.id.type1:main": {"template_quad": QUAD}}}})
# For each layout: its other files, and its images with their label, country, subject and corners.
TREES = {
    "midv2019": (
        {
            "01_alb_id/ground_truth/DG/DG01_01.json": json.dumps({"quad": QUAD}),
            "01_alb_id/images/01_alb_id.tif": grey(0),
        },
        {"01_alb_id/images/DG/DG01_01.tif": ("print", "ALB", "01_alb_id", FLAT_QUAD)},
    ),
    "midv2020": (
        {"photo/annotations/esp_id.json": via("07.jpg"), "clips/annotations/lva_passport/03.json": via("000001.jpg")},
        {
            "photo/images/esp_id/07.jpg": ("print", "ESP", "esp_id_07", FLAT_QUAD),
            "clips/images/lva_passport/03/000001.jpg": ("print", "LVA", "lva_passport_03", FLAT_QUAD),
        },
    ),
    "dlc2021": (
        {"clips/annotations/alb_id/00.or0001.json": via("000001.jpg"), "clips/annotations/alb_id/00.re0002.json": ""},
        {
            "clips/images/alb_id/00.or0001/000001.jpg": ("bona_fide", "ALB", "alb_id_00", FLAT_QUAD),
            "clips/images/alb_id/00.re0002/000001.jpg": ("screen", "ALB", "alb_id_00", None),
            "clips/images/alb_id/01.cg0001/000007.jpg": ("grey_copy", "ALB", "alb_id_01", None),
        },
    ),
    "midv-holo": (
        {
            "markup/origins/ID/id01_01_01/img_0001.jpg.json": HOLO,
            "markup/fraud/photo_replacement/ID/id02/a.jpg.json": HOLO,
        },
        {
            "images/origins/ID/id01_01_01/img_0001.jpg": ("bona_fide", "unknown", "id01_01_01", FLAT_QUAD),
            "images/fraud/photo_replacement/ID/id02/a.jpg": ("photo_replacement", "unknown", "id02", FLAT_QUAD),
            "images/pseudo_holo_copy/passport/psp03/a.jpg": ("pseudo_holo_copy", "unknown", "psp03", None),
        },
    ),
    "sidtd": (
        {},
        {
            "templates/Images/reals/alb_id_00.jpg": ("bona_fide", "ALB", "alb_id_00", None),
            "clips/Images/fakes/alb_id_00_fake_6_25.jpg": ("composite", "ALB", "alb_id_00", None),
        },
    ),
}


def ingested(cli, source, out, *flags):
    ran = cli("ingest", source, "--out", out, *flags)
    assert ran.code == 0, ran.err
    return {row["filename"]: row for row in pq.read_table(out).to_pylist()}


@pytest.mark.parametrize("layout", TREES)
def test_label_country_subject_and_corners(cli, tmp_path, layout):
    others, images = TREES[layout]
    write_files(tmp_path / "in", others | dict.fromkeys(images, grey(1)))
    rows = ingested(cli, tmp_path / "in", tmp_path / "d", "--layout", layout, "--label", "print")
    described = {name: (row["label"], row["country"], row["subject"], row.get("quad")) for name, row in rows.items()}
    assert described == images


@pytest.mark.parametrize("inside", ["", "43_tur_id"])
def test_the_real_midv_500_sample_needs_a_label(cli, shared, tmp_path, inside):
    source = shared / "data" / "photos" / "midv500" / inside
    assert cli("ingest", source, "--out", tmp_path, "--layout", "midv500").refused("--label")
    (row,) = ingested(cli, source, tmp_path, "--layout", "midv500", "--label", "print").values()
    assert row["country"] == "TUR"
    assert row["subject"] == "43_tur_id"
    assert row["quad"] == [139, 678, 940, 689, 966, 1180, 88, 1167]


@pytest.mark.parametrize("split", ["test", "val"])
def test_fantasyids_real_paths(cli, shared, tmp_path, split):
    truth = {}
    with (shared / "data" / "fantasyid" / f"labels-{split}.csv").open() as file:
        for row in csv.DictReader(file):
            filename = row.pop("filename")
            truth[filename] = row | {"label": row["label"].replace("bonafide", "bona_fide")}
    source = write_files(tmp_path / "in", dict.fromkeys(truth, b"x"))

    described = {}
    for filename, row in ingested(cli, source, tmp_path / "d", "--layout", "fantasyid").items():
        described[filename] = {column: row[column] for column in ("label", "country", "device")}
    assert described == truth


@pytest.mark.parametrize(
    ("layout", "words"),
    [
        pytest.param("sidtd", "templates/Images/reals", id="the wrong folder"),
        pytest.param("midv2020", "esp_id.json", id="a broken annotation"),
        pytest.param("midv", "midv-holo", id="an unknown layout"),
    ],
)
def test_what_does_not_fit_is_named(cli, tmp_path, layout, words):
    source = write_files(tmp_path / "in", {"images/esp_id/07.jpg": grey(1), "annotations/esp_id.json": "{half"})
    assert cli("ingest", source, "--out", tmp_path / "d", "--label", "print", "--layout", layout).refused(words)
