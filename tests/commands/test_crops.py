"""`raypad crops`, and the way of its corners back into a dataset."""

import csv
import io

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from raypad._images.samples import ImageSample, decode_on_cpu
from tests.support.data import grey, write_csv, write_files, write_shard
from tests.support.pictures import card_photo, exif_with, saved

pytestmark = pytest.mark.slow

WRONG_QUAD = "1 1 60 1 60 40 1 40"
FORMULA = "=1+1.jpg"


@pytest.fixture(scope="module")
def photo():
    return card_photo(0)


@pytest.fixture
def folder(cli, tmp_path, photo):
    """It has the photos, and their dataset `d`."""
    data, _ = photo
    lying_on_its_side = Image.open(io.BytesIO(data)).transpose(Image.Transpose.ROTATE_90)
    images = {
        FORMULA: data,
        "turned.jpg": saved(lying_on_its_side, exif=exif_with(6), quality=95),
        "empty.png": grey(100, size=(400, 300)),
        "broken.jpg": data[:500],
    }
    write_files(tmp_path, images)
    rows = [{"filename": name, "label": "print", "subject": "-7", "quad": WRONG_QUAD} for name in images]
    write_csv(tmp_path / "manifest.csv", rows)
    assert cli("ingest", tmp_path / "manifest.csv", "--out", tmp_path / "d").code == 0
    return tmp_path


def corners_in(cli, folder):
    ran = cli("crops", "--dataset", folder / "d", "--corners", folder / "corners.csv", "--json")
    with open(ran.json["corners"], newline="") as file:
        return {row["filename"]: row for row in csv.DictReader(file)}, ran


def test_every_image_gets_a_row_from_the_finder_whatever_its_quad_says(cli, folder, photo):
    from raypad._images.geometry import iou

    rows, ran = corners_in(cli, folder)
    for name in (f"'{FORMULA}", "turned.jpg"):
        found = np.array(rows[name]["quad"].split(), float).reshape(4, 2)
        assert iou(found, np.reshape(photo[1], (4, 2))) > 0.9
    assert rows["empty.png"]["crop_note"] in ("no card found", "doubtful")
    assert (rows["broken.jpg"]["quad"], rows["broken.jpg"]["confidence"]) == ("", "0")
    assert rows["broken.jpg"]["crop_note"].startswith("undecodable")
    assert "print, 4 images: found 2" in ran.err


def test_a_corrected_table_is_ingested_with_all_that_the_dataset_said(cli, folder):
    rows, _ = corners_in(cli, folder)
    rows["empty.png"].update(quad="-5, 0, 300, 0, 300, 200, 0, 200", crop_note="doubtful")
    rows["turned.jpg"]["quad"] = "0 0 0 100 150 100 150 0"
    write_csv(folder / "corners.csv", list(rows.values()))

    ran = cli("ingest", folder / "corners.csv", "--out", folder / "new")
    assert "marked doubtful, and models will take them as right: 'empty.png'" in ran.err
    assert "does not go clockwise around a card: 'turned.jpg'" in ran.err
    old, new = (pq.read_table(folder / name).sort_by("filename") for name in ("d", "new"))
    assert new.drop_columns("quad").to_pylist() == old.drop_columns("quad").to_pylist()
    found = [float(number) for number in rows[f"'{FORMULA}"]["quad"].split()]
    assert new["quad"].to_pylist()[:3] == [found, None, [-5, 0, 300, 0, 300, 200, 0, 200]]


def test_a_card_that_is_cropped_already_gets_the_frames_own_corners(cli, tmp_path, photo):
    from raypad._images.aligning import crop

    sample = ImageSample(*photo)
    decode_on_cpu(sample)
    card = crop(sample, None, align=True).pixels.permute(1, 2, 0).numpy()
    write_shard(tmp_path / "d" / "0.parquet", [{"filename": "card.png", "image": saved(card, "PNG")}])
    rows, _ = corners_in(cli, tmp_path)
    height, width, _ = card.shape
    assert list(map(float, rows["card.png"]["quad"].split())) == [0, 0, width, 0, width, height, 0, height]


def test_corners_left_of_the_frame_are_neither_a_formula_nor_escaped():
    from raypad._datasets.corner_tables import quad_cell
    from raypad._reporting.escaping import as_csv

    assert as_csv([[quad_cell([-3, 0, 90, 0, 90, 50, 0, 50])]]).startswith(b" -3.0 0.0 ")


def test_the_sheet_outlines_the_cards(cli, folder):
    assert cli("crops", "--dataset", folder / "d", "--out", folder / "sheet.png", "--no-quads").code == 0
    sheet = np.asarray(Image.open(folder / "sheet.png"))
    assert sheet.shape == (2 * 204, 3 * 460, 3)
    assert (sheet == (0, 255, 0)).all(2).any()


def test_it_needs_something_to_write(cli, tmp_path):
    assert cli("crops", "--dataset", tmp_path).refused("--out or --corners")
    assert cli("crops", "--dataset", tmp_path, "--corners", tmp_path / "c.xlsx").refused("c.xlsx", ".csv")


def test_a_table_that_cannot_be_written_is_refused_before_the_search(cli, folder):
    (folder / "c.csv").mkdir()
    assert cli("crops", "--dataset", folder / "d", "--corners", folder / "c.csv").refused("--corners names the folder")
