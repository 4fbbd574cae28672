"""Small datasets and models. An image is a flat grey whose level is the score that `brightness` gives it."""

import csv
import io
import textwrap

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from raypad._runtime import files
from raypad._store.runs import rows_name

LABELS = ("bona_fide", "print", "bona_fide", "screen")
COUNTRIES = ("CHL", "MEX", "PAN")


def grey(level, size=(16, 12), kind="PNG"):
    data = io.BytesIO()
    Image.new("RGB", size, (level,) * 3).save(data, kind)
    return data.getvalue()


def grey_rows(count, seed=0, prefix="", labels=LABELS):
    """Levels are even, and under 200. Tests give the others a meaning."""
    random = np.random.default_rng(seed)
    rows = []
    for at in range(count):
        label = labels[at % len(labels)]
        level = 2 * int(random.integers(5, 60) if label == "bona_fide" else random.integers(35, 100))
        row = {"filename": f"{prefix}{at:04}.png", "image": grey(level), "label": label, "level": level}
        rows.append(row | {"country": COUNTRIES[at % 3], "subject": f"{prefix}{at // 2}"})
    return rows


def write_shard(uri, rows, **options):
    data = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), data, **options)
    files.write(str(uri), data.getvalue())


def write_dataset(uri, rows, shards=2):
    for at, chosen in enumerate(np.array_split(np.arange(len(rows)), shards)):
        write_shard(f"{uri}/part-{at}.parquet", [rows[row] for row in chosen])
    return uri


def write_files(uri, contents):
    for name, text in contents.items():
        files.write(f"{uri}/{name}", text if isinstance(text, bytes) else textwrap.dedent(text).encode())
    return uri


def python_model(uri, body="return level", higher="attack"):
    """`body` scores one image from its `level`."""
    code = "import ctypes, os, time\n\ndef one(level):\n" + textwrap.indent(textwrap.dedent(body), "    ")
    code += "\n\ndef load(device):\n    return lambda images: [one(float(image.mean())) for image in images]\n"
    return write_files(uri, {"model.yaml": f"kind: python\nentry: net.py:load\nhigher: {higher}", "net.py": code})


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def random_scores(count, seed=0, shift=1.5, countries=COUNTRIES):
    """Rows of a score file. One `seed` always gives the same images."""
    random = np.random.default_rng(seed)
    return [
        {
            "filename": f"{at}.jpg",
            "label": (label := LABELS[at % 4]),
            "country": countries[at // 4 % len(countries)],
            "subject": f"s{at // 4}",
            "score": float(random.normal(shift * (label != "bona_fide"))),
        }
        for at in range(count)
    ]


def stored_rows(run_folder, model="m", dataset="d"):
    """A run's per-image scores by filename."""
    return {row["filename"]: row for row in pq.read_table(run_folder / "rows" / rows_name(model, dataset)).to_pylist()}


def timm_model(folder, architecture="mobilevitv2_050"):
    """Random weights, with batch statistics from noise so that scores differ between images."""
    import safetensors.torch
    import timm
    import torch

    torch.manual_seed(0)
    network = timm.create_model(architecture, num_classes=3)
    for _ in range(20):
        network(torch.rand(4, 3, 8, 8).repeat_interleave(8, 2).repeat_interleave(8, 3))
    torch.nn.init.normal_(network.get_classifier().weight, std=0.1)
    weights = safetensors.torch.save({f"module.{name}": each for name, each in network.state_dict().items()})
    description = f"kind: timm\narchitecture: {architecture}\nclasses: [print, bona_fide, screen]\nsize: 128"
    return write_files(folder, {"model.yaml": description, "model.safetensors": weights}), network.eval()
