"""Options that several commands share. A field is at once a flag, a YAML key and its help."""

import os
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import Annotated, Any, Literal, TypeVar

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from raypad._runtime.text import column_name
from raypad.errors import InputError

_T = TypeVar("_T")
_Model = TypeVar("_Model", bound=BaseModel)


def _listed(value: Any) -> Any:
    if isinstance(value, dict):
        return [f"{key}={each}" for key, values in value.items() for each in _listed(values)]
    return value if isinstance(value, list | tuple) else [value]


def _share(value: Any) -> Any:
    return float(Fraction(value.strip()[:-1]) / 100) if isinstance(value, str) and value.endswith("%") else value


def _pair(value: str) -> str:
    if not value.partition("=")[0].strip() or "=" not in value:
        raise ValueError("write it as NAME=VALUE")
    return value


Location = Annotated[
    str, BeforeValidator(lambda v: os.fspath(v) if isinstance(v, os.PathLike) else v), Field(min_length=1)
]
Share = Annotated[float, BeforeValidator(_share), Field(ge=0, le=1)]
Pair = Annotated[str, AfterValidator(_pair)]
Many = Annotated[tuple[_T, ...], BeforeValidator(_listed)]
Higher = Literal["attack", "bona_fide"]
Device = Literal["cpu", "cuda"]
ExecutorChoice = Literal["auto", "local", "ray"]

# A cloud can take minutes to find a GPU machine, and minutes more to pull the image.
NODE_TIMEOUT_SECONDS = 600


def option(default: Any, metavar: str, description: str, **limits: Any) -> Any:
    """Declare an option. The default `...` makes it required."""
    return Field(default, title=metavar, description=description, **limits)


def pairs(values: Sequence[str]) -> list[tuple[str, str]]:
    return [(key.strip(), value.strip()) for key, _, value in (each.partition("=") for each in values)]


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class TableOptions(Options):
    """How to read what the user wrote."""

    column: Many[Pair] = option((), "ROLE=COLUMN", "Read a table's COLUMN as ROLE, as in filename=path.")
    label_map: Many[Pair] = option((), "TEXT=LABEL", "Read the label TEXT as LABEL, as in 1=bona_fide.")

    def _renames(self) -> dict[str, str]:
        return {column_name(column): column_name(role) for role, column in pairs(self.column)}


class Statement(Options):
    """What a complete report states and a run cannot know."""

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
    """Of which rows to compute rates, at which thresholds, and with what intervals."""

    by: Many[str] = option(("country",), "COLUMN[,COLUMN]", "Break rates down by a column, or by a crossing.")
    where: Many[Pair] = option((), "COLUMN=VALUE", "Keep only these rows. Values of one column are alternatives.")
    group: Many[Pair] = option((), "NAME=COUNTRY", "Put a country in a named group, which gets rates of its own.")
    threshold: Many[Annotated[str, BeforeValidator(str)]] = option(
        (), "[NAME=]X", "Give rates at this threshold, on the model's own scale."
    )
    bootstrap: int = option(1000, "N", "Replicates for the 95% intervals. 0 turns them off.", ge=0, le=100_000)
    seed: int = option(0, "N", "Seed of the bootstrap.", ge=0, lt=2**63)


class RateOptions(SliceOptions):
    """Which PAD rates to compute."""

    ap: Many[Annotated[int, Field(ge=1)]] = option((), "N", "Also give BPCER where APCER is at most 1/N.")
    bpcer: Many[Share] = option((), "RATE", "Also give APCER where BPCER is at most RATE, as 0.01 or 1%.")
    on_failure: Literal["reject", "exclude"] = option(
        "reject", "", "Reject images that got no score, or exclude them for every model."
    )
    convention: Literal["raypad", "bob", "pyeer"] = option("raypad", "", "Whose EER and operating points to use.")


class ServiceOptions(Options):
    """Which Ray and which MLflow."""

    address: str | None = option(None, "ADDRESS", "The Ray cluster to join, or 'local' for a private one.")
    node_timeout: float = option(
        NODE_TIMEOUT_SECONDS, "SECONDS", "How long to wait for a joined cluster to add the first node needed.", gt=0
    )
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
    dev_labels: Location | None = option(None, "TABLE", "The same, for the development set.")
    dev_where: Many[Pair] = option((), "COLUMN=VALUE", "Keep only these rows of the development set.")
    baseline: Many[str] = option((), "NAME", "List this model without a rank.")


class _TextLoader(yaml.BaseLoader):
    """Leaves every scalar as text for the field's type to read, so that the country NO is not False."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = Counter(str(key.value) for key, _ in node.value)
        if repeated := [key for key, count in keys.items() if count > 1]:
            raise yaml.YAMLError(f"the key {repeated[0]!r} is given twice")
        mapping = super().construct_mapping(node, deep)
        return {key: value for key, value in mapping.items() if value not in ("~", "null")}


def read_yaml(text: str, place: str) -> dict[str, Any]:
    try:
        values = yaml.load(text, _TextLoader) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{place} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise InputError(f"{place} must hold `key: value` lines.")
    return {key.replace("-", "_"): value for key, value in values.items() if value != ""}


def validated(kind: type[_Model], values: dict[str, Any], place: str | None = None) -> _Model:
    """Check `values`, which came from the file `place` or else from flags."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            key = ".".join(part for part in problem["loc"] if isinstance(part, str))
            name = repr(key) if place else f"--{key.replace('_', '-')}"
            reason = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "missing":
                problems.append(f"{name} is required.")
            elif problem["type"] == "extra_forbidden":
                known = "" if "." in key else f" The keys are: {', '.join(sorted(kind.model_fields))}."
                problems.append(f"The key {key!r} is unknown.{known}")
            else:
                problems.append(f"{name} cannot be {problem['input']!r}: {reason}." if key else f"{reason}.")
        raise InputError((f"In {place}: " if place else "") + " ".join(problems)) from None
