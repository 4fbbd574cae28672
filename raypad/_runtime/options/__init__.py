"""Options: how they are declared, those that commands share, and reading them from YAML."""

from raypad._runtime.options.fields import (
    Device,
    ExecutorChoice,
    Higher,
    Location,
    Many,
    Options,
    Pair,
    Share,
    option,
    pairs,
    validated,
)
from raypad._runtime.options.groups import (
    NODE_TIMEOUT_SECONDS,
    ClusterOptions,
    ExecutorOptions,
    RateOptions,
    RecordOptions,
    RunOptions,
    ServiceOptions,
    SliceOptions,
    Statement,
)
from raypad._runtime.options.tables import SKIPPED_COLUMN, ColumnOptions, OneTableOptions, TableOptions, TableReading
from raypad._runtime.options.yaml_files import read_yaml

__all__ = [
    "NODE_TIMEOUT_SECONDS",
    "SKIPPED_COLUMN",
    "ClusterOptions",
    "ColumnOptions",
    "Device",
    "ExecutorChoice",
    "ExecutorOptions",
    "Higher",
    "Location",
    "Many",
    "OneTableOptions",
    "Options",
    "Pair",
    "RateOptions",
    "RecordOptions",
    "RunOptions",
    "ServiceOptions",
    "Share",
    "SliceOptions",
    "Statement",
    "TableOptions",
    "TableReading",
    "option",
    "pairs",
    "read_yaml",
    "validated",
]
