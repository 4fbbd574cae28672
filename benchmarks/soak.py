"""A store's whole life on the local executor, with seeded kills at every stage: python -m benchmarks.soak

A life is a first tick (on an empty store, or on one of format 1), new shards, two ticks at once, an erasure and a
pruning. Each command is killed a few times with SIGKILL, and then left to finish. A stored score that is lost, an image
that is scored again or left after its erasure, and a rate that differs from the definitions' end it with an error.
"""

import argparse
import itertools
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow as pa

from raypad._datasets.packing import digest
from raypad._reporting import exports, page  # noqa: F401 - So that no forked command has to import them.
from raypad._store.runs import load_run
from raypad.erase import EraseConfig, erase
from raypad.metrics import rates
from raypad.rescore import RescoreConfig, rescore
from raypad.store import StoreConfig, store
from tests.erasure.searching import files_with, traces_of
from tests.support.commands import rates_of
from tests.support.data import grey_rows, python_model, write_dataset, write_shard
from tests.support.format1 import write_format1_store

COMPACTING = "compacting"
TAKING_OVER = "taking over format 1"
ELSEWHERE = "planning, hashing or publishing"
ERASING = "erasing"
PRUNING = "pruning"

# The functions that a stage's writes and removals come from.
_FUNCTIONS = {COMPACTING: {"_merge", "_take_apart"}, TAKING_OVER: {"_take"}}
# Each write is the opening of a draft, a renaming and a removal. So these also kill in the middle of one.
_STORAGE_EVENTS = ("open", "os.rename", "os.link", "os.remove")
_MOST_EVENTS = {COMPACTING: 14, TAKING_OVER: 14, ELSEWHERE: 40, ERASING: 40, PRUNING: 12}


def die_at(stage: str, event_number: int, folder: Path) -> None:
    """Have this process kill itself just before that change to a file in that stage."""
    events = itertools.count()

    def hook(event: str, arguments: tuple) -> None:
        if event not in _STORAGE_EVENTS or not str(arguments[0]).startswith(str(folder)):
            return
        if event == "open" and not arguments[2] & os.O_WRONLY:
            return
        callers = {frame.f_code.co_name for frame, _ in traceback.walk_stack(sys._getframe())}
        present_stages = {name for name, functions in _FUNCTIONS.items() if callers & functions}
        is_in_stage = stage in present_stages if stage in _FUNCTIONS else not present_stages
        if is_in_stage and next(events) == event_number:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


