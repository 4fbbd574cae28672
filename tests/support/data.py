"""Small datasets and models. An image is a flat grey whose level is the score that `python_model` gives it."""

import csv
import hashlib
import io
import textwrap

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image, PngImagePlugin

from raypad._runtime import files
from raypad._store.runs import rows_name

LABELS = ("bona_fide", "print", "bona_fide", "screen")
COUNTRIES = ("CHL", "MEX", "PAN")


def grey(level, size=(16, 12), kind="PNG", name=None):
    """The file of a flat grey image. A `name` goes into a PNG's text, so that the store can tell it from others."""
    buffer = io.BytesIO()
    text = PngImagePlugin.PngInfo()
    if name:
        text.add_text("id", hashlib.sha256(name.encode()).hexdigest()[:12])
    Image.new("RGB", size, (level, level, level)).save(buffer, kind, pnginfo=text)
    return buffer.getvalue()


def grey_rows(count, seed=0, prefix="", labels=LABELS):
    """Rows of a dataset, in which attacks tend to be lighter.

    Levels are even and under 200, so that a test can give any other level a meaning, such as a crash.
    """
    random = np.random.default_rng(seed)
    rows = []
    for index in range(count):
        label = labels[index % len(labels)]
        half_level = random.integers(5, 60) if label == "bona_fide" else random.integers(35, 100)
        level = 2 * int(half_level)
        rows.append(
            {
                "filename": f"{prefix}{index:04}.png",
                "image": grey(level, name=f"{prefix}{index}, seed {seed}"),
                "label": label,
                "level": level,
                "country": COUNTRIES[index % len(COUNTRIES)],
                "subject": f"{prefix}{index // 2}",
            }
        )
    return rows


def write_shard(uri, rows, **options):
    """`options` are those of pyarrow's `write_table`."""
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), buffer, **options)
    files.write(str(uri), buffer.getvalue())


def write_dataset(uri, rows, shards=2):
    indices_by_shard = np.array_split(np.arange(len(rows)), shards)
    for number, indices in enumerate(indices_by_shard):
        write_shard(f"{uri}/part-{number}.parquet", [rows[index] for index in indices])
    return uri


def write_files(uri, contents):
    """Write a folder. `contents` has bytes, or text that may be indented, for each path."""
    for name, content in contents.items():
        if isinstance(content, str):
            content = textwrap.dedent(content).encode()
        files.write(f"{uri}/{name}", content)
    return uri


def function_of_level(body):
    """The source of a function `one(level)` with this body."""
    return "def one(level):\n" + textwrap.indent(textwrap.dedent(body), "    ") + "\n"


def python_model(uri, body="return level", higher="attack"):
    """Write a model of `kind: python`. `body` scores one image from its `level`."""
    imports = "import ctypes, os, time\n"
    load = "def load(device):\n    return lambda images: [one(float(image.mean())) for image in images]\n"
    code = "\n".join([imports, function_of_level(body), load])
    return write_files(uri, {"model.yaml": f"kind: python\nentry: net.py:load\nhigher: {higher}", "net.py": code})


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def random_scores(count, seed=0, shift=1.5, countries=COUNTRIES):
    """Rows of a score file, with attacks higher by `shift` on average. Each subject has one image of each of LABELS."""
    random = np.random.default_rng(seed)
    rows = []
    for index in range(count):
        subject, position = divmod(index, len(LABELS))
        label = LABELS[position]
        mean = 0 if label == "bona_fide" else shift
        rows.append(
            {
                "filename": f"{index}.jpg",
                "label": label,
                "country": countries[subject % len(countries)],
                "subject": f"s{subject}",
                "score": float(random.normal(mean)),
            }
        )
    return rows


def stored_rows(run_folder, model="m", dataset="d"):
    """A run's per-image scores by filename."""
    table = pq.read_table(run_folder / "rows" / rows_name(model, dataset))
    return {row["filename"]: row for row in table.to_pylist()}


def timm_model(folder, architecture="mobilevitv2_050"):
    """Write a model of `kind: timm`, and return its folder and its network.

    The weights are random, with batch statistics from noise so that scores differ between images.
    """
    import safetensors.torch
    import timm
    import torch

    torch.manual_seed(0)
    network = timm.create_model(architecture, num_classes=3)
    for _ in range(20):
        coarse_noise = torch.rand(4, 3, 8, 8)
        network(coarse_noise.repeat_interleave(8, dim=2).repeat_interleave(8, dim=3))
    torch.nn.init.normal_(network.get_classifier().weight, std=0.1)
    # With the prefix that DistributedDataParallel adds.
    weights = safetensors.torch.save({f"module.{name}": tensor for name, tensor in network.state_dict().items()})
    config = f"kind: timm\narchitecture: {architecture}\nclasses: [print, bona_fide, screen]\nsize: 128"
    write_files(folder, {"model.yaml": config, "model.safetensors": weights})
    return folder, network.eval()
