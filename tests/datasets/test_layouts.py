import csv
import json

import pyarrow.parquet as pq
import pytest

from tests.support.data import grey, write_files, write_shard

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
            "images/origins/ID/id01_01_01/img_0001.jpg": ("bona_fide", "unknown", "id01_01", FLAT_QUAD),
            "images/fraud/photo_replacement/ID/id02/a.jpg": ("photo_replacement", "unknown", "id02", FLAT_QUAD),
            "images/pseudo_holo_copy/passport/psp03/a.jpg": ("pseudo_holo_copy", "unknown", "psp03", None),
        },
    ),
    "idnet": (
        {"ALB/meta/basic/generated.photos_7.json": "{}"},
        {
            "ALB/positive/generated.photos_7.png": ("bona_fide", "ALB", "generated.photos_7", None),
            "ALB/fraud1_copy_and_move/generated.photos_7.png": ("copy_and_move", "ALB", "generated.photos_7", None),
            "wv/fraud4_combined/generated.photos_7_fake_1_9.jpg": ("combined", "WV", "generated.photos_7", None),
            "wv/fraud4_combined/generated_fake_2_9.jpg": ("combined", "WV", "generated_fake_2_9", None),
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


# For each layout of videos, the frames of each clip.
CLIPS = {
    "midv500": [["01_alb_id/images/CA/CA01_01.tif", "01_alb_id/images/CA/CA01_02.tif"], ["02_aut/images/CA/1.tif"]],
    "midv2020": [["images/alb_id/03/1.jpg", "images/alb_id/03/2.jpg"], ["images/esp_id/03/1.jpg"]],
    "dlc2021": [["images/a_id/00.or0001/1.jpg", "images/a_id/00.or0001/2.jpg"], ["images/a_id/00.or0002/1.jpg"]],
    "midv-holo": [
        ["images/origins/ID/id01_01_01/1.jpg", "images/origins/ID/id01_01_01/2.jpg"],
        ["images/origins/ID/id01_01_02/1.jpg"],
        ["images/fraud/copy_without_holo/ID/id01_01_01/1.jpg"],
        ["images/fraud/photo_holo_copy/ID/id01_01_01/1.jpg"],
    ],
    "sidtd": [
        ["clips/Images/reals/alb_id_00_frame_01.jpg", "clips/Images/reals/alb_id_00_frame_07.jpg"],
        ["clips_cropped/Images/reals/alb_id_00_frame_01_template.jpg"],
        ["clips/Images/fakes/alb_id_00_fake_6_25_frame_01.png"],
    ],
}


@pytest.mark.parametrize("layout", CLIPS)
def test_frames_share_a_clip_only_with_their_own_video(cli, tmp_path, layout):
    write_files(tmp_path / "in", {frame: grey(1) for frames in CLIPS[layout] for frame in frames})
    rows = ingested(cli, tmp_path / "in", tmp_path / "d", "--layout", layout, "--label", "print")
    by_clip = {}
    for filename, row in sorted(rows.items()):
        by_clip.setdefault(row["clip"], []).append(filename)
    assert sorted(by_clip.values()) == sorted(CLIPS[layout])


@pytest.mark.parametrize(
    ("layout", "filename", "old_columns", "words"),
    [
        (
            "midv-holo",
            "images/origins/ID/id01_03_02/1.jpg",
            {"subject": "id01_03_02", "country": "unknown"},
            "old subject that an earlier raypad stored for 1 image, such as 'id01_03_02' for 'id01_03'",
        ),
        (
            "sidtd",
            "clips_cropped/Images/reals/alb_id_00_frame_01.jpg",
            {"subject": "alb_id_00", "country": "ALB", "source": "clips"},
            "'clips' for 'clips_cropped'",
        ),
    ],
)
def test_a_dataset_of_the_first_release_is_accepted_and_its_old_values_named(
    cli, tmp_path, layout, filename, old_columns, words
):
    row = {"filename": filename, "image": grey(1), "label": "bona_fide", **old_columns}
    write_shard(tmp_path / "d" / "part-000000.parquet", [row])
    command = ("ingest", write_files(tmp_path / "in", {filename: grey(1)}), "--out", tmp_path / "d", "--layout", layout)
    ran = cli(*command)
    assert "Added 0 images" in ran.out, ran.err
    assert words in ran.err
    assert "no 'clip' for 1 image" in ran.err

    write_shard(tmp_path / "d" / "part-000000.parquet", [row | {"subject": "someone else"}])
    assert cli(*command).refused("(subject)")


def test_only_files_that_a_layout_did_not_use_are_counted_as_passed_over(cli, tmp_path):
    others, images = TREES["midv2020"]
    source = write_files(tmp_path / "in", others | dict.fromkeys(images, grey(1)) | {"clips/video.mp4": ""})
    ran = cli("ingest", source, "--out", tmp_path / "d", "--layout", "midv2020", "--label", "print")
    assert "1 file with no image ending: 'clips/video.mp4'" in ran.err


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
