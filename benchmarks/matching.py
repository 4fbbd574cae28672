"""100 million comparisons on two Ray nodes: python -m benchmarks.matching FOLDER [--people N]

Each of N people has one probe, which is compared with all N. Everything is computed but transactions.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.reduce import COUNTRIES, peaks, two_nodes
from raypad.matching import MatchingConfig, matching


def write(folder: Path, people: int) -> None:
    names, coded = pa.array(map(str, range(people))), pa.DictionaryArray.from_arrays
    for at, probes in enumerate(np.array_split(np.arange(people, dtype=np.int32), 100)):
        a, b = probes.repeat(people), np.tile(np.arange(people, dtype=np.int32), len(probes))
        score = np.random.default_rng(at).standard_normal(len(a)) + 5 * (a == b)
        columns = {"probe_subject": coded(a, names), "probe": coded(a, names), "reference_subject": coded(b, names)}
        pq.write_table(
            pa.table(columns | {"country": coded(a % 4, COUNTRIES), "score": score}), folder / f"{at}.parquet"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--people", type=int, default=10_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as prefix:
        write(Path(prefix), arguments.people)
        with two_nodes(arguments.folder), peaks() as memory:
            started = time.perf_counter()
            (result,) = matching(MatchingConfig(scores=prefix, engine="ray")).results
            seconds = time.perf_counter() - started
            print(f"{arguments.people**2:,} comparisons: {seconds:.0f} s; EER {result.overall.eer:.2%}")
            print(", ".join(f"{name} {size:.2f} GB" for name, size in memory.items()))
