"""The manual's commands run, and its links lead somewhere."""

import re
import subprocess
from pathlib import Path

import pytest

from raypad._datasets.synthetic.scenes import specimen
from raypad._store.runs import load_run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def draw_photos(folder):
    for name, subjects in (("dev", range(6)), ("test", range(6, 12))):
        for label in ("bona_fide", "screen"):
            (folder / name / label).mkdir(parents=True)
            for subject in subjects:
                picture, _ = specimen("Arvenia", subject, label)
                picture.save(folder / name / label / f"{subject}.jpg", quality=92)


@pytest.mark.slow
def test_the_tutorial_leads_from_photos_to_a_threshold(tmp_path):
    draw_photos(tmp_path / "photos")
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs" / "tutorial.md").read_text(), re.M | re.S)
    done = subprocess.run(["bash", "-ec", "".join(blocks)], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    chosen, tried = (load_run(str(run)).run.results[0] for run in sorted((tmp_path / "store" / "runs").iterdir()))
    (threshold,) = (threshold for name, threshold in chosen.thresholds.items() if name.startswith("dev_apcer"))
    assert str(threshold.value) in done.stdout
    assert (chosen.execution.scored, tried.execution.scored) == (12, 0)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_within_the_project_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link
