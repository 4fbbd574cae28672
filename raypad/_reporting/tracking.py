"""MLflow: one run per model and dataset, logged from the driver once the results are safe."""

import json
import logging
import os
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from raypad._metrics.detail import Detail
from raypad._reporting.escaping import as_key
from raypad._runtime import files
from raypad._runtime.console import say
from raypad._runtime.options import ServiceOptions
from raypad.errors import InputError, RunError, TrackingError
from raypad.results import Gate, Rates, Result, Run, Slice

_LONGEST_VALUE = 6000


@dataclass(frozen=True)
class Tracker:
    """`artifacts` is where a new experiment keeps them when no server decides."""

    uri: str
    experiment: str
    artifacts: str

    @contextmanager
    def session(self) -> Iterator[tuple[Any, str]]:
        """Yield a client and the experiment's id. Whatever MLflow raises becomes a RunError."""
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # Its own seven take minutes to give up.
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        from boto3.exceptions import Boto3Error
        from filelock import FileLock
        from mlflow import MlflowClient, MlflowException
        from sqlalchemy.exc import SQLAlchemyError

        logging.getLogger("mlflow").setLevel(logging.WARNING)
        database = self.uri.removeprefix("sqlite:///")
        faults: tuple[type[Exception], ...] = (MlflowException, SQLAlchemyError, Boto3Error, ImportError)
        faults += files.s3_faults()
        try:
            # Two processes that create one SQLite database collide.
            with FileLock(f"{database}.lock") if database != self.uri else nullcontext():
                client = MlflowClient(self.uri)
                experiment = self._experiment_id(client)
            yield client, experiment
        except faults as error:
            cause = " ".join(str(error).split())[:300]
            raise RunError(files.redacted(f"MLflow at {self.uri} failed ({cause}).")) from None

    def _experiment_id(self, client: Any) -> str:
        from mlflow import MlflowException

        if existing := client.get_experiment_by_name(self.experiment):
            return str(existing.experiment_id)
        served = self.uri.startswith(("http://", "https://", "databricks"))
        try:
            return str(client.create_experiment(self.experiment, None if served else self.artifacts))
        except MlflowException:
            if created_meanwhile := client.get_experiment_by_name(self.experiment):
                return str(created_meanwhile.experiment_id)
            raise

    def log(self, run: Run, details: Sequence[Detail], artifacts: Mapping[str, bytes], parent: str | None) -> None:
        try:
            with self.session() as (client, experiment), _folder_of(artifacts) as folder:
                above = None
                if parent:
                    tags = {"raypad.run": run.run, "raypad.kind": parent, **_gate_tags(run.gates)}
                    above = client.create_run(experiment, tags=tags, run_name=f"{parent} {run.run}").info.run_id
                logged = [
                    _log_result(client, experiment, run, result, detail, above)
                    for result, detail in zip(run.results, details, strict=True)
                ]
                for run_id in [above] if above else logged:
                    client.log_artifacts(run_id, folder)
                for run_id in filter(None, [*logged, above]):
                    client.set_terminated(run_id)
        except RunError as error:
            raise TrackingError(f"{error} The results are written. Run again to log them.", run) from None
        say(f"Logged to MLflow at {files.redacted(self.uri)}")

    def log_plain(
        self,
        name: str,
        tags: Mapping[str, str],
        parameters: Mapping[str, Any],
        metrics: Iterable[tuple[str, float | None]],
        files: Mapping[str, bytes],
    ) -> None:
        """One finished run."""
        with self.session() as (client, experiment), _folder_of(files) as folder:
            run_id = client.create_run(experiment, tags=dict(tags), run_name=name[:250]).info.run_id
            client.log_batch(run_id, _metrics_of(metrics), parameters_of(parameters))
            client.log_artifacts(run_id, folder)
            client.set_terminated(run_id)


@contextmanager
def _folder_of(files: Mapping[str, bytes]) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        for name, data in files.items():
            Path(folder, name).write_bytes(data)
        yield folder


def _metrics_of(values: Iterable[tuple[str, float | None]]) -> list[Any]:
    from mlflow.entities import Metric

    now = int(time.time() * 1000)
    return [Metric(key, value, now, 0) for key, value in values if value is not None]


def tracker_for(options: ServiceOptions, store: str) -> Tracker | None:
    if not options.tracking:
        return None
    uri = options.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
    if uri and ("://" not in uri or uri.startswith("file:")) and not uri.startswith("databricks"):
        raise InputError(f"MLflow cannot track to the folder {uri}. Give a server's URL, or sqlite:///FILE.")
    if not uri and not files.is_local(store):
        raise InputError(
            f"{files.redacted(store)} is remote, so it cannot hold MLflow's database. "
            "Give --tracking-uri, set MLFLOW_TRACKING_URI, or pass --no-tracking."
        )
    return Tracker(uri or f"sqlite:///{store}/mlflow.db", options.experiment, f"{store}/mlflow-artifacts")


