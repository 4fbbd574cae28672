"""What the doctor finds."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Check:
    """`detail` says what was seen. For a failure it ends with the remedy."""

    name: str
    status: Literal["ok", "failed", "skipped"]
    detail: str


@dataclass(frozen=True)
class Speed:
    """Images per second of each stage alone, `per` core or GPU. `read` is None without a dataset."""

    per: Literal["core", "GPU"]
    read: float | None
    decode: float
    model: float
    bottleneck: Literal["read", "decode", "model"]
    advice: str


@dataclass(frozen=True)
class NodeDiagnosis:
    """One node, standing for all of its `kind`. Its `speed` is measured only where it can score."""

    kind: str
    host: str
    checks: list[Check]
    speed: Speed | None = None


@dataclass(frozen=True)
class Diagnosis:
    """The driver comes first."""

    nodes: list[NodeDiagnosis]

    @property
    def passed(self) -> bool:
        return all(check.status != "failed" for node in self.nodes for check in node.checks)
