"""Groups of options that several commands share."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from raypad._runtime.options.fields import ExecutorChoice, Location, Many, Options, Pair, Share, option
from raypad._runtime.options.tables import TableOptions

# A cloud can take minutes to find a GPU machine, and minutes more to pull the image.
NODE_TIMEOUT_SECONDS = 600


class Statement(Options):
    """The `report:` section: what a complete test report must state, and only the user can know."""

    title: str | None = None
    system: str | None = None
    evaluation_type: str | None = None
    design: str | None = None
    environment: str | None = None
    crew_size: str | None = None
    demographics: str | None = None
    transaction_policy: str | None = None
    deviations: str | None = None


class SliceOptions(TableOptions):
    """Which rows to compute rates of, at which thresholds, and with what intervals."""

    by: Many[str] = option(("country",), "COLUMN[,COLUMN]", "Break rates down by a column, or by a crossing.")
    where: Many[Pair] = option(
        (), "COLUMN[!]=VALUE", "Keep only these rows, or with != all others. Values of one column are alternatives."
    )
    group: Many[Pair] = option((), "NAME=COUNTRY", "Put a country in a named group, which gets rates of its own.")
    threshold: Many[Annotated[str, BeforeValidator(str)]] = option(
        (), "[NAME=]X", "Give rates at this threshold, on the model's own scale."
    )
    bootstrap: int = option(1000, "N", "Replicates for the 95% intervals. 0 turns them off.", ge=0, le=100_000)
    seed: int = option(0, "N", "Seed of the bootstrap.", ge=0, lt=2**63)


class RateOptions(SliceOptions):
    """Which PAD rates to compute."""

    species: str | None = option(None, "COLUMN", "Take each attack's species from this column, beside its label.")
    per: str | None = option(
        None, "COLUMN[:RULE]", "One score for each clip or transaction: its rows' mean, or their median, max or min."
    )
    ap: Many[Annotated[int, Field(ge=1)]] = option((), "N", "Also give BPCER where APCER is at most 1/N.")
    bpcer: Many[Share] = option((), "RATE", "Also give APCER where BPCER is at most RATE, as 0.01 or 1%.")
    on_failure: Literal["reject", "exclude"] = option(
        "reject", "", "Reject images that got no score, or exclude them for every model."
    )
    convention: Literal["raypad", "bob", "pyeer"] = option("raypad", "", "Whose EER and operating points to use.")


class ClusterOptions(Options):
    """Which Ray cluster to work on."""

    address: str | None = option(None, "ADDRESS", "The Ray cluster to join, or 'local' for a private one.")
    node_timeout: float = option(
        NODE_TIMEOUT_SECONDS, "SECONDS", "How long to wait for a joined cluster to add the first node needed.", gt=0
    )


class ServiceOptions(ClusterOptions):
    """Which Ray cluster to work on, and which MLflow to log to."""

    tracking: bool = option(True, "", "Log the run to MLflow.")
    tracking_uri: str | None = option(
        None, "URI", "MLflow's address, else MLFLOW_TRACKING_URI, else a local mlflow.db."
    )
    experiment: str = option("raypad", "NAME", "The MLflow experiment.", min_length=1)


class ExecutorOptions(Options):
    """What every command that scores images or trains takes."""

    executor: ExecutorChoice = option(
        "auto", "", "Work in local processes or on Ray. auto takes Ray for clusters, GPUs and large jobs."
    )


class RecordOptions(ServiceOptions):
    """What every command that makes a run takes."""

    engine: ExecutorChoice = option("auto", "", "Reduce in this process or on Ray.")
    report: Statement = Statement()


class RunOptions(RecordOptions, RateOptions):
    """What every command that makes a PAD run takes."""

    labels: Location | None = option(None, "TABLE", "Labels and other columns, joined by filename.")
    join: Literal["filename", "stem"] = option(
        "filename", "", "Match --labels by filename, or without folder and extension."
    )
    dev_labels: Location | None = option(None, "TABLE", "As --labels, for the development set.")
    dev_where: Many[Pair] = option((), "COLUMN[!]=VALUE", "Keep only these rows of the development set.")
    fuse: Many[Pair] = option(
        (),
        "NAME=MODEL+MODEL[:RULE]",
        "Add a model made of others: their mean, or max, min, or fit for weights from --dev.",
    )
    baseline: Many[str] = option((), "NAME", "List this model without a rank.")
