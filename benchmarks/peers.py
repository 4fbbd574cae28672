"""What raypad's scoring is compared with. Each runs as a process of its own, and prints its steady images/s.

python -m benchmarks.peers loop|small-loop|recipe|decode|model DATASET MODEL
"""

import io
import os
import sys
import time
from functools import partial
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
from raypad._runtime.cluster import Cluster
from raypad._scoring.options import ScoringOptions
from raypad._scoring.runners.in_process import Engine
from raypad._scoring.stage import settle_profile

DEVICE, CORES = "cuda" if torch.cuda.is_available() else "cpu", len(os.sched_getaffinity(0))
BATCH = 128 if DEVICE == "cuda" else 32
CEILING_SECONDS = 8


def steady(batches) -> float:
    """From the end of the first batch on, as raypad reckons its own. Each image says when its batch ended."""
    ends = np.concatenate([batch["ended"] for batch in batches])
    return (ends > ends.min()).sum() / np.ptp(ends)


def prepared(row: dict, align: bool) -> dict:
    image = Image.open(io.BytesIO(row["image"])).convert("RGB")
    if align:
        matrix = homography(rectangle(768, 484), np.reshape(np.asarray(row["quad"], float), (4, 2)))
        image = image.transform((768, 484), Image.Transform.PERSPECTIVE, matrix.ravel()[:8], Image.Resampling.BILINEAR)
    return {"pixels": np.array(image.resize((384, 384), Image.Resampling.BILINEAR))}


class Predictor:
    def __init__(self, folder: Path, described: dict) -> None:
        torch.set_num_threads(CORES)
        self.network = timm.create_model(described["architecture"], num_classes=4).eval().to(DEVICE)
        self.network.load_state_dict(safetensors.torch.load_file(folder / "model.safetensors"))

    @torch.inference_mode()
    def __call__(self, batch: dict) -> dict:
        pixels = torch.as_tensor(batch["pixels"]).to(DEVICE, non_blocking=True).permute(0, 3, 1, 2).contiguous()
        scores = self.network(pixels / 127.5 - 1).softmax(1)[:, 0].cpu().numpy()
        return {"score": scores, "ended": np.full(len(scores), time.monotonic())}


class Shards(torch.utils.data.IterableDataset):
    def __init__(self, dataset: Path, align: bool) -> None:
        self.files, self.align = sorted(dataset.glob("*.parquet")), align

    def __iter__(self):
        worker = torch.utils.data.get_worker_info()
        for file in self.files[worker.id :: worker.num_workers]:
            for batch in pq.ParquetFile(file).iter_batches(32, columns=["image", "quad"], use_threads=False):
                yield from (prepared(row, self.align) for row in batch.to_pylist())


def loop(dataset: Path, folder: Path, described: dict, size: int = BATCH) -> float:
    """A DataLoader with a worker per core."""
    predict, rows = Predictor(folder, described), Shards(dataset, described["align"])
    loader = torch.utils.data.DataLoader(rows, size, num_workers=CORES, pin_memory=DEVICE == "cuda")
    return steady(map(predict, loader))


def recipe(dataset: Path, folder: Path, described: dict) -> float:
    """Ray Data's documented one. Its actor claims half a CPU, or on two cores the reads would starve."""
    import ray.data

    from raypad._runtime.ray_jobs import quiet_data

    with Cluster("local") as cluster:
        cluster.connect()
        with quiet_data():
            files = len(list(dataset.glob("*.parquet")))
            rows = ray.data.read_parquet(str(dataset), override_num_blocks=files).select_columns(["image", "quad"])
            scores = rows.map(prepared, fn_args=[described["align"]]).map_batches(
                Predictor, fn_constructor_args=[folder, described], batch_size=BATCH, num_cpus=0.5,
                num_gpus=int(DEVICE == "cuda"), compute=ray.data.ActorPoolStrategy(size=1),
            )  # fmt: skip
            return steady(scores.iter_batches(batch_size=None))


def ceiling(stage: str, dataset: Path, folder: Path) -> float:
    """raypad's own decoder or model, on one core or the GPU, with its input at hand."""
    torch.set_num_threads(1)
    engine, profile = Engine(1, None), settle_profile(ScoringOptions(), Cluster("local"))
    description = open_model("m", str(folder), content_digest).config.model_copy(update={"align": False})
    scorer, size = engine.load(description, folder, profile), description.default_batch_size(profile)
    files = (pq.read_table(next(dataset.glob("*.parquet")))["image"].to_pylist() * BATCH)[: max(8, size)]
    engine.decode(decoded := list(map(ImageSample, files)), profile)

    def batches():
        until = time.perf_counter() + CEILING_SECONDS
        while time.perf_counter() < until:
            if stage == "decode":
                engine.decode(list(map(ImageSample, files)), profile)
            else:  # A photo keeps its crop, so from the second batch on this is the network alone.
                engine.score(scorer, decoded, size)
            yield {"ended": [time.monotonic()] * len(files)}

    return steady(batches())


if __name__ == "__main__":
    name, dataset, folder = sys.argv[1], *map(Path, sys.argv[2:])
    described = yaml.safe_load((folder / "model.yaml").read_text())
    peer = {"loop": loop, "small-loop": partial(loop, size=2), "recipe": recipe}.get(name)
    print(peer(dataset, folder, described) if peer else ceiling(name, dataset, folder))