class Life:
    def __init__(self, folder: Path, seed: int, kills: Counter[str]) -> None:
        self.folder = folder
        self.random = random.Random(seed)
        self.kills = kills
        self.rows = grey_rows(48, seed, prefix="person")
        self.kept_scores: set[str] = set()
        write_dataset(folder / "d", self.rows, shards=8)
        # It notes each call, so that what is scored can be counted from outside.
        python_model(folder / "m", f"open('{folder}/calls', 'a').write('.')\ntime.sleep(0.004)\nreturn level")
        (folder / "calls").touch()

    def live(self) -> None:
        if self.random.random() < 0.5:
            write_format1_store(self.folder / "store", self.folder / "d", self.folder / "m")
            self.kill_repeatedly(self.tick, TAKING_OVER)
            self.finish_tick()
        else:
            self.kill_while_scoring()
            self.kill_repeatedly(self.tick, COMPACTING)
            self.finish_tick()

        self.add_shards("june")
        self.kill_while_scoring()
        self.kill_repeatedly(self.tick, COMPACTING)
        self.kill_repeatedly(self.tick, ELSEWHERE)
        self.finish_tick()

        self.add_shards("july")
        self.two_ticks_at_once()
        self.finish_tick()
        self.erase_someone()
        self.kill_repeatedly(self.prune, PRUNING)
        self.finish(self.prune)
        self.finish_tick()

    def add_shards(self, name: str) -> None:
        for number in range(6):
            rows = grey_rows(4, self.random.randrange(1 << 30), prefix=f"{name}{number}-")
            write_shard(self.folder / "d" / f"{name}{number}.parquet", rows)
            self.rows += rows

    def tick(self) -> None:
        """Its seed is new, so that it never counts as one with nothing new."""
        places = {"dataset": self.folder / "d", "model": self.folder / "m", "out": self.folder / "store"}
        rescore(RescoreConfig(**places, executor="local", actors=1, tracking=False, bootstrap=0, seed=os.getpid()))

    def prune(self) -> None:
        store(StoreConfig(store=self.folder / "store", keep=1, prune=True))

    def start(self, command: Callable[[], object], death: tuple[str, int] | None = None) -> multiprocessing.Process:
        def run() -> None:
            os.dup2(os.open(self.folder.with_suffix(".log"), os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
            if death:
                die_at(*death, self.folder)
            command()

        process = multiprocessing.get_context("fork").Process(target=run)
        process.start()
        return process

    def was_killed(self, process: multiprocessing.Process, stage: str) -> bool:
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL), self.folder.with_suffix(".log").read_text()[-3000:]
        self.kills[stage] += process.exitcode != 0
        return process.exitcode != 0

    def finish(self, command: Callable[[], object]) -> None:
        assert not self.was_killed(self.start(command), ELSEWHERE)

    def kill_repeatedly(self, command: Callable[[], object], stage: str) -> None:
        """The steps come in rising order, since a command that has finished leaves nothing to kill."""
        for event_number in sorted(self.random.choices(range(_MOST_EVENTS[stage]), k=6)):
            was_killed = self.was_killed(self.start(command, (stage, event_number)), stage)
            self.require_no_score_lost()
            if not was_killed:
                return

    def kill_while_scoring(self) -> None:
        """The driver or the worker, from outside. It ends when all is scored, before that is compacted."""
        victim = self.random.choice(["the driver, scoring", "a worker"])
        calls = self.calls() + self.random.randrange(1, 20)
        driver = self.start(self.tick, (COMPACTING, 0))
        while self.calls() < calls and driver.is_alive():
            time.sleep(0.002)
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(driver.pid)
            workers = [child for child in process.children() if "serve" in " ".join(child.cmdline())]
            for killed in workers if victim == "a worker" else [process]:
                killed.kill()
                self.kills[victim] += 1
        driver.join()
        assert driver.exitcode in (0, -signal.SIGKILL), self.folder.with_suffix(".log").read_text()[-3000:]
        self.require_no_score_lost()
        while not self.kept_scores >= self.digests():
            self.was_killed(self.start(self.tick, (COMPACTING, self.random.randrange(12))), COMPACTING)
            self.require_no_score_lost()

    def two_ticks_at_once(self) -> None:
        doomed = self.start(self.tick, (COMPACTING, self.random.randrange(_MOST_EVENTS[COMPACTING])))
        self.finish(self.tick)
        self.was_killed(doomed, "compacting, beside another run")
        self.require_no_score_lost()

    def erase_someone(self) -> None:
        subject = self.random.choice(self.rows)["subject"]
        gone = [row for row in self.rows if row["subject"] == subject]
        self.rows = [row for row in self.rows if row not in gone]
        places = {"dataset": self.folder / "d", "out": self.folder / "store"}

        def command() -> None:
            erase(EraseConfig(**places, subject=subject, tracking=False, yes=True))

        self.kill_repeatedly(command, ERASING)
        self.finish(command)
        traces = [*traces_of(gone), *(row["filename"] for row in gone)]
        assert not files_with(traces, *places.values()), files_with(traces, *places.values())
        self.finish_tick()

    def finish_tick(self) -> None:
        """It must find every score in the store."""
        calls = self.calls()
        self.finish(self.tick)
        assert self.calls() == calls
        table = {column: [row[column] for row in self.rows] for column in ("filename", "label", "country", "level")}
        (result,) = load_run(str(self.folder / "store")).run.results
        assert rates_of(result) == rates_of(rates(table, column="score=level", bootstrap=0))

    def calls(self) -> int:
        return (self.folder / "calls").stat().st_size

    def digests(self) -> set[str]:
        return {digest(row["image"]) for row in self.rows}

    def require_no_score_lost(self) -> None:
        """Read without raypad's help, from tables of either format."""
        stored = set()
        for path in self.folder.glob("store/scores/*/*.arrow"):
            table = pa.ipc.open_file(path.read_bytes()).read_all()
            stored.update(table["raypad.Image" if "-" in path.name else "image_sha256"].to_pylist())
        assert stored >= self.kept_scores & self.digests()
        self.kept_scores = stored


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    kills: Counter[str] = Counter()
    started = time.monotonic()
    for seed in itertools.count(arguments.seed):
        with tempfile.TemporaryDirectory() as temporary:
            Life(Path(temporary, "life"), seed, kills).live()
        print(f"{time.monotonic() - started:4.0f} s  seed {seed} held, {kills.total()} kills so far", flush=True)
        if kills.total() >= arguments.kills:
            break
    print(dict(kills))


if __name__ == "__main__":
    main()
