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
from raypad._store.fingerprints import record_model
from raypad.rescore import RescoreConfig
from tests.support.data import grey_rows, python_model, write_shard

ROWS_PER_SHARD = 16


def fill(folder: Path, shard_count: int, model_count: int) -> None:
    """Write a dataset, models, and a store that has every model's scores on every shard."""
    rows_by_shard = {}
    for number in range(shard_count):
        name = f"{number:05}.parquet"
        rows_by_shard[name] = grey_rows(ROWS_PER_SHARD, seed=number, prefix=f"{number}-")
        write_shard(folder / "data" / name, rows_by_shard[name])
    offsets = {f"m{number}": number for number in range(model_count)}
    for name, offset in offsets.items():
        python_model(folder / "models" / name, f"return level + {offset}")

    config = RescoreConfig(dataset=folder / "data", model=folder / "models" / "*", out=folder / "store", device="cpu")
    with Cluster.from_options(config) as cluster:
        plan = make_plan(config, {"data": [str(folder / "data")]}, cluster, strict=True)
    for resolved in plan.models.values():
        record_model(plan.store, resolved)
    for unit in plan.units:
        rows = rows_by_shard[unit.shard.name]
        columns = pa.Table.from_pylist(rows).drop_columns("image")
        for name, resolved in plan.models.items():
            outcomes = [Outcome(row["level"] + offsets[name]) for row in rows]
            plan.score_store.commit(resolved.fingerprint, unit, columns, outcomes)


def time_tick(folder: Path, title: str) -> None:
    places = ["--dataset", folder / "data", "--model", folder / "models" / "*", "--out", folder / "store"]
    command = [sys.executable, "-m", "raypad.rescore", *places, "--device", "cpu", "--no-tracking", "--json"]
    started = time.perf_counter()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    seconds = time.perf_counter() - started

    executions = [result["execution"] for result in json.loads(output)["results"]]
    scored = max(execution["scored"] for execution in executions)
    print(f"{title}: {seconds:.1f} s, {scored} images scored per model", flush=True)
    if scored:
        # Models that ran together report one and the same time, which is counted once.
        scoring_seconds = sum({execution["seconds"] for execution in executions})
        print(f"  of which scoring, start-up included: {scoring_seconds:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shards", type=int, default=10_000)
    parser.add_argument("--models", type=int, default=20)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as temporary:
        folder = Path(temporary)
        fill(folder, arguments.shards, arguments.models)
        time_tick(folder, "the reduce alone")
        time_tick(folder, "nothing new")
        write_shard(folder / "data" / "new.parquet", grey_rows(ROWS_PER_SHARD, prefix="new-"))
        time_tick(folder, "one new shard")


if __name__ == "__main__":
    main()
