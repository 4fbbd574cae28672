"""The audit's search for copies at scale, its recall and false pairs on pictures, and its false alarms on shortcuts.

python -m benchmarks.audit scale [--pictures 1000000]
python -m benchmarks.audit recall FOLDER...
python -m benchmarks.audit one-design [--holders 1000]
python -m benchmarks.audit false-alarms [--sets 500]
"""

import argparse
import io
import resource
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image, ImageEnhance

from raypad._datasets.synthetic.cards import card
from raypad._datasets.synthetic.scenes import LABELS, specimen
from raypad._images.decode import decode
from raypad._images.measures import SIGNATURE_SIZE, measure
from raypad._metrics.copies import copy_groups
from raypad._metrics.hashing import mix
from raypad._reduction.shortcuts import TOGETHER, shortcut_tests


def saved(picture, image_format="JPEG", **options):
    data = io.BytesIO()
    picture.save(data, image_format, **options)
    return data.getvalue()


def resized(picture, side, method=Image.Resampling.BICUBIC):
    scale = side / max(picture.size)
    return picture.resize((round(picture.width * scale), round(picture.height * scale)), method)


def signature(data):
    return np.frombuffer(measure(data).signature, np.int8)


def flat_card(holder):
    return saved(card("Arvenia", np.random.default_rng(holder)), quality=90)


