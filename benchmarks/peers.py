"""What raypad's scoring is compared with. Each runs as a process of its own, and prints its steady images/s.

python -m benchmarks.peers loop|small-loop|recipe|decode|model DATASET MODEL [--seconds N]

The peers are a PyTorch DataLoader loop (`small-loop` has batches of two) and Ray Data's documented recipe. `decode` and
`model` are ceilings: raypad's own decoder or model alone, run for that many seconds.
"""

import argparse
import io
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import safetensors.torch
import timm
import torch
import yaml
from PIL import Image

from raypad._images.geometry import homography, rectangle
from raypad._images.samples import ImageSample
from raypad._models.folder import content_digest, open_model
from raypad._models.protocol import Profile
from raypad._runtime.cluster import Cluster
from raypad._scoring.profiles import fast_gpu_profile
from raypad._scoring.runners.in_process import Engine

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CORES = len(os.sched_getaffinity(0))
BATCH = 128 if DEVICE == "cuda" else 32
CEILING_SECONDS = 8

_CARD = (768, 484)
_INPUT = (384, 384)


def steady(batches: Iterable[dict]) -> float:
    """From the end of the first batch on, as raypad reckons its own. Each image says when its batch ended."""
    ends = np.concatenate([batch["ended"] for batch in batches])
    later_images = (ends > ends.min()).sum()
    return later_images / np.ptp(ends)


def prepared(row: dict, align: bool) -> dict:
    image = Image.open(io.BytesIO(row["image"])).convert("RGB")
    if align:
        quad = np.asarray(row["quad"], float).reshape(4, 2)
        coefficients = homography(rectangle(*_CARD), quad).ravel()[:8]
        image = image.transform(_CARD, Image.Transform.PERSPECTIVE, coefficients, Image.Resampling.BILINEAR)
    return {"pixels": np.array(image.resize(_INPUT, Image.Resampling.BILINEAR))}


class Predictor:
    def __init__(self, folder: Path, config: dict) -> None:
        torch.set_num_threads(CORES)
        self.network = timm.create_model(config["architecture"], num_classes=4).eval().to(DEVICE)
        self.network.load_state_dict(safetensors.torch.load_file(folder / "model.safetensors"))

    @torch.inference_mode()
    def __call__(self, batch: dict) -> dict:
        pixels = torch.as_tensor(batch["pixels"]).to(DEVICE, non_blocking=True)
        images = pixels.permute(0, 3, 1, 2).contiguous() / 127.5 - 1
        scores = self.network(images).softmax(1)[:, 0].cpu().numpy()
        return {"score": scores, "ended": np.full(len(scores), time.monotonic())}


class ShardRows(torch.utils.data.IterableDataset):
    def __init__(self, dataset: Path, align: bool) -> None:
        self.files = sorted(dataset.glob("*.parquet"))
        self.align = align

    def __iter__(self) -> Iterator[dict]:
        worker = torch.utils.data.get_worker_info()
        for file in self.files[worker.id :: worker.num_workers]:
            for batch in pq.ParquetFile(file).iter_batches(32, columns=["image", "quad"], use_threads=False):
                for row in batch.to_pylist():
                    yield prepared(row, self.align)


def loop(dataset: Path, folder: Path, config: dict, batch_size: int) -> float:
    """A DataLoader with a worker per core."""
    predict = Predictor(folder, config)
    rows = ShardRows(dataset, config["align"])
    loader = torch.utils.data.DataLoader(rows, batch_size, num_workers=CORES, pin_memory=DEVICE == "cuda")
    return steady(predict(batch) for batch in loader)


def recipe(dataset: Path, folder: Path, config: dict) -> float:
    """Ray Data's documented one. Its actor claims half a CPU, or on two cores the reads would starve."""
    import ray.data

    from raypad._runtime.ray_jobs import quiet_data

    with Cluster("local") as cluster:
        cluster.connect()
        with quiet_data():
            file_count = len(list(dataset.glob("*.parquet")))
            rows = ray.data.read_parquet(str(dataset), override_num_blocks=file_count).select_columns(["image", "quad"])
            scores = rows.map(prepared, fn_args=[config["align"]]).map_batches(
                Predictor,
                fn_constructor_args=[folder, config],
                batch_size=BATCH,
                num_cpus=0.5,
                num_gpus=1 if DEVICE == "cuda" else 0,
                compute=ray.data.ActorPoolStrategy(size=1),
            )
            return steady(scores.iter_batches(batch_size=None))


def ceiling(stage: str, dataset: Path, folder: Path, seconds: float) -> float:
    """raypad's own decoder or model, on one core or the GPU, with its input at hand."""
    torch.set_num_threads(1)
    engine = Engine(1, None)
    profile = fast_gpu_profile("auto") if DEVICE == "cuda" else Profile.reference("cpu")
    config = open_model("m", str(folder), content_digest).config.model_copy(update={"align": False})
    scorer = engine.load(config, folder, profile)
    batch_size = config.default_batch_size(profile)
    first_shard = pq.read_table(min(dataset.glob("*.parquet")))["image"].to_pylist()
    files = (first_shard * BATCH)[: max(8, batch_size)]

    def decoded() -> list[ImageSample]:
        samples = [ImageSample(data) for data in files]
        engine.decode(samples, profile)
        return samples

    # A sample keeps its crop, so from here on scoring these runs the network alone.
    cropped = decoded()
    engine.score(scorer, cropped, batch_size)

    batches = []
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline or len(batches) < 2:
        if stage == "decode":
            decoded()
        else:
            engine.score(scorer, cropped, batch_size)
        batches.append({"ended": [time.monotonic()] * len(files)})
    return steady(batches)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", choices=["loop", "small-loop", "recipe", "decode", "model"])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--seconds", type=float, default=CEILING_SECONDS)
    options = parser.parse_args()
    config = yaml.safe_load((options.model / "model.yaml").read_text())
    if options.name == "loop":
        rate = loop(options.dataset, options.model, config, BATCH)
    elif options.name == "small-loop":
        rate = loop(options.dataset, options.model, config, batch_size=2)
    elif options.name == "recipe":
        rate = recipe(options.dataset, options.model, config)
    else:
        rate = ceiling(options.name, options.dataset, options.model, options.seconds)
    print(rate)


if __name__ == "__main__":
    main()
