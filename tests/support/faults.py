"""Real faults, injected into a job whose results must then equal an undisturbed run's."""

import json
import os
import signal
import subprocess
import time
import uuid
from collections import Counter
from contextlib import contextmanager, suppress

import psutil
import pyarrow.parquet as pq

from raypad._runtime import files
from raypad._store.runs import complete_runs, rows_name
from raypad.metrics import rates
from tests.support.commands import command, rates_of
from tests.support.data import grey_rows, python_model, write_csv, write_dataset, write_files
from tests.support.servers import command_line, kill_tree, wait_until


class Job:
    """A dataset of 24 shards and a model that takes a few seconds over it. `prefix` is a folder or a bucket.

    With no `cluster`, the job runs in local processes.
    """

    def __init__(self, cluster, prefix, folder, random):
        self.cluster = cluster
        self.prefix = prefix
        self.folder = folder
        self.random = random
        self.rows = grey_rows(240)
        self.kills = Counter()
        write_dataset(f"{prefix}/d", self.rows, 24)
        python_model(f"{prefix}/m", "time.sleep(0.03)\nreturn level")
        table = {key: [row[key] for row in self.rows] for key in ("filename", "label", "country", "subject", "level")}
        self.expected = rates_of(rates(table, column="score=level", bootstrap=200))
        self.renew()

    def renew(self):
        self.store = f"{self.prefix}/store-{uuid.uuid4().hex[:8]}"

    @contextmanager
    def started(self, *arguments):
        self.log = self.folder / f"{uuid.uuid4().hex[:8]}.log"
        with self.log.open("w") as log:
            process = subprocess.Popen(command(*arguments), stdout=log, stderr=log, start_new_session=True)
        try:
            yield process
        finally:
            kill_tree(process)

    def evaluating(self, *more):
        places = ("--dataset", f"{self.prefix}/d", "--model", f"{self.prefix}/m", "--out", self.store)
        joined = ("--address", self.cluster.address) if self.cluster and "--address" not in more else ()
        return self.started("evaluate", *places, *joined, "--device", "cpu", "--no-tracking", "--bootstrap", 200, *more)

    def tables(self):
        return [name for name in files.list_files(f"{self.store}/scores") if name.endswith(".arrow")]

    def until_scored(self, driver, most=14):
        """Waits for a seeded number of further tables."""
        goal = min(24, len(self.tables()) + self.random.randint(1, most))
        wait_until(lambda: len(self.tables()) >= goal or driver.poll() is not None, f"{goal} tables")
        time.sleep(self.random.uniform(0, 0.25))

    def actors(self, *others):
        return self.cluster.actors("ScoringActor", *others)

    def finished(self, driver):
        assert driver.wait(400) == 0, self.log.read_text()
        self.check()

    def finish(self):
        with self.evaluating() as driver:
            self.finished(driver)

    def check(self):
        """Every finished run has the undisturbed rates, and each row once with its own score."""
        runs = complete_runs(self.store)
        assert runs
        for run in runs:
            (result,) = json.loads(files.read(f"{self.store}/runs/{run}/results.json"))["results"]
            assert rates_of(result) == self.expected
            table = read_all(f"{self.store}/runs/{run}/rows/{rows_name('m', 'd')}")
            found = sorted(zip(table["filename"].to_pylist(), table["score"].to_pylist(), strict=True))
            assert found == [(row["filename"], row["level"]) for row in self.rows]


def read_all(prefix):
    filesystem, path = files.filesystem(prefix)
    return pq.read_table(path, filesystem=filesystem)


def until_files(prefix, count, process):
    wait_until(lambda: len(files.list_files(prefix)) >= count or process.poll() is not None, prefix, pause=0.002)


def kill_actors(job):
    with job.evaluating() as driver:
        for _ in range(4):
            job.until_scored(driver, most=4)
            if actors := job.actors():
                with suppress(psutil.NoSuchProcess):
                    job.random.choice(actors).kill()
                    job.kills["actor"] += 1
        job.finished(driver)


