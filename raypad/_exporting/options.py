"""The options of `raypad export`."""

from fractions import Fraction
from typing import Self

from pydantic import model_validator

from raypad._metrics.keys import RateKey
from raypad._runtime.options import ClusterOptions, ColumnOptions, ExecutorOptions, Location, Share, option


class ThresholdOptions(ColumnOptions, ExecutorOptions, ClusterOptions):
    """Which threshold a model is exported with, and where its rates are measured."""

    dataset: Location | None = option(
        None, "FOLDER|DATASET", "Check the export on these photos. If they have labels, measure the rates on them too."
    )
    run: Location | None = option(None, "RUN|STORE", "Take the threshold and its rates from a run of this model.")
    run_dataset: str | None = option(None, "NAME", "Of a run with several datasets, the one to use.")
    bpcer: Share | None = option(None, "RATE", "Choose the threshold where BPCER is at most RATE, as 0.01 or 1%.")
    ap: int | None = option(None, "N", "Choose the threshold where APCER is at most 1/N.", ge=1)
    threshold: float | None = option(None, "X", "Use this threshold, on the model's own scale.")
    tracking_uri: str | None = option(None, "URI", "The MLflow that a models:/ name is in, else MLFLOW_TRACKING_URI.")

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if sum(choice is not None for choice in (self.bpcer, self.ap, self.threshold)) > 1:
            raise ValueError("An export has one threshold. Give only one of --bpcer, --ap and --threshold")
        if self.run_dataset and not self.run:
            raise ValueError("--run-dataset names a dataset of a stored run. Give that as --run")
        return self

    def _rate(self) -> str | None:
        """The name of the rate whose operating point was asked for."""
        if self.bpcer is not None:
            return str(RateKey.apcer_at(Fraction(str(self.bpcer))))
        return str(RateKey.bpcer_at(self.ap)) if self.ap else None
