import io

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from raypad._images import samples
from raypad._images.perturbations import parse_steps, perturbed
from raypad._images.samples import ImageSample
from raypad._store import image_index
from raypad._store.runs import rows_name
from tests.scoring.test_worker import counted_calls
from tests.support.data import grey, grey_rows, python_model, write_dataset, write_files
from tests.support.evaluating import arguments, expected_rates, run_folder, scored_and_reused

pytestmark = pytest.mark.usefixtures("scoring_here")

ROWS = grey_rows(40)
HALF = "brightness=0.5"


@pytest.fixture
def folder(tmp_path):
    write_dataset(tmp_path / "d", ROWS)
    python_model(tmp_path / "m")
    return tmp_path


def photo(turned=False):
    """Noise of 60 by 40 pixels. If `turned`, its EXIF says that it lies on its side."""
    exif = Image.Exif()
    exif[0x0112] = 6 if turned else 1
    file = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)).save(file, "PNG", exif=exif)
    return file.getvalue()


def test_jpeg_is_the_upright_picture_saved_by_pillow_and_read_back():
    file = io.BytesIO()
    Image.fromarray(np.rot90(np.array(Image.open(io.BytesIO(photo()))), -1)).save(file, "JPEG", quality=70)
    sample = perturbed(ImageSample(photo(turned=True)), parse_steps("jpeg=70"))
    assert sample.data == file.getvalue()
    assert (sample.pixels == np.array(Image.open(file))).all()


def test_resizing_only_shrinks_and_takes_the_corners_along():
    original = ImageSample(photo(), quad=(0, 0, 60, 0, 60, 40, 0, 40))
    small = perturbed(original, parse_steps("resize=30,blur=1"))
    assert (small.pixels.shape, small.quad) == ((20, 30, 3), (0, 0, 30, 0, 30, 20, 0, 20))
    assert (np.array(Image.open(io.BytesIO(small.data))) == small.pixels).all()
    assert (perturbed(original, parse_steps("resize=600")).pixels == original.pixels).all()


def test_noise_has_its_strength_and_is_seeded_by_the_image():
    images = [grey(100, name=name) for name in ("first", "first", "second")]
    noises = [perturbed(ImageSample(image), parse_steps("noise=8")).pixels for image in images]
    assert noises[0].std() == pytest.approx(8, rel=0.1)
    assert (noises[0] == noises[1]).all()
    assert (noises[0] != noises[2]).mean() > 0.9


def test_each_level_has_its_rates_its_gaps_and_its_flips_at_the_clean_threshold(cli, folder):
    clean, darker = cli(*arguments(folder, "--perturb", HALF)).json["results"]
    assert [(result["perturbation"], result["rank"]) for result in (clean, darker)] == [(None, 1), (HALF, None)]
    expected = expected_rates([row | {"level": row["level"] / 2} for row in ROWS])
    assert darker["overall"]["pooled"] == expected["overall"]["pooled"]
    assert darker["robustness"]["gaps"]["eer"]["difference"] == 0

    threshold = clean["thresholds"]["eer"]["value"]
    flipped = [row for row in ROWS if row["level"] / 2 < threshold <= row["level"]]
    attacks = [row for row in ROWS if row["label"] != "bona_fide"]
    assert darker["robustness"]["flips"] == {
        "threshold": "clean_eer",
        "images": 40,
        "flipped": len(flipped),
        "attacks_now_accepted": sum(row in attacks for row in flipped),
        "bona_fide_now_rejected": 0,
    }
    assert darker["overall"]["at"]["clean_eer"]["apcer"] == np.mean([row["level"] / 2 < threshold for row in attacks])


def test_levels_share_one_read_and_decode_and_are_stored_like_any_scores(cli, folder, monkeypatch):
    reads = counted_calls(monkeypatch, image_index, "read_images")
    decodes = counted_calls(monkeypatch, samples, "decode")
    cli(*arguments(folder, "--perturb", "jpeg=50", "--perturb", "resize=8,noise=3"))
    assert (len(reads), len(decodes)) == (2, 40)
    results = cli(*arguments(folder, "--perturb", "JPEG = 50.0", "--perturb", "jpeg=51")).json["results"]
    assert [scored_and_reused(result) for result in results] == [(0, 40), (0, 40), (40, 0)]