def kill_a_node(job):
    with (
        job.cluster.node(f"--address={job.cluster.address}", "--object-store-memory=100000000") as node,
        job.evaluating() as driver,
    ):
        wait_until(lambda: len(job.actors(node)) > len(job.actors()), "an actor on the extra node")
        job.until_scored(driver, most=8)
        job.kills["node"] += driver.poll() is None
        kill_tree(node)
        job.finished(driver)


def kill_the_driver(job):
    """While it scores, and then at seeded moments of reducing and publishing."""
    for _ in range(3):
        if len(job.tables()) < 20:
            with job.evaluating() as driver:
                job.until_scored(driver, most=5)
                job.kills["driver, scoring"] += driver.poll() is None
    job.finish()
    for part in ("plans", "runs", "runs"):
        before = len(files.list_files(f"{job.store}/{part}"))
        with job.evaluating("--engine", "ray") as driver:
            # A plan is written just before the reduce, and the rows during it.
            goal = before + (job.random.randint(1, 4) if part == "runs" else 1)
            until_files(f"{job.store}/{part}", goal, driver)
            if part == "plans":
                time.sleep(job.random.uniform(0, 2))
            job.kills["driver, reducing or publishing"] += driver.poll() is None
    job.finish()


def delivery(job):
    source = job.folder / uuid.uuid4().hex[:8]
    write_files(source, {row["filename"]: row["image"] for row in job.rows})
    return write_csv(source / "m.csv", [{key: row[key] for key in ("filename", "label")} for row in job.rows])


def check_ingested(job, dataset):
    table = read_all(dataset)
    found = sorted(zip(table["filename"].to_pylist(), table["image"].to_pylist(), strict=True))
    assert found == [(row["filename"], row["image"]) for row in job.rows]


def kill_an_ingest(job):
    dataset = f"{job.store}-data"
    ingest = ("ingest", delivery(job), "--out", dataset, "--shard-mb", 0.0001)
    for _ in range(5):
        goal = len(files.list_files(dataset)) + job.random.randint(1, 25)
        with job.started(*ingest) as process:
            until_files(dataset, goal, process)
            job.kills["ingest"] += process.poll() is None
    with job.started(*ingest) as process:
        assert process.wait(100) == 0, job.log.read_text()
    check_ingested(job, dataset)


def two_at_once(job):
    """Two ingests into one dataset, packed differently, and two runs on one store."""
    dataset = f"{job.store}-data"
    ingest = ("ingest", delivery(job), "--out", dataset, "--shard-mb")
    with job.started(*ingest, 0.0003) as first, job.started(*ingest, 0.0005) as second:
        assert (first.wait(100), second.wait(100)) == (0, 0), job.log.read_text()
    check_ingested(job, dataset)
    with job.evaluating("--actors", 1) as first, job.evaluating("--actors", 1) as second:
        assert first.wait(200) == 0
        job.finished(second)


def interrupt(job, send, *flags):
    """The run ends without a traceback or a native stack dump, and all of its processes go."""
    with job.evaluating(*flags) as driver:
        job.until_scored(driver, most=4)
        family = psutil.Process(driver.pid).children(recursive=True)
        send(driver.pid)
        assert driver.wait(60) == 1, job.log.read_text()
        assert job.log.read_text().split()[-1] == "Aborted!", job.log.read_text()
        assert "Traceback" not in job.log.read_text(), job.log.read_text()
        wait_until(lambda: not any(map(command_line, family)), "every process to end", 30)
    return family


def press_ctrl_c(job):
    """On a private cluster."""
    family = interrupt(job, lambda driver: os.killpg(driver, signal.SIGINT), "--address", "local")
    assert len(family) > 4
    job.finish()


def terminate(job):
    """As Kubernetes and `ray job stop` do."""
    interrupt(job, lambda driver: os.kill(driver, signal.SIGTERM))
    job.finish()


def replace_a_shard(job):
    with job.evaluating("--actors", 1) as driver:
        job.until_scored(driver, most=2)
        original = {name: files.read(file.uri) for name, file in files.list_files(f"{job.prefix}/d").items()}
        write_dataset(f"{job.prefix}/d", grey_rows(240, seed=1), 24)
        assert driver.wait(100) == 1
    assert "was replaced during the run" in job.log.read_text()
    assert not complete_runs(job.store)
    write_files(f"{job.prefix}/d", original)
    job.finish()
