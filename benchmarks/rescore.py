"""What a tick costs on a large store: python -m benchmarks.rescore FOLDER [--shards N] [--models N]

The store is filled by writing score tables directly, since scoring them is not what is measured.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa

from raypad._models.protocol import Outcome
from raypad._pipeline.planning import make_plan
from raypad._runtime.cluster import Cluster
from raypad._store import fingerprints
from raypad._store.score_tables import ScoreStore
from raypad.rescore import RescoreConfig
from tests.support.data import grey_rows, python_model, write_shard

ROWS = 16


def fill(folder: Path, shards: int, models: int) -> None:
    rows = {f"{at:05}.parquet": grey_rows(ROWS, at, f"{at}-") for at in range(shards)}
    for name, each in rows.items():
        write_shard(folder / "data" / name, each)
    for at in range(models):
        python_model(folder / "models" / f"m{at}", f"return level + {at}")
    config = RescoreConfig(dataset=folder / "data", model=folder / "models" / "*", out=folder / "store", device="cpu")
    plan = make_plan(config, {"data": [str(folder / "data")]}, Cluster(None), strict=True)
    for resolved in plan.models.values():
        fingerprints.record_model(plan.store, resolved)
    for unit in plan.units:
        described = pa.Table.from_pylist(rows[unit.shard.name]).drop_columns("image")
        for at, resolved in enumerate(plan.models.values()):
            outcomes = [Outcome(row["level"] + at) for row in rows[unit.shard.name]]
            ScoreStore(plan.store).commit(resolved.fingerprint, unit, described, outcomes)


def tick(folder: Path, title: str) -> None:
    places = ["--dataset", folder / "data", "--model", folder / "models" / "*", "--out", folder / "store"]
    command = [sys.executable, "-m", "raypad.rescore", *places, "--device", "cpu", "--no-tracking", "--json"]
    started = time.perf_counter()
    results = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["results"]
    scored = max(each["execution"]["scored"] for each in results)
    turns = {each["execution"]["seconds"] for each in results}  # Models that ran together report one time.
    print(f"{title}: {time.perf_counter() - started:.1f} s, {scored} images scored per model", flush=True)
    if scored:
        print(f"  of which scoring, start-up included: {sum(turns):.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shards", type=int, default=10_000)
    parser.add_argument("--models", type=int, default=20)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as temporary:
        fill(folder := Path(temporary), arguments.shards, arguments.models)
        tick(folder, "the reduce alone")
        tick(folder, "nothing new")
        write_shard(folder / "data" / "new.parquet", grey_rows(ROWS, prefix="new-"))
        tick(folder, "one new shard")