def parameters_of(values: Mapping[str, Any]) -> list[Any]:
    from mlflow.entities import Param

    return [Param(key, str(value)[:_LONGEST_VALUE]) for key, value in values.items() if value != []]


def _gate_tags(gates: Sequence[Gate]) -> dict[str, str]:
    failed = ", ".join(dict.fromkeys(gate.name for gate in gates if not gate.passed))[:_LONGEST_VALUE]
    return {"raypad.status": "gate_failed", "raypad.failed_gates": failed} if failed else {"raypad.status": "ok"}


def _log_result(client: Any, experiment: str, run: Run, result: Result, detail: Detail, parent: str | None) -> str:
    from mlflow.entities import Dataset, DatasetInput, InputTag, Metric

    own = [gate for gate in run.gates if gate.model == result.model and gate.dataset in ("", result.dataset)]
    names = {name for by, slices in result.by.items() for name in (by, *slices)} | set(result.overall.species)
    tags = {
        "raypad.run": run.run,
        **_gate_tags(own),
        "mlflow.parentRunId": parent or "",
        "raypad.signature": result.signature,
        "raypad.training_run": result.provenance.get("training_run", ""),
        "raypad.unranked": result.unranked or "",
        "raypad.keys": json.dumps({as_key(n): n for n in sorted(names) if as_key(n) != n}, ensure_ascii=False),
    }
    parameters = (
        {
            key: value
            for key, value in run.config.items()
            if key not in ("model", "submission", "dataset", "scores", "report", "sandbox")
        }
        | {f"{key}_location" if key in ("model", "dataset") else key: value for key, value in result.provenance.items()}
        | {"model": result.model, "dataset": result.dataset, "higher": result.higher}
        | {f"version.{library}": version for library, version in run.versions.items()}
    )
    source = result.provenance.get("dataset") or result.provenance["scores"]
    digest = result.provenance.get("dataset_fingerprint") or result.provenance["scores_fingerprint"]
    profile = json.dumps({"num_rows": result.images.total})
    dataset = Dataset(result.dataset[:500], digest, "raypad", json.dumps({"uri": source}), profile=profile)

    tags = {key: value[:_LONGEST_VALUE] for key, value in tags.items() if value}
    run_id = client.create_run(experiment, tags=tags, run_name=f"{result.model} on {result.dataset}"[:250]).info.run_id
    over_time = [
        Metric(f"history/{name}", value, int(datetime.fromisoformat(past.created).timestamp() * 1000), step)
        for step, past in enumerate(detail.history)
        for name, value in past.rates.items()
    ]
    client.log_batch(
        run_id,
        metrics=_metrics_of(_metrics(result)) + over_time,
        params=parameters_of(parameters),
    )
    client.log_inputs(run_id, [DatasetInput(dataset, [InputTag("mlflow.data.context", "evaluation")])])
    return str(run_id)


def _metrics(result: Result) -> Iterator[tuple[str, float | None]]:
    yield "rank", result.rank
    yield from (
        (f"images/{name}", getattr(result.images, name))
        for name in ("total", "failed", "excluded", "whole_frame", "seen_in_training")
    )
    yield from ((f"execution/{name}", value) for name, value in result.execution if not isinstance(value, list | dict))
    yield from ((f"execution/time/{stage}", share) for stage, share in result.execution.time_shares.items())
    yield from ((f"drift/{name}", value) for name, value in result.drift or ())
    yield from _of_slice("", result.overall)
    for name, (low, high) in result.overall.pooled.intervals.items() if result.overall.pooled else ():
        yield from ((f"interval/{name}/low", low), (f"interval/{name}/high", high))
    for breakdown, slices in result.by.items():
        for value, rates in slices.items():
            yield from _of_slice(f"by/{as_key(breakdown)}/{as_key(value)}/", rates)
        for name, found in result.differentials.get(breakdown, {}).items():
            yield from ((f"differential/{as_key(breakdown)}/{name}/{kind}", value) for kind, value in found)


def _of_slice(prefix: str, rates: Slice) -> Iterator[tuple[str, float | None]]:
    yield from ((prefix + name, getattr(rates, name)) for name in ("bona_fide", "attacks", "bpnrr"))
    yield from ((f"{prefix}species/{as_key(name)}/apnrr", value) for name, value in rates.apnrr.items())
    views: dict[str, Rates | None] = {"": rates.pooled, "worst_species/": rates.worst_species}
    views |= {f"species/{as_key(name)}/": each for name, each in rates.species.items()}
    for view, found in views.items():
        yield from ((prefix + view + name, value) for name, value in (found.values() if found else {}).items())
    for name, at in rates.at.items():
        yield from ((f"{prefix}at/{name}/{rate}", getattr(at, rate)) for rate in ("apcer", "bpcer", "acer", "hter"))
