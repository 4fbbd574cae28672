"""Rates from scores, beside other ways to get them and at scale: python -m benchmarks.reduce FOLDER [CASE ...]"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from raypad.metrics import MetricsConfig, metrics, rates
from tests.support import servers

LABELS = pa.array(["bona_fide", "composite", "print", "screen"])
COUNTRIES = pa.array(["CHL", "GUA", "MEX", "PAN"])
MILLION = 1_000_000
ROWS_PER_SLICE = 100

CHECKOUT = Path(__file__).parents[1]


def random_scores(rows: int, *, seed: int = 0, tied_share: float = 0, countries: pa.Array = COUNTRIES) -> pa.Table:
    """Normal scores, whose mean rises by one from each label to the next."""
    random = np.random.default_rng(seed)
    label_codes = random.integers(0, len(LABELS), rows, np.int8)
    country_codes = random.integers(0, len(countries), rows, np.int16)
    scores = random.standard_normal(rows) + label_codes
    scores[random.random(rows) < tied_share] = 1.0
    return pa.table(
        {
            "score": scores,
            "label": pa.DictionaryArray.from_arrays(label_codes, LABELS),
            "country": pa.DictionaryArray.from_arrays(country_codes, countries),
        }
    )


def as_users_write_it(table: pa.Table) -> pa.Table:
    """With a filename for each row, and with labels and countries as plain text."""
    numbers = pc.utf8_lpad(pa.array(np.arange(len(table))).cast(pa.string()), 8, "0")
    return pa.table(
        {
            "filename": pc.binary_join_element_wise("images/card_", numbers, ".jpg", ""),
            "score": table["score"],
            "label": table["label"].cast(pa.string()),
            "country": table["country"].cast(pa.string()),
        }
    )


@contextmanager
def score_files(folder: Path, *, rows: int, rows_per_file: int, tied_share: float = 0) -> Iterator[str]:
    with tempfile.TemporaryDirectory(dir=folder) as prefix:
        for number in range(max(1, rows // rows_per_file)):
            table = random_scores(min(rows, rows_per_file), seed=number, tied_share=tied_share)
            pq.write_table(table, f"{prefix}/{number}.parquet", compression="none", use_dictionary=["label", "country"])
        yield prefix


def fastest(action: Callable[[], object], repeats: int) -> float:
    """In seconds."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return min(times)


