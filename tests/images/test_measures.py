import os
import signal
from contextlib import closing

import numpy as np
import psutil
import pytest
from PIL import Image, ImageFilter

from raypad._datasets.synthetic.cards import card
from raypad._images import measuring_process
from raypad._images.file_facts import file_facts
from raypad._images.measures import measure
from raypad._images.measuring_process import MeasuringProcess
from raypad._metrics.copies import copy_groups
from tests.support.pictures import PICTURE, exif_with, saved


def card_of(holder):
    return card("Arvenia", np.random.default_rng(holder))


def groups_of(files):
    return copy_groups(np.array([np.frombuffer(measure(data).signature, np.int8) for data in files])).tolist()


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("quality", [10, 49, 75, 93, 100])
def test_a_header_gives_the_quality_and_the_upright_size(quality, progressive):
    data = saved(PICTURE, quality=quality, progressive=progressive, exif=exif_with(6))
    facts = file_facts(memoryview(data))
    assert facts == (len(data), "jpeg", 64, 96, quality, len(exif_with(6).tobytes().removeprefix(b"Exif\0\0")))


def test_other_files_have_fewer_facts():
    png = saved(PICTURE, "PNG")
    assert file_facts(memoryview(png)) == (len(png), "png", 96, 64, None, 0)
    assert file_facts(memoryview(b"text")) == (4, None, None, None, None, None)


def test_blur_lowers_sharpness_and_a_larger_file_does_not_raise_it():
    picture = card_of(0)
    sharpness = measure(saved(picture, "PNG")).sharpness
    assert measure(saved(picture.filter(ImageFilter.GaussianBlur(3)))).sharpness < sharpness / 2
    enlarged = picture.resize((3 * picture.width, 3 * picture.height), Image.Resampling.LANCZOS)
    assert measure(saved(enlarged, quality=95)).sharpness == pytest.approx(sharpness, rel=0.25)


def test_colour_is_in_percent():
    measures = measure(saved(Image.new("RGB", (1, 9), (255, 102, 0)), "PNG"))
    assert measures[1:-1] == pytest.approx((0, 53.3, 100, 100, -10), abs=0.1)


def test_copies_share_a_group_and_other_holders_of_the_design_do_not():
    picture = card_of(0)
    copies = [
        saved(picture, quality=30),
        saved(picture.resize((224, 224)), "WEBP"),
        saved(picture.transpose(Image.Transpose.ROTATE_90), exif=exif_with(6)),
    ]
    holders = [saved(card_of(holder), quality=95) for holder in range(8)]
    assert groups_of([*holders, *copies]) == [*range(8), 0, 0, 0]


@pytest.mark.parametrize(("sent", "failure"), [(signal.SIGKILL, "crashed"), (signal.SIGSTOP, "timed out")])
def test_a_decoder_that_dies_or_hangs_costs_one_image(sent, failure, monkeypatch):
    data = memoryview(saved(PICTURE))
    earlier = set(psutil.Process().children())
    with closing(MeasuringProcess()) as process:
        measures = process.measure(data)
        (child,) = set(psutil.Process().children()) - earlier
        os.kill(child.pid, sent)
        with monkeypatch.context() as patch:
            patch.setattr(measuring_process, "_IMAGE_SECONDS", 0.2 if sent == signal.SIGSTOP else 60)
            assert process.measure(data).failure.startswith(failure)
        assert process.measure(data) == measures == measure(bytes(data))
