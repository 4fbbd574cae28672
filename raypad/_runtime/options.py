"""Options that several commands share. A field is at once a flag, a YAML key and its help."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Annotated, Any, Literal, TypeVar

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from raypad._runtime.text import column_name
from raypad.errors import InputError

_T = TypeVar("_T")
_Model = TypeVar("_Model", bound=BaseModel)


def _as_list(value: Any) -> Any:
    """Let one value stand for a list of one, and a mapping for a list of KEY=VALUE texts."""
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, dict):
        texts = []
        for key, items in value.items():
            texts += [f"{key}={item}" for item in _as_list(items)]
        return texts
    return [value]


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _percentage_as_share(value: Any) -> Any:
    """In fractions, so that 0.7% is the very same float as 0.007."""
    if isinstance(value, str) and value.endswith("%"):
        percentage = Fraction(value.removesuffix("%"))
        return float(percentage / 100)
    return value


def _check_pair(text: str) -> str:
    name, equals, _ = text.partition("=")
    if not equals or not name.strip():
        raise ValueError("write it as NAME=VALUE")
    return text


# A path, or a URI such as s3://bucket/folder.
Location = Annotated[str, BeforeValidator(_path_as_text), Field(min_length=1)]
# From 0 to 1, written as 0.01 or as 1%.
Share = Annotated[float, BeforeValidator(_percentage_as_share), Field(ge=0, le=1)]
# A text of the form NAME=VALUE, which `pairs` takes apart.
Pair = Annotated[str, AfterValidator(_check_pair)]
# An option whose flag may be repeated.
Many = Annotated[tuple[_T, ...], BeforeValidator(_as_list)]
Higher = Literal["attack", "bona_fide"]
Device = Literal["cpu", "cuda"]
ExecutorChoice = Literal["auto", "local", "ray"]

# A cloud can take minutes to find a GPU machine, and minutes more to pull the image.
NODE_TIMEOUT_SECONDS = 600


def option(default: Any, metavar: str, description: str, **limits: Any) -> Any:
    """Declare an option. The default `...` makes it required."""
    return Field(default, title=metavar, description=description, **limits)


def pairs(texts: Sequence[str]) -> list[tuple[str, str]]:
    """Take each NAME=VALUE apart."""
    names_and_values = []
    for text in texts:
        name, _, value = text.partition("=")
        names_and_values.append((name.strip(), value.strip()))
    return names_and_values


class Options(BaseModel):
    """The base of every config. It cannot be changed, and it refuses keys that it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class TableOptions(Options):
    """How to read what the user wrote."""

    column: Many[Pair] = option((), "ROLE=COLUMN", "Read a table's COLUMN as ROLE, as in filename=path.")
    label_map: Many[Pair] = option((), "TEXT=LABEL", "Read the label TEXT as LABEL, as in 1=bona_fide.")

    def _renames(self) -> dict[str, str]:
        """For each column that `--column` names, the role that raypad reads it in."""
        return {column_name(column): column_name(role) for role, column in pairs(self.column)}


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
    """Which Ray cluster to work on, and which MLflow to log to."""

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
        key_counts = Counter(str(key.value) for key, _ in node.value)
        for key, count in key_counts.items():
            if count > 1:
                raise yaml.YAMLError(f"the key {key!r} is given twice")
        mapping = super().construct_mapping(node, deep)
        return {key: value for key, value in mapping.items() if value not in ("~", "null")}


def read_yaml(text: str, place: str) -> dict[str, Any]:
    """The keys of the file `place`, which may be written with hyphens. One with no value is left out."""
    try:
        values = yaml.load(text, _TextLoader) or {}
    except yaml.YAMLError as error:
        reason_on_one_line = " ".join(str(error).split())
        raise InputError(f"{place} is not valid YAML: {reason_on_one_line}") from None
    if not isinstance(values, dict):
        raise InputError(f"{place} must hold `key: value` lines.")
    return {key.replace("-", "_"): value for key, value in values.items() if value != ""}


def validated(kind: type[_Model], values: dict[str, Any], place: str | None = None) -> _Model:
    """Check `values`, which came from the file `place` or else from flags."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        sentences = [_describe_problem(problem, kind, is_from_file=bool(place)) for problem in error.errors()]
        message = " ".join(sentences)
        raise InputError(f"In {place}: {message}" if place else message) from None


def _describe_problem(problem: Mapping[str, Any], kind: type[BaseModel], *, is_from_file: bool) -> str:
    """One of pydantic's errors as a sentence, which names the option as the user wrote it."""
    path = [part for part in problem["loc"] if isinstance(part, str)]  # without positions in lists
    key = ".".join(path)
    name = repr(key) if is_from_file else f"--{key.replace('_', '-')}"
    if problem["type"] == "missing":
        return f"{name} is required."
    if problem["type"] == "extra_forbidden":
        if "." in key:  # It is inside a section, whose keys are not those of `kind`.
            return f"The key {key!r} is unknown."
        return f"The key {key!r} is unknown. The keys are: {', '.join(sorted(kind.model_fields))}."
    reason = problem["msg"].removeprefix("Value error, ")
    if not key:  # The problem is with several options together.
        return f"{reason}."
    return f"{name} cannot be {problem['input']!r}: {reason}."