@dataclass(frozen=True)
class TimedProcess:
    """A whole Python process, from its start to its end, and the JSON that it printed."""

    seconds: float
    cpu_seconds: float
    output: dict

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} CPU s)"


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_python(arguments: Sequence[object], checkout: Path = CHECKOUT) -> TimedProcess:
    """The process imports raypad from `checkout`."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    cpu_seconds_before = cpu_seconds_of_children()
    started = time.perf_counter()
    output = subprocess.check_output(command, cwd=checkout, env=environment)
    seconds = time.perf_counter() - started
    return TimedProcess(seconds, cpu_seconds_of_children() - cpu_seconds_before, json.loads(output))


def time_metrics(path: Path, *flags: object, checkout: Path = CHECKOUT) -> TimedProcess:
    return time_python(["-m", "raypad", "metrics", path, "--json", *flags], checkout)


def against_scikit_learn(options: argparse.Namespace) -> None:
    """Arrays in memory, with no reading and no imports."""
    from sklearn.metrics import roc_curve

    table = random_scores(options.rows or 10 * MILLION)
    scores = table["score"].to_numpy()
    label_codes = table["label"].chunk(0).indices.to_numpy()
    country_codes = table["country"].chunk(0).indices.to_numpy()
    peer_eers = []

    def each_slice_and_view() -> None:
        slices = [np.ones(len(table), bool)] + [country_codes == code for code in range(len(COUNTRIES))]
        for in_slice in slices:
            views = [in_slice]
            for species in range(1, len(LABELS)):
                views.append(in_slice & ((label_codes == 0) | (label_codes == species)))
            for in_view in views:
                bpcer, caught, _ = roc_curve(label_codes[in_view] > 0, scores[in_view], drop_intermediate=False)
                peer_eers.append(np.interp(0, bpcer + caught - 1, bpcer))

    peer = fastest(each_slice_and_view, repeats=2)
    ours = fastest(lambda: rates(table, bootstrap=0), repeats=3)
    assert abs(peer_eers[0] - rates(table, bootstrap=0).overall.pooled.eer) < 1e-9
    print(f"{len(table):,} rows in memory: roc_curve {peer:.1f} s, raypad {ours:.2f} s, {peer / ours:.1f}x")
    print(f"  with 1,000 replicates: {fastest(lambda: rates(table), repeats=2):.2f} s")


def against_pandas(options: argparse.Namespace) -> None:
    """The whole command beside a whole script, on one Parquet file with filenames."""
    rows = options.rows or 10 * MILLION
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        path = Path(folder, "scores.parquet").resolve()
        pq.write_table(as_users_write_it(random_scores(rows)), path)
        peer = time_python([CHECKOUT / "benchmarks" / "pandas_rates.py", path])
        runs = [time_metrics(path, "--bootstrap", 0) for _ in range(3)]
    runs.sort(key=lambda run: run.seconds)
    ours = runs[1]

    (result,) = ours.output["results"]
    for name, rates_of_slice in {"overall": result["overall"], **result["by"]["country"]}.items():
        for view, view_rates in {"pooled": rates_of_slice["pooled"], **rates_of_slice["species"]}.items():
            assert abs(view_rates["eer"] - peer.output[name][view]) < 1e-9, (name, view)
    print(f"{rows:,} rows with filenames: pandas and roc_curve {peer}, raypad metrics {ours}, the median of three")
    print(f"  {peer.seconds / ours.seconds:.1f}x in time, {peer.cpu_seconds / ours.cpu_seconds:.1f}x in CPU time")
    print(f"  raypad's three runs took from {runs[0].seconds:.1f} to {runs[-1].seconds:.1f} s")


def many_slices(options: argparse.Namespace) -> None:
    """The whole command, with intervals, for some slices and for four times as many."""
    rows = options.rows or options.slices * ROWS_PER_SLICE
    fewer, fewer_in_other_checkout = time_slices(options.folder, options.slices, rows, options.against)
    print(f"{options.slices:,} slices of {rows:,} rows in all: {fewer}", flush=True)
    if fewer_in_other_checkout:
        ratio = fewer_in_other_checkout.cpu_seconds / fewer.cpu_seconds
        print(f"  {options.against} gives the same slices in {fewer_in_other_checkout}, {ratio:.1f}x the CPU time")
    more, _ = time_slices(options.folder, 4 * options.slices, 4 * rows, None)
    print(f"{4 * options.slices:,} slices: {more}, {more.cpu_seconds / fewer.cpu_seconds:.1f}x the CPU time")


def time_slices(
    folder: Path, slices: int, rows: int, other_checkout: Path | None
) -> tuple[TimedProcess, TimedProcess | None]:
    countries = pa.array([f"C{number}" for number in range(slices)])
    with tempfile.TemporaryDirectory(dir=folder) as own_folder:
        path = Path(own_folder, "scores.parquet").resolve()
        pq.write_table(as_users_write_it(random_scores(rows, countries=countries)), path)
        ours = time_metrics(path)
        if other_checkout is None:
            return ours, None
        theirs = time_metrics(path, checkout=other_checkout.resolve())
    assert holds(ours.output["results"][0]["by"], theirs.output["results"][0]["by"])
    return ours, theirs


def holds(ours: object, theirs: object) -> bool:
    """Whether our JSON has every value of theirs. A later release may have more fields."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return all(holds(ours[key], value) for key, value in theirs.items())
    return ours == theirs


