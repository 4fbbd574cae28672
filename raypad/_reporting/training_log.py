"""A training's epochs, on stderr and in MLflow as they end, and at last its model."""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from raypad._metrics.keys import AV_RANK, EER
from raypad._models.training_record import Epoch
from raypad._reporting.formatting import percent
from raypad._reporting.mlflow_client import Measurement, measured_now
from raypad._reporting.model_log import log_datasets, log_model
from raypad._reporting.tracking import Tracker
from raypad._runtime import files
from raypad._runtime.console import say
from raypad._store.plan import Dataset
from raypad.errors import RunError


class TrainingLog:
    """Training does not stop for MLflow: what it missed is sent with the next epoch.

    `run` is MLflow's id of the training, once there is one.
    """

    def __init__(self, tracker: Tracker | None, name: str, config: Mapping[str, Any]) -> None:
        self._tracker = tracker
        self._name = name
        self._config = config
        self._epochs_announced = 0
        self._epochs_logged = 0
        self.run: str | None = None

    def update(self, history: Sequence[Epoch]) -> None:
        new_epochs = history[self._epochs_announced :]
        if not new_epochs:
            return
        for epoch in new_epochs:
            say(_announcement(epoch))
        self._epochs_announced = len(history)
        with suppress(RunError):
            self._log(history)

    def finish(self, history: Sequence[Epoch], best: Epoch) -> None:
        self.update(history)
        self._log(history, best)

    def add_model(self, folder: str, datasets: Sequence[Dataset], register_as: str | None) -> str | None:
        """After `finish`. Gives the model's name in MLflow, as `--model` takes it."""
        if self._tracker is None or self.run is None:
            return None
        with self._tracker.session() as session:
            log_datasets(session, self.run, datasets)
            logged = log_model(session, self.run, folder, register_as)
        address = files.redacted(self._tracker.uri)
        news = "This very model was registered before" if logged.was_registered_before else "Logged the model to MLflow"
        say(f"{news}. Name it as: --model {shlex.quote(logged.uri)} --tracking-uri {shlex.quote(address)}")
        return logged.uri

    def abandon(self) -> None:
        if self._tracker and self.run:
            with suppress(RunError), self._tracker.session() as session:
                session.end_run(self.run, failed=True)

    def _log(self, history: Sequence[Epoch], best: Epoch | None = None) -> None:
        """The epochs that MLflow lacks. Giving the `best` one ends the run."""
        if self._tracker is None:
            return
        metrics = []
        for epoch in history[self._epochs_logged :]:
            metrics += _metrics_of(epoch)
        if best:
            metrics += _metrics_of_best(best)

        with self._tracker.session() as session:
            if self.run is None:
                self.run = session.start_run(self._name, {"raypad.kind": "training"})
            session.log_values(self.run, metrics, self._config)
            self._epochs_logged = len(history)
            if best:
                session.end_run(self.run)


def _announcement(epoch: Epoch) -> str:
    loss = "not finite" if epoch.loss is None else f"{epoch.loss:.3f}"
    if "iou" in epoch.rates:  # A card finder, not a detector.
        validation = f"IoU {epoch.rates['iou']:.3f}"
    else:
        validation = f"AV_rank {percent(epoch.rates.get(AV_RANK))}%, EER {percent(epoch.rates.get(EER))}%"
    return f"Epoch {epoch.epoch}: loss {loss}, validation {validation}"


def _metrics_of(epoch: Epoch) -> list[Measurement]:
    values = {"loss": epoch.loss, "images_per_second": epoch.images_per_second}
    values |= {f"validation/{rate}": value for rate, value in epoch.rates.items()}
    return measured_now(values.items(), step=epoch.epoch)


def _metrics_of_best(best: Epoch) -> list[Measurement]:
    values: dict[str, float] = {"best/epoch": best.epoch}
    values |= {f"best/{rate}": value for rate, value in best.rates.items()}
    return measured_now(values.items())
