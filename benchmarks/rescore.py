"""What a tick costs on a large store: python -m benchmarks.rescore FOLDER [--shards N] [--s3] [--beside CHECKOUT]

The store is filled by writing score tables directly, since scoring them is not what is measured. With --beside they are
of format 1, so that the first release is timed on the very same store, before this one takes it over.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import fsspec
import pyarrow as pa

from benchmarks.delays import DelayingRelay
from raypad._datasets.packing import digest
from raypad._pipeline.planning import make_plan
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._store.fingerprints import record_model
from raypad._store.layout import write_record
from raypad._store.score_tables import OUTCOME_TYPES, SCHEMA, SCORES
from raypad.rescore import RescoreConfig
from tests.support import servers
from tests.support.data import grey_rows, python_model, write_shard

ROWS_PER_SHARD = 16
S3_DELAY_SECONDS = 0.03


def fill(prefix: str, shard_count: int, model_count: int, *, format1: bool) -> None:
    """Write a dataset, models, and a store that has every model's scores on every shard."""

    def write(number: int) -> tuple[str, pa.Table]:
        rows = grey_rows(ROWS_PER_SHARD, seed=number, prefix=f"{number}-")
        write_shard(f"{prefix}/data/{number:05}.parquet", rows)
        described = [row | {"image_sha256": digest(row["image"])} for row in rows]
        return f"{number:05}.parquet", pa.Table.from_pylist(described).drop_columns("image")

    rows_by_shard = dict(files.in_threads(write, range(shard_count), threads=4))
    for number in range(model_count):
        python_model(f"{prefix}/models/m{number}", f"return level  # {number}")

    config = RescoreConfig(dataset=f"{prefix}/data", model=f"{prefix}/models/*", out=f"{prefix}/store", tracking=False)
    plan = make_plan(config, {"data": [f"{prefix}/data"]}, Cluster(None), strict=True)
    for resolved in plan.models.values():
        record_model(plan.store, resolved)
    folders = [plan.score_store.folder(model) for model in plan.models_by_fingerprint]
    if not format1:
        rows = with_scores(pa.concat_tables(rows_by_shard.values()))
        table = pa.table(
            [rows["image_sha256"], pa.repeat("", len(rows)), *rows.select(OUTCOME_TYPES).columns], schema=SCHEMA
        )
        for folder in folders:
            folder.add(SCORES, table)
        return

    write_record(plan.store.marker, {})
    tables = {unit.fingerprint: as_arrow_file(with_scores(rows_by_shard[unit.shard.name])) for unit in plan.units}
    uris = [(f"{folder.uri}/{unit}.arrow", table) for folder in folders for unit, table in tables.items()]
    list(files.in_threads(lambda pair: files.write(*pair), uris, threads=4))


def with_scores(rows: pa.Table) -> pa.Table:
    for name, kind in OUTCOME_TYPES.items():
        rows = rows.append_column(name, rows["level"].cast(kind) if name == "score" else pa.nulls(len(rows), kind))
    return rows


def as_arrow_file(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


@dataclass
class Ticks:
    prefix: str
    relay: DelayingRelay
    new_shards: int = 0

    def add_shard(self) -> None:
        self.new_shards += 1
        name = f"new{self.new_shards}"
        write_shard(f"{self.prefix}/data/{name}.parquet", grey_rows(ROWS_PER_SHARD, prefix=f"{name}-"))

    def time(self, title: str, checkout: Path) -> None:
        places = [
            "--dataset",
            f"{self.prefix}/data",
            "--model",
            f"{self.prefix}/models/*",
            "--out",
            f"{self.prefix}/store",
        ]
        command = [sys.executable, "-m", "raypad.rescore", *places, "--device", "cpu", "--no-tracking", "--json"]
        self.relay.requests.value = 0
        started = time.perf_counter()
        variables = os.environ | {"PYTHONPATH": str(checkout)}
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=checkout, env=variables).stdout
        seconds = time.perf_counter() - started

        results = json.loads(output)["results"]
        scored = max(result["execution"]["scored"] for result in results)
        requests = f", {self.relay.requests.value:,} requests" if self.relay.requests.value else ""
        eer = results[0]["overall"]["pooled"]["eer"]
        print(f"{title}: {seconds:.1f} s, {scored} images scored per model{requests}, EER {eer}", flush=True)


def measure(ticks: Ticks, beside: Path | None) -> None:
    if beside:
        ticks.time("first release, the reduce alone", beside)
        ticks.add_shard()
        ticks.time("first release, one new shard", beside)
    here = Path(__file__).parents[1]
    ticks.time("hashing the shards" + (" and taking over the tables" if beside else ""), here)
    ticks.time("nothing new", here)
    for _ in range(3):  # The third of these compacts.
        ticks.add_shard()
        ticks.time("one new shard", here)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shards", type=int, default=10_000)
    parser.add_argument("--models", type=int, default=20)
    parser.add_argument("--s3", action="store_true", help="on MinIO, with 30 ms a request")
    parser.add_argument("--beside", type=Path, help="a checkout of the first release")
    arguments = parser.parse_args()
    relay = DelayingRelay()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as temporary, ExitStack() as stack:
        os.environ.update(servers.environment(Path(temporary)))
        prefix = "s3://ticks" if arguments.s3 else temporary
        if arguments.s3:
            stack.enter_context(servers.Minio(Path(temporary)))
            fsspec.filesystem("s3").mkdir("ticks")
        fill(prefix, arguments.shards, arguments.models, format1=bool(arguments.beside))
        if arguments.s3:
            stack.enter_context(relay.in_front_of_minio())
            relay.delay_seconds.value = S3_DELAY_SECONDS
        measure(Ticks(prefix, relay), arguments.beside)


if __name__ == "__main__":
    main()