def small_command(options: argparse.Namespace) -> None:
    """The whole command on a CSV file of the 2024 competition's size."""
    table = as_users_write_it(random_scores(options.rows or 21_000))
    table = table.append_column("subject", pa.array(np.arange(len(table)) // 5))
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        path = Path(folder, "scores.csv")
        pyarrow.csv.write_csv(table, path)
        command = [sys.executable, "-m", "raypad", "metrics", path]
        seconds = fastest(lambda: subprocess.run(command, check=True, capture_output=True), repeats=5)
    print(f"{len(table):,} rows, 1,000 replicates, whole command: {seconds:.2f} s")


@contextmanager
def peaks(module: str | None = None) -> Iterator[dict[str, float]]:
    """The most memory in use, in GB, sampled five times a second. A task's figure leaves out the object store.

    The driver is this process, or its child that runs `module`.
    """
    gigabytes = {"driver": 0.0, "largest task": 0.0, "machine": 0.0}
    is_done = threading.Event()

    def sample_until_done() -> None:
        while not is_done.wait(0.2):
            for name, size in memory_in_use(module):
                gigabytes[name] = max(gigabytes[name], size / 1e9)

    threading.Thread(target=sample_until_done, daemon=True).start()
    try:
        yield gigabytes
    finally:
        is_done.set()


def memory_in_use(driver_module: str | None) -> Iterator[tuple[str, int]]:
    machine = psutil.virtual_memory()
    yield "machine", machine.total - machine.available
    this_process = psutil.Process()
    if driver_module is None:
        yield "driver", this_process.memory_info().rss
    for child in this_process.children(recursive=True):
        with suppress(psutil.Error):  # It may have ended since.
            memory = child.memory_info()
            if driver_module in child.cmdline():
                yield "driver", memory.rss
            if child.name().startswith("ray::"):
                yield "largest task", memory.rss - memory.shared


def time_on_ray(prefix: str, title: str, repeats: int = 2) -> float:
    config = MetricsConfig(scores=prefix, engine="ray", bootstrap=0)
    with peaks() as gigabytes:
        seconds = fastest(lambda: metrics(config), repeats)
    memory = ", ".join(f"{name} {size:.2f} GB" for name, size in gigabytes.items())
    print(f"{title}: {seconds:.1f} s; {memory}", flush=True)
    return seconds


@contextmanager
def two_nodes(folder: Path) -> Iterator[None]:
    """A cluster on this machine, which this process has joined."""
    import ray

    # Ray's sockets need a short path.
    ray_folder = tempfile.mkdtemp(prefix="rp")
    os.environ.update(servers.environment(ray_folder))
    with tempfile.TemporaryDirectory(dir=folder) as home, servers.ray_cluster(Path(home), 3 << 30) as cluster:
        ray.init(cluster.address, logging_level="ERROR", log_to_driver=False)
        yield
        ray.shutdown()
    shutil.rmtree(ray_folder)


def scaling(options: argparse.Namespace) -> None:
    """On Ray, some rows and ten times as many."""
    fewer_rows = options.rows or 10 * MILLION
    layouts = {
        "plain": {"rows_per_file": MILLION},
        "99% tied": {"rows_per_file": MILLION, "tied_share": 0.99},
        "small tables": {"rows_per_file": 10_000},
    }
    with two_nodes(options.folder):
        for title, layout in layouts.items():
            seconds = []
            for rows in (fewer_rows, 10 * fewer_rows):
                with score_files(options.folder, rows=rows, **layout) as prefix:
                    seconds.append(time_on_ray(prefix, f"{title}, {rows:,} rows"))
            print(f"  ten times the rows take {seconds[1] / seconds[0]:.1f}x the time")


def billion(options: argparse.Namespace) -> None:
    rows = options.rows or 1000 * MILLION
    with score_files(options.folder, rows=rows, rows_per_file=MILLION) as prefix, two_nodes(options.folder):
        time_on_ray(prefix, f"{rows:,} rows", repeats=1)


CASES = {
    "sklearn": against_scikit_learn,
    "pandas": against_pandas,
    "slices": many_slices,
    "command": small_command,
    "scaling": scaling,
    "billion": billion,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for temporary files; a billion rows need 30 GB")
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; else all")
    parser.add_argument("--rows", type=int, default=0, help="in place of a case's usual number")
    parser.add_argument("--slices", type=int, default=1000, help="for the case `slices`")
    parser.add_argument("--against", type=Path, help="another checkout of raypad, to time beside this one in `slices`")
    options = parser.parse_args()
    cases = options.cases or list(CASES)
    if unknown := set(cases) - set(CASES):
        parser.error(f"there is no case {', '.join(sorted(unknown))}")
    if len(cases) == 1:
        CASES[cases[0]](options)
        return

    flags = ["--rows", str(options.rows), "--slices", str(options.slices)]
    if options.against:
        flags += ["--against", options.against]
    # Each in a process of its own, so that one case's memory does not count against the next.
    for case in cases:
        subprocess.run([sys.executable, "-m", "benchmarks.reduce", options.folder, case, *flags], check=True)


if __name__ == "__main__":
    main()
