"""`--per` and `--fuse` beside the plain reduce of the same rows: python -m benchmarks.transforms FOLDER [CASE ...]"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.reduce import MILLION, TimedProcess, as_users_write_it, random_scores, time_python

FRAMES_PER_CLIP = 10
CLIPS_PER_SUBJECT = 10


def frames(rows: int, seed: int) -> pa.Table:
    """A clip's frames follow each other, and share its label, country and subject."""
    clip_numbers = np.arange(rows) // FRAMES_PER_CLIP
    clips = random_scores(int(clip_numbers[-1]) + 1, seed=seed).take(clip_numbers)
    table = with_noise(as_users_write_it(clips), seed)
    table = table.append_column("clip", numbered("videos/clip_", clip_numbers))
    return table.append_column("subject", numbered("person_", clip_numbers // CLIPS_PER_SUBJECT))


def numbered(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def with_noise(table: pa.Table, seed: int) -> pa.Table:
    scores = table["score"].to_numpy() + np.random.default_rng([seed, 1]).standard_normal(len(table))
    return table.set_column(table.column_names.index("score"), "score", pa.array(scores))


def shuffled(table: pa.Table) -> pa.Table:
    return table.take(np.random.default_rng(0).permutation(len(table)))


def written(table: pa.Table, folder: Path, name: str) -> Path:
    path = folder / f"{name}.parquet"
    pq.write_table(table, path)
    return path


def side_by_side(title: str, plain: Sequence[object], variants: Sequence[str], options: argparse.Namespace) -> None:
    """The whole command without and with each of the `variants`, in turns. The least CPU time of each counts."""
    command = ["-m", "raypad", "metrics", *plain, "--json", "--bootstrap", options.bootstrap]
    runs: dict[str, list[TimedProcess]] = {flags: [] for flags in ("", *variants)}
    for _ in range(options.repeats):
        for flags, timings in runs.items():
            timings.append(time_python([*command, *flags.split()]))
    best = {flags: min(timings, key=lambda run: run.cpu_seconds) for flags, timings in runs.items()}
    print(f"{title}: plain {best['']}")
    for flags in variants:
        print(
            f"  {flags}: {best[flags]}, {best[flags].cpu_seconds / best[''].cpu_seconds:.1f}x the CPU time", flush=True
        )


def per(table: pa.Table, folder: Path, options: argparse.Namespace) -> None:
    side_by_side("Frames in order", [written(table, folder, "a")], ["--per clip", "--per clip:median"], options)


def per_shuffled(table: pa.Table, folder: Path, options: argparse.Namespace) -> None:
    side_by_side("Frames in random order", [written(shuffled(table), folder, "a")], ["--per clip"], options)


def fuse(table: pa.Table, folder: Path, options: argparse.Namespace) -> None:
    files = [written(table, folder, "a"), written(with_noise(table, 1), folder, "b")]
    side_by_side("Two models in one order", files, ["--fuse both=a+b"], options)


def fuse_shuffled(table: pa.Table, folder: Path, options: argparse.Namespace) -> None:
    files = [written(table, folder, "a"), written(shuffled(with_noise(table, 1)), folder, "b")]
    side_by_side("Two models in different orders", files, ["--fuse both=a+b"], options)


def fit(table: pa.Table, folder: Path, options: argparse.Namespace) -> None:
    development = frames(len(table), seed=2)
    arguments: list[object] = [written(table, folder, "a"), written(with_noise(table, 1), folder, "b")]
    arguments += ["--dev", f"a={written(development, folder, 'a-dev')}"]
    arguments += ["--dev", f"b={written(with_noise(development, 3), folder, 'b-dev')}"]
    side_by_side("Two models, with a development set as large", arguments, ["--fuse both=a+b:fit"], options)


CASES = {case.__name__: case for case in (per, per_shuffled, fuse, fuse_shuffled, fit)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the score files")
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; by default all")
    parser.add_argument("--rows", type=int, default=10 * MILLION)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--bootstrap", type=int, default=0)
    options = parser.parse_args()
    table = frames(options.rows, seed=0)
    print(f"{options.rows:,} rows a model, {FRAMES_PER_CLIP} frames a clip, {options.bootstrap} replicates")
    for name in options.cases or CASES:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            CASES[name](table, Path(folder).resolve(), options)


if __name__ == "__main__":
    main()
