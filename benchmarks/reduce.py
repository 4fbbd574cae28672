"""The reduce against scikit-learn, and at scale: python -m benchmarks.reduce FOLDER [CASE ...]"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from raypad.metrics import MetricsConfig, metrics, rates
from tests.support import servers

LABELS = pa.array(["bona_fide", "composite", "print", "screen"])
COUNTRIES = pa.array(["CHL", "GUA", "MEX", "PAN"])
MILLION = 1_000_000


def scores(rows: int, seed: int = 0, tied: float = 0) -> pa.Table:
    random = np.random.default_rng(seed)
    label, country = random.integers(0, 4, (2, rows), np.int8)
    score = random.standard_normal(rows) + label
    score[random.random(rows) < tied] = 1.0
    coded = pa.DictionaryArray.from_arrays
    return pa.table({"score": score, "label": coded(label, LABELS), "country": coded(country, COUNTRIES)})


@contextmanager
def files(folder: Path, rows: int, count: int, tied: float = 0) -> Iterator[str]:
    with tempfile.TemporaryDirectory(dir=folder) as prefix:
        for at in range(count):
            table = scores(rows // count, at, tied)
            pq.write_table(table, f"{prefix}/{at}.parquet", compression="none", use_dictionary=["label", "country"])
        yield prefix


def fastest(action: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return min(times)


def against_scikit_learn(folder: Path) -> None:
    from sklearn.metrics import roc_curve

    table, theirs = scores(10 * MILLION), []
    score = table["score"].to_numpy()
    label, country = (table[name].chunk(0).indices.to_numpy() for name in ("label", "country"))

    def each_slice_and_view() -> None:
        for inside in (np.ones(len(score), bool), *(country == at for at in range(4))):
            for view in (inside, *(inside & ((label == 0) | (label == species)) for species in (1, 2, 3))):
                bpcer, caught, _ = roc_curve(label[view] > 0, score[view], drop_intermediate=False)
                theirs.append(np.interp(0, bpcer + caught - 1, bpcer))

    peer, ours = fastest(each_slice_and_view, 2), fastest(lambda: rates(table, bootstrap=0), 3)
    assert abs(theirs[0] - rates(table, bootstrap=0).overall.pooled.eer) < 1e-9
    print(f"10 million rows: roc_curve {peer:.1f} s, raypad {ours:.2f} s, {peer / ours:.1f}x")
    print(f"  with 1,000 replicates: {fastest(lambda: rates(table), 2):.2f} s")


def whole_command(folder: Path) -> None:
    table = scores(21_000)
    names = {"filename": [f"{at}.jpg" for at in range(len(table))], "subject": np.arange(len(table)) // 5}
    pyarrow.csv.write_csv(pa.table(table.to_pydict() | names), path := folder / "scores.csv")
    command = [sys.executable, "-m", "raypad", "metrics", path]
    seconds = fastest(lambda: subprocess.run(command, check=True, capture_output=True), 5)
    print(f"21,000 rows, 1,000 replicates, whole command: {seconds:.2f} s")
    path.unlink()


@contextmanager
def peaks(module: str | None = None) -> Iterator[dict[str, float]]:
    """In GB, sampled five times a second. A task's figure leaves out the object store that it maps.

    The driver is this process, or its child that runs `module`.
    """
    found, done, driver = {"driver": 0.0, "largest task": 0.0, "machine": 0.0}, threading.Event(), psutil.Process()

    def sample() -> None:
        while not done.wait(0.2):
            memory = psutil.virtual_memory()
            now = [("driver", 0 if module else driver.memory_info().rss), ("machine", memory.total - memory.available)]
            for child in driver.children(recursive=True):
                with suppress(psutil.Error):
                    if module in child.cmdline():
                        now.append(("driver", child.memory_info().rss))
                    if child.name().startswith("ray::"):
                        now.append(("largest task", (held := child.memory_info()).rss - held.shared))
            for name, size in now:
                found[name] = max(found[name], size / 1e9)

    threading.Thread(target=sample, daemon=True).start()
    yield found
    done.set()


def on_ray(prefix: str, title: str, repeats: int = 2) -> float:
    with peaks() as memory:
        seconds = fastest(lambda: metrics(MetricsConfig(scores=prefix, engine="ray", bootstrap=0)), repeats)
    print(f"{title}: {seconds:.1f} s;", ", ".join(f"{name} {size:.2f} GB" for name, size in memory.items()), flush=True)
    return seconds


@contextmanager
def two_nodes(folder: Path) -> Iterator[None]:
    import ray

    os.environ.update(servers.environment(temporary := tempfile.mkdtemp(prefix="rp")))
    with tempfile.TemporaryDirectory(dir=folder) as home, servers.ray_cluster(Path(home), 3 << 30) as cluster:
        ray.init(cluster.address, logging_level="ERROR", log_to_driver=False)
        yield
        ray.shutdown()
    shutil.rmtree(temporary)


def scaling(folder: Path) -> None:
    with two_nodes(folder):
        for title, per_file, tied in (("plain", MILLION, 0), ("99% tied", MILLION, 0.99), ("small tables", 10_000, 0)):
            seconds = []
            for rows in (10 * MILLION, 100 * MILLION):
                with files(folder, rows, rows // per_file, tied) as prefix:
                    seconds.append(on_ray(prefix, f"{title}, {rows:,} rows"))
            print(f"  ten times the rows take {seconds[1] / seconds[0]:.1f}x the time")


def billion(folder: Path) -> None:
    with files(folder, 1000 * MILLION, 1000) as prefix, two_nodes(folder):
        on_ray(prefix, "one billion rows", repeats=1)


CASES = {"sklearn": against_scikit_learn, "command": whole_command, "scaling": scaling, "billion": billion}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for temporary files; a billion rows need 30 GB")
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; else all")
    arguments = parser.parse_args()
    if len(cases := arguments.cases or list(CASES)) == 1:
        CASES[cases[0]](arguments.folder)
    else:
        for case in cases:  # Apart, so that one case's memory does not count against the next.
            subprocess.run([sys.executable, "-m", "benchmarks.reduce", arguments.folder, case], check=True)
