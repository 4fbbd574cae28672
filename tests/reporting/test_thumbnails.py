"""Errors on the page: named by slice, and with --thumbnails as pictures."""

import base64
import io
import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from raypad._images.samples import ImageSample
from raypad._models.folder import content_digest, open_model
from raypad._reporting.model_inputs import cropper_for, input_of
from raypad.errors import InputError
from tests.erasure.searching import files_with
from tests.reporting.reports import stored_run, write_report
from tests.support.data import grey, python_model, write_dataset, write_files
from tests.support.pictures import PICTURE, saved

pytestmark = pytest.mark.usefixtures("scoring_here")

QUICK = ("--no-tracking", "--bootstrap", 0, "--threshold", 100)


def row(name, label, level, **columns):
    image = grey(level, size=(640, 400), name=name)
    return {"filename": name, "label": label, "image": image, "country": "CHL", "subject": name, **columns}


def cards():
    """At the threshold 100, one image of each class is wrong, and both are from Mexico."""
    return [
        row("dark.png", "bona_fide", 10),
        row("fine.png", "bona_fide", 50, country="MEX"),
        row("<b>refused.png", "bona_fide", 150, country="MEX"),
        row("missed.png", "print", 30, country="MEX"),
        row("caught.png", "print", 200),
    ]


def evaluated(cli, folder, rows, *options):
    if not (folder / "m").exists():
        python_model(folder / "m")
    places = ("--dataset", write_dataset(folder / "d", rows), "--model", folder / "m", "--out", folder / "store")
    return folder / "store" / "runs" / cli("evaluate", *places, *QUICK, *options, "--json").json["run"]


def pictures_in(folder):
    """By their alt text."""
    found = re.findall(r'<img alt="([^"]*)"[^>]*base64,([^"]*)"', (folder / "report.html").read_text())
    return {alt: np.array(Image.open(io.BytesIO(base64.b64decode(jpeg)))) for alt, jpeg in found}


def test_errors_are_shown_by_slice_beside_a_correct_image_and_large_on_request(cli, open_report, tmp_path):
    run = evaluated(cli, tmp_path, cards())
    assert not pictures_in(run)
    page = open_report(write_report(tmp_path / "out", run, thumbnails=True))

    def shown(title):
        gallery = page.locator(".gallery", has=page.locator("summary", has_text=title))
        return [item.inner_text().split("\n")[:3] for item in gallery.locator("li").all()]

    assert shown("bona fide images from MEX 1 of 2 rejected") == [
        ["Error: bona fide rejected", "score 150.0", "<b>refused.png"],
        ["Correct: bona fide accepted", "score 50.0", "fine.png"],
    ]
    # No attack from Mexico was caught, so the correct one is from elsewhere.
    assert shown("attacks from MEX 1 of 1 accepted") == [
        ["Error: print accepted", "score 30.0", "missed.png"],
        ["Correct: print rejected", "score 200.0", "caught.png"],
    ]
    assert pictures_in(tmp_path / "out")["Photo of missed.png"].mean() == 30

    photo = page.get_by_alt_text("Photo of missed.png").first
    assert photo.bounding_box()["height"] <= 200
    photo.click()
    assert photo.bounding_box()["height"] >= 400


def test_scores_have_the_digits_to_tell_them_apart_and_from_the_threshold(tmp_path):
    scores = {"bona_fide": [0.99999912, 0.99999934, 0.99999849], "print": [1.0]}
    rows = [{"filename": f"{one}.jpg", "label": label, "score": one} for label in scores for one in scores[label]]
    page = (stored_run(tmp_path, {"a": rows}, threshold=0.9999985, bootstrap=0) / "report.html").read_text()
    assert re.findall(r">score ([\d.]+)<", page) == ["0.99999934", "0.99999912", "0.99999849"]


def test_a_clip_is_shown_by_its_first_frame(cli, tmp_path):
    frames = [card | {"clip": f"clip {index}"} for index, card in enumerate(cards())]
    frames.append(row("later.png", "print", 40, country="MEX", clip="clip 3", subject="missed.png"))
    run = evaluated(cli, tmp_path, frames, "--per", "clip")
    assert pictures_in(write_report(tmp_path / "out", run, thumbnails=True))["Photo of clip 3"].mean() == 30


@pytest.mark.slow
def test_the_crop_is_the_one_that_the_model_saw_even_once_the_model_is_gone(cli, tmp_path):
    config = python_model(tmp_path / "m") / "model.yaml"
    config.write_text(config.read_text() + "\nalign: true")
    # The card is the light quarter at the lower right.
    photo = {"image": saved(PICTURE, "PNG"), "quad": [52.0, 36, 92, 36, 92, 61, 52, 61]}
    run = evaluated(cli, tmp_path, [row("a.png", "bona_fide", 0, **photo), row("b.png", "print", 0)])
    write_files(tmp_path / "m", {"model.yaml": "kind: gone"})

    pictures = pictures_in(write_report(tmp_path / "out", run, thumbnails=True))
    assert pictures["Photo of a.png"].shape == PICTURE.shape
    assert pictures["What the model saw of a.png"].mean() == pytest.approx(220, abs=2)
    assert ">score 220.0<" in (run / "report.html").read_text()


@pytest.mark.slow
def test_a_networks_crop_follows_its_image_processor_for_as_long_as_that_is_unchanged(tmp_path):
    processor = {"image_processor_type": "ViTImageProcessor", "size": {"height": 40, "width": 72}}
    files = {
        "model.yaml": "kind: transformers\nprocessor: preprocessor_config.json\nclasses: [bona_fide, print]",
        "model.safetensors": "",
        "preprocessor_config.json": json.dumps(processor),
    }
    folder = str(write_files(tmp_path, files))
    recorded = input_of(open_model("m", folder, content_digest))
    assert cropper_for(recorded, folder)(ImageSample(b"", pixels=PICTURE.copy())).pixels.shape == (3, 40, 72)

    write_files(tmp_path, {"preprocessor_config.json": json.dumps(processor | {"size": 64})})
    with pytest.raises(InputError, match="no longer has this run's preprocessor_config"):
        cropper_for(recorded, folder)


@pytest.mark.slow
def test_erasure_takes_the_pictures_examples_and_weak_spots_of_a_person(cli, tmp_path):
    rows = [row(f"{index}.png", "bona_fide", 10, site="office") for index in range(12)]
    rows += [row(f"zelda{index}.png", "bona_fide", 150, site="quuxhouse") for index in range(6)]
    rows += [row("p.png", "print", 200, site="office")]
    run = evaluated(cli, tmp_path, [card | {"subject": None} for card in rows], "--by", "site")
    # Even if someone has put such a page into the run's folder.
    shutil.copy(write_report(tmp_path / "out", run, thumbnails=True) / "report.html", run)
    assert "Photo of zelda0.png" in pictures_in(run)
    assert "bona fide images with site quuxhouse" in (run / "report.html").read_text().partition("Weak spots")[2]

    names = [word for index in range(6) for word in ("--filename", f"zelda{index}.png")]
    assert cli("erase", *names, "--dataset", tmp_path / "d", "--out", tmp_path / "store", "--yes").code == 0
    assert not pictures_in(run)
    assert not files_with(["zelda", "quuxhouse"], tmp_path / "store")
