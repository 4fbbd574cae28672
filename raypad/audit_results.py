"""What `raypad audit` found: its `results.json` as types."""

from typing import Any, Literal

from pydantic import Field

from raypad.results import _Record

__all__ = ["AuditRun", "AuditedDataset", "Cue", "Finding", "NamedImage"]


class NamedImage(_Record):
    """An image that a finding is about. Copies share a `group`, and an unreadable image has a `reason`."""

    dataset: str
    filename: str
    label: str | None
    split: str | None
    subject: str | None
    group: int | None = None
    reason: str | None = None


class Finding(_Record):
    """One thing that is wrong. Its `message` names no image.

    `images` has the filenames of the first 100,000 images concerned, and `details` says more of each of those.
    `kind` is a shortcut's best cue, or for duplicates `exact`, `near`, `leak` or `labels`.
    """

    check: Literal["shortcut", "duplicate", "subject", "unreadable", "small_slice", "untested"]
    severity: Literal["error", "warning"]
    message: str
    datasets: list[str]
    kind: str | None = None
    auc: float | None = None
    images: list[str] = Field(default_factory=list)
    details: list[NamedImage] = Field(default_factory=list)


class Cue(_Record):
    """How well something tells one `species` from bona fide, or all attacks if that is None, on a sample of `images`.

    One that `may_be_evidence` of an attack is never a finding. `beats_chance` is None if the subjects are too few.
    """

    name: str
    species: str | None
    may_be_evidence: bool
    auc: float
    beats_chance: bool | None
    images: int
    subjects: int


class AuditedDataset(_Record):
    """`subjects` counts those that are named."""

    name: str
    location: str
    images: int
    bona_fide: int
    attacks: int
    subjects: int
    unreadable: int
    cues: list[Cue]


class AuditRun(_Record):
    """One run of the command. `measured` counts the images that it decoded, as the store had the others."""

    format: Literal[1] = 1
    kind: Literal["audit"] = "audit"
    run: str
    status: Literal["ok", "check_failed"]
    findings: list[Finding]
    datasets: list[AuditedDataset]
    measured: int
    created: str
    versions: dict[str, str]
    config: dict[str, Any]
