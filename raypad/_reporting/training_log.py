"""A training's epochs, on stderr and in MLflow as they end."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from raypad._models.training_record import Epoch
from raypad._reporting.formatting import percent
from raypad._reporting.tracking import Tracker, parameters_of
from raypad._runtime.console import say
from raypad.errors import RunError


class TrainingLog:
    """Training does not stop for MLflow: what it missed is sent with the next epoch."""

    def __init__(self, tracker: Tracker | None, name: str, config: Mapping[str, Any]) -> None:
        self._tracker, self._name, self._config = tracker, name, config
        self._said = self._logged = 0
        self.run: str | None = None

    def update(self, history: Sequence[Epoch]) -> None:
        if len(history) > self._said:
            for each in history[self._said :]:
                rates = f"AV_rank {percent(each.rates.get('av_rank'))}%, EER {percent(each.rates.get('eer'))}%"
                rates = f"IoU {each.rates['iou']:.3f}" if "iou" in each.rates else rates
                loss = "not finite" if each.loss is None else f"{each.loss:.3f}"
                say(f"Epoch {each.epoch}: loss {loss}, validation {rates}")
            self._said = len(history)
            with suppress(RunError):
                self._log(history)

    def finish(self, history: Sequence[Epoch], best: Epoch) -> None:
        self.update(history)
        self._log(history, {"best/epoch": best.epoch} | {f"best/{name}": value for name, value in best.rates.items()})

    def abandon(self) -> None:
        if self._tracker and self.run:
            with suppress(RunError), self._tracker.session() as (client, _):
                client.set_terminated(self.run, "FAILED")

    def _log(self, history: Sequence[Epoch], final: Mapping[str, float] | None = None) -> None:
        if self._tracker is None:
            return
        with self._tracker.session() as (client, experiment):
            from mlflow.entities import Metric

            if self.run is None:
                self.run = client.create_run(
                    experiment, tags={"raypad.kind": "training"}, run_name=self._name
                ).info.run_id
            now, metrics = int(time.time() * 1000), []
            for each in history[self._logged :]:
                values = {"loss": each.loss, "images_per_second": each.images_per_second}
                values |= {f"validation/{name}": value for name, value in each.rates.items()}
                metrics += [Metric(key, value, now, each.epoch) for key, value in values.items() if value is not None]
            metrics += [Metric(key, value, now, 0) for key, value in (final or {}).items()]
            client.log_batch(self.run, metrics, parameters_of(self._config))
            self._logged = len(history)
            if final:
                client.set_terminated(self.run)
