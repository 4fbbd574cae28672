"""`raypad doctor`: whether a cluster will work, and what will slow it down."""

import secrets
import socket
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Literal

from raypad._doctor import checks
from raypad._doctor.checks import run_check
from raypad._doctor.examination import Examination, examine, examine_on_ray
from raypad._doctor.findings import Check, Diagnosis, NodeDiagnosis, Speed
from raypad._reporting.tracking import tracker_for
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._runtime.console import counted
from raypad._runtime.names import named
from raypad._runtime.nodes import this_machine
from raypad._runtime.options import ColumnOptions, Location, ServiceOptions, option
from raypad._scoring.options import ScoringOptions
from raypad._scoring.profiles import fast_gpu_profile, settle_device
from raypad._store.fingerprints import versions
from raypad._store.plan import Unit, plan_dataset
from raypad.errors import InputError, RunError

__all__ = ["Check", "Diagnosis", "DoctorConfig", "NodeDiagnosis", "Speed", "doctor"]

_TIMED_UNITS = 16


class DoctorConfig(ServiceOptions, ColumnOptions):
    """Check that each kind of node can score, and measure which stage is its slowest."""

    dataset: Location | None = option(None, "DATASET", "Read these Parquet shards, and time the reading.")
    out: Location | None = option(None, "STORE", "Try conditional writes here. Nothing is left behind.")
    device: Literal["auto", "cpu", "cuda"] = option("auto", "", "What runs will use. cuda waits for a GPU node.")
    decoder: Literal["auto", "nvimgcodec", "torchvision"] = option("auto", "", "For JPEGs on a GPU.")
    sandbox: bool = option(True, "", "Check that submissions can be confined.")


def doctor(config: DoctorConfig) -> Diagnosis:
    """With no cluster to join, it examines this machine, and starts no Ray."""
    store = files.output(config.out) if config.out else None
    listing_check, units = _list_dataset(config)
    store_check = _check_store(store)
    driver_checks = [listing_check, store_check, _check_mlflow(config, store)]

    examination = Examination(
        driver_versions=versions(),
        gpu_profile=None if config.device == "cpu" else fast_gpu_profile(config.decoder),
        sandbox=config.sandbox,
        units=units[:_TIMED_UNITS],
        store=store if store_check.status == "ok" else None,
        drivers_file=f"{store}/.doctor-{secrets.token_hex(8)}",
    )
    workers: list[NodeDiagnosis] = []
    with ExitStack() as stack:
        if examination.store:
            files.write(examination.drivers_file, b"")
            stack.callback(files.remove, examination.drivers_file)
        try:
            workers = _examine_workers(config, examination)
        except (InputError, RunError) as error:
            driver_checks.append(Check("nodes", "failed", str(error)))
    return Diagnosis([NodeDiagnosis("driver", socket.gethostname(), driver_checks), *workers])


def _examine_workers(config: DoctorConfig, examination: Examination) -> list[NodeDiagnosis]:
    with Cluster.from_options(config) as cluster:
        if cluster.is_fixed and not config.address:
            machine = this_machine()
            if config.device == "cuda":  # The checks then say why the GPU cannot be seen.
                machine = replace(machine, gpus=machine.gpus or 1)
            return [examine(examination, machine)]
        device = settle_device(ScoringOptions(device=config.device), cluster)
        cluster.wait_for([{"GPU": 1} if device == "cuda" else {"CPU": 1}], "task")
        return examine_on_ray(examination, cluster.nodes())


def _list_dataset(config: DoctorConfig) -> tuple[Check, Sequence[Unit]]:
    if not config.dataset:
        return Check("dataset", "skipped", "give --dataset"), []
    ((name, uri),) = named([config.dataset]).items()
    try:
        dataset = plan_dataset(name, [uri], config._renames(), None)
    except (InputError, RunError) as error:
        return Check("dataset", "failed", str(error)), []
    return Check("dataset", "ok", f"{counted(dataset.rows, 'image')} at {dataset.location}"), dataset.units


def _check_store(store: str | None) -> Check:
    if not store:
        return Check("store", "skipped", "give --out")
    return run_check("store", lambda: checks.conditional_writes(store))


def _check_mlflow(config: DoctorConfig, store: str | None) -> Check:
    """Only the driver logs. A database that a run would make in a local store is tried in a temporary folder."""
    if not config.tracking:
        return Check("mlflow", "skipped", "--no-tracking")

    def check() -> str:
        with tempfile.TemporaryDirectory() as folder:
            tracker = tracker_for(config, store if store and not files.is_local(store) else folder)
            assert tracker
            detail = checks.mlflow(tracker)
            return "runs will be logged to mlflow.db in the store" if folder in tracker.uri else detail

    return run_check("mlflow", check)


if __name__ == "__main__":
    from raypad._cli.main import run_as

    run_as("doctor")
