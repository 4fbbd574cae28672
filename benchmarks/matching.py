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

FILES = 100


def write_comparisons(folder: Path, people: int) -> None:
    """Scores are normal, and genuine ones are five standard deviations higher."""
    names = pa.array(map(str, range(people)))
    everyone = np.arange(people, dtype=np.int32)
    for number, probes_in_file in enumerate(np.array_split(everyone, FILES)):
        probes = probes_in_file.repeat(people)
        references = np.tile(everyone, len(probes_in_file))
        scores = np.random.default_rng(number).standard_normal(len(probes))
        scores[probes == references] += 5
        probe_names = pa.DictionaryArray.from_arrays(probes, names)
        columns = {
            "probe_subject": probe_names,
            "probe": probe_names,
            "reference_subject": pa.DictionaryArray.from_arrays(references, names),
            "country": pa.DictionaryArray.from_arrays(probes % len(COUNTRIES), COUNTRIES),
            "score": scores,
        }
        pq.write_table(pa.table(columns), folder / f"{number}.parquet")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--people", type=int, default=10_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as scores_folder:
        write_comparisons(Path(scores_folder), arguments.people)
        with two_nodes(arguments.folder), peaks() as peak_gigabytes:
            started = time.perf_counter()
            (result,) = matching(MatchingConfig(scores=scores_folder, engine="ray")).results
            seconds = time.perf_counter() - started
            print(f"{arguments.people**2:,} comparisons: {seconds:.0f} s; EER {result.overall.eer:.2%}")
            print(", ".join(f"{process} {size:.2f} GB" for process, size in peak_gigabytes.items()))


if __name__ == "__main__":
    main()