def drawn_like(examples, count, random):
    """Signatures with the mean and the covariance of these."""
    mean = examples.mean(axis=0, dtype=np.float32)
    deviations = (examples - mean) / np.float32(np.sqrt(len(examples)))
    signatures = np.empty((count, SIGNATURE_SIZE), np.int8)
    for block in np.array_split(signatures, count // 10_000 + 1):
        weights = random.standard_normal((len(block), len(examples)), np.float32)
        block[:] = np.rint(mean + weights @ deviations).clip(-120, 120)
    return signatures


def scale(arguments):
    """One picture in a hundred is a copy of another, with the noise that shrinking and recompressing cause."""
    random = np.random.default_rng(0)
    count = arguments.pictures
    photos = [saved(specimen("Arvenia", holder, "bona_fide")[0]) for holder in range(100)]
    cards = [flat_card(holder) for holder in range(100)]
    noise = []
    for data in (*photos[:10], *cards[:10]):
        copy = saved(resized(Image.open(io.BytesIO(data)), 320), quality=50)
        noise.append(signature(copy) - signature(data))
    copies = count // 100
    for name, files, repeats in (
        ("photos", photos, 0),
        ("flat cards", cards, 0),
        ("half one picture", photos, count // 2),
    ):
        signatures = drawn_like(np.array([signature(data) for data in files]), count, random)
        signatures[-copies:] = signatures[:copies] + np.array(noise)[random.integers(len(noise), size=copies)]
        signatures[copies : copies + repeats] = signatures[copies] + random.integers(
            -1, 2, (repeats, SIGNATURE_SIZE), np.int8
        )
        wall, cpu = time.perf_counter(), time.process_time()
        groups = copy_groups(signatures)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        recall = (groups[-copies:] == groups[:copies]).mean()
        others = groups[copies + repeats : -copies]
        print(
            f"{name}: {count:,} in {cpu:.1f} s of CPU ({wall:.1f} s), {recall:.2%} of the copies found, "
            f"{len(others) - len(np.unique(others)):,} others joined, "
            f"the {repeats:,} repeats in {len(np.unique(groups[copies : copies + repeats])):,} groups",
            flush=True,
        )
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")


COPIES = {
    "JPEG quality 30": lambda picture: saved(picture, quality=30),
    "1280 px, quality 70": lambda picture: saved(resized(picture, 1280), quality=70),
    "320 px, quality 50": lambda picture: saved(resized(picture, 320), quality=50),
    "160 px, quality 60": lambda picture: saved(resized(picture, 160), quality=60),
    "224 x 224, PNG": lambda picture: saved(picture.resize((224, 224)), "PNG"),
    "400 px by nearest pixel": lambda picture: saved(resized(picture, 400, Image.Resampling.NEAREST)),
    "640 px, 10% darker": lambda picture: saved(ImageEnhance.Brightness(resized(picture, 640)).enhance(0.9)),
}


def recall(arguments):
    paths = [path for folder in arguments.folders for path in sorted(folder.rglob("*.jp*g"))][:: arguments.every]
    originals = []
    copies = {name: [] for name in COPIES}
    for path in paths:
        originals.append(signature(path.read_bytes()))
        picture = Image.fromarray(decode(path.read_bytes()))
        for name, copy in COPIES.items():
            copies[name].append(signature(copy(picture)))
    for name, signatures in copies.items():
        of_originals, of_copies = np.split(copy_groups(np.array(originals + signatures)), 2)
        print(f"{name}: {(of_originals == of_copies).sum()} of {len(paths)}")


def one_design(arguments):
    holders = range(arguments.holders)
    photos = (saved(specimen("Arvenia", holder, label)[0]) for holder in holders[::10] for label in LABELS)
    for name, files in (("photos", photos), ("flat cards", map(flat_card, holders))):
        groups = copy_groups(np.array([signature(data) for data in files]))
        print(f"{name}: {len(groups) - len(np.unique(groups))} of {len(groups):,} taken for a copy")


# Subjects, frames of each capture, and the labels of a subject's captures. With one capture, the label is drawn.
DESIGNS = {
    "12 images": (12, 1, None),
    "40 images": (40, 1, None),
    "1,000 images": (1000, 1, None),
    "12 subjects of 50 frames": (12, 50, None),
    "40 subjects of 25 frames": (40, 25, None),
    "10 subjects, both classes, 30 frames": (10, 30, ["bona_fide", "print"]),
    "20 subjects, three species, 10 frames": (20, 10, ["bona_fide", "print", "screen", "composite"]),
}


def sound_set(subjects, frames, labels, random):
    """Frames of one capture are nearly the same file, and labels have nothing to do with the files."""
    if labels is None:
        capture_labels = random.permutation(np.resize(["bona_fide", "print"], subjects))
    else:
        capture_labels = np.concatenate([random.permutation(labels) for _ in range(subjects)])
    captures = len(capture_labels)
    width = random.choice([640, 1280, 1920, 4000], captures)
    height = width * random.choice([0.5625, 0.75, 1.33], captures)
    quality = random.choice([75, 90, 95], captures)
    size = width * height * random.lognormal(size=captures)
    columns = [random.integers(2, size=captures), width, height, quality, random.choice([0, 900, 9000], captures), size]
    kind, width, height, quality, exif, size = (np.repeat(column, frames).astype(float) for column in columns)
    size *= random.normal(1, 0.02, len(size))
    cues = {"format": [kind], "dimensions": [width, height, width / height], "bytes": [size]}
    cues |= {"jpeg_quality": [quality], "exif": [exif]}
    cues[TOGETHER] = [column for cue in cues.values() for column in cue]
    subject_hashes = np.repeat(mix(random.integers(2**62, size=subjects).astype(np.uint64)), len(size) // subjects)
    return cues, pa.chunked_array([np.repeat(capture_labels, frames)]), subject_hashes


def false_alarms(arguments):
    random = np.random.default_rng(1)
    for name, design in DESIGNS.items():
        flagged = 0
        high = 0
        for _ in range(arguments.sets):
            tests = shortcut_tests(*sound_set(*design, random), most_per_class=2000)
            flagged += any(test.shortcuts for test in tests)
            high += any(cue.auc >= 0.7 for test in tests for cue in test.by_cue.values())
        print(f"{name}: {flagged} of {arguments.sets} flagged; {high} had an AUC of 0.7 or more", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    parsers = {}
    for function in (scale, recall, one_design, false_alarms):
        parsers[function] = commands.add_parser(function.__name__.replace("_", "-"))
        parsers[function].set_defaults(function=function)
    parsers[scale].add_argument("--pictures", type=int, default=1_000_000)
    parsers[recall].add_argument("folders", type=Path, nargs="+")
    parsers[recall].add_argument("--every", type=int, default=1, help="Take only every nth photo.")
    parsers[one_design].add_argument("--holders", type=int, default=1000)
    parsers[false_alarms].add_argument("--sets", type=int, default=500)
    arguments = parser.parse_args()
    arguments.function(arguments)


if __name__ == "__main__":
    main()
