"""Seeded faults on two Ray nodes and MinIO, up to a number of kills: python -m benchmarks.cluster_soak

Any row lost or doubled, and any rate that differs from an undisturbed run's, ends it with an error.
"""

import argparse
import os
import random
import tempfile
import time
from itertools import cycle
from pathlib import Path

import fsspec

from tests.support import faults, servers


def outage(job: faults.Job, minio: servers.Minio) -> None:
    with job.evaluating() as driver:
        job.until_scored(driver, most=6)
        minio.__exit__()
        time.sleep(30)
        minio.__enter__()
        code = driver.wait(400)
    assert code == 0 or (code == 1 and "Storage failed" in job.log.read_text()), job.log.read_text()
    print("  the run", "stopped, and is resumed" if code else "rode it out")
    job.finish()


def main(folder: Path, kills: int, seed: int) -> None:
    os.environ.update(servers.environment(folder))
    for name in ("home", "minio"):
        (folder / name).mkdir()
    with servers.Minio(folder / "minio") as minio, servers.ray_cluster(folder / "home") as cluster:
        fsspec.filesystem("s3").mkdir("soak")
        job = faults.Job(cluster, "s3://soak", folder, random.Random(seed))
        started = time.monotonic()
        print("MinIO down for 30 s", flush=True)
        outage(job, minio)
        once = [faults.two_at_once, faults.replace_a_shard, faults.press_ctrl_c, faults.terminate]
        repeated = cycle([faults.kill_a_node, *[faults.kill_actors, faults.kill_an_ingest, faults.kill_the_driver] * 2])
        while once or job.kills.total() < kills:
            job.renew()
            fault = once.pop() if once else next(repeated)
            fault(job)
            print(
                f"{time.monotonic() - started:4.0f} s  {fault.__name__}: held, {job.kills.total()} kills so far",
                flush=True,
            )
    print(dict(job.kills))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="rp") as temporary:
        main(Path(temporary), arguments.kills, arguments.seed)