def test_flips_of_fused_clips_are_those_of_the_stored_rows(cli, folder):
    write_dataset(folder / "d", [row | {"subject": f"{row['label']}{int(row['subject']) // 4}"} for row in ROWS])
    python_model(folder / "other", "return level % 7")
    combining = ("--model", folder / "other", "--fuse", "both=m+other", "--per", "subject", "--by", "")
    ran = cli(*arguments(folder, *combining, "--perturb", "noise=40"))
    clean, noisy = (result for result in ran.json["results"] if result["model"] == "both")
    verdicts = []
    for perturbation in (None, "noise=40"):
        rows = pq.read_table(run_folder(folder, ran) / "rows" / rows_name("both", "d", perturbation)).to_pylist()
        verdicts.append({(row["filename"], row["score"] >= clean["thresholds"]["eer"]["value"]) for row in rows})
    assert noisy["robustness"]["flips"]["images"] == 15
    assert noisy["robustness"]["flips"]["flipped"] == len(verdicts[0] - verdicts[1]) > 0


@pytest.mark.slow
def test_the_terminal_the_page_and_a_later_tick_keep_clean_and_perturbed_apart(cli, folder):
    places = ("--dataset", folder / "d", "--model", folder / "m", "--out", folder / "store", "--no-tracking")
    levels = ("--perturb", "brightness=0.02", "--perturb", HALF, "--bootstrap", 50)
    assert "brightness=0.02" in cli("rescore", *places, *levels).out
    ran = cli("rescore", *places, *levels, "--seed", 1, "--json")
    assert [change["movements"] for change in ran.json["changes"]] == [[]]
    assert ran.json["results"][1]["robustness"]["gaps"]["bpcer10"]["interval"]
    page = (run_folder(folder, ran) / "report.html").read_text()
    assert "APCER under brightness" in page
    assert cli("report", folder / "store", "--out", folder / "page", "--public", "--figures", "svg").code == 0
    assert HALF in (folder / "page" / "tables" / "perturbations.md").read_text()


SCRIPT = """
    import csv, sys
    from PIL import Image
    with open(sys.argv[4], "w") as out:
        print("filename,score", file=out)
        for row in csv.DictReader(open(sys.argv[2])):
            image = Image.open(row["filename"])
            is_alike = image.format == "JPEG" and image.size == (8, 8) and "id" not in image.info
            print(f"{row['filename']},{image.getpixel((0, 0))[0] if is_alike else 'nan'}", file=out)
"""


@pytest.mark.slow
def test_a_submission_gets_files_that_are_all_encoded_alike_perturbed_or_not(cli, tmp_path):
    write_dataset(tmp_path / "d", [*ROWS[:11], ROWS[11] | {"image": b"no picture"}])
    write_files(tmp_path / "team", {"evaluate.py": SCRIPT, "model.yaml": "kind: script\ncommand: python evaluate.py"})
    places = ("--dataset", tmp_path / "d", "--submission", tmp_path / "team", "--out", tmp_path / "store")
    steps = ("--reencode", "square=8,jpeg=100", "--perturb", HALF)
    ran = cli("evaluate", *places, *steps, "--no-sandbox", "--no-tracking", "--bootstrap", 0, "--json")
    for result, factor in zip(ran.json["results"], (1, 0.5), strict=True):
        rows = pq.read_table(run_folder(tmp_path, ran) / "rows" / rows_name("team", "d", result["perturbation"]))
        assert rows.sort_by("filename")["score"].to_pylist() == [*(row["level"] * factor for row in ROWS[:11]), None]
        assert result["images"]["reasons"] == {"undecodable": 1}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--perturb", "jpg=70"), "'jpg' is no step"),
        (("--perturb", "jpeg=0.7"), "a whole number from 1 to 100"),
        (("--perturb", "jpeg=90,70"), "repeat the flag"),
        (("--perturb", "blur=nan"), "a number from 0 to 100"),
        (("--reencode", "jpeg=90"), "--submission"),
    ],
)
def test_steps_that_make_no_sense_are_refused(cli, folder, flags, words):
    assert cli(*arguments(folder, *flags)).refused(words)
