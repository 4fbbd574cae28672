"""Naming a model's scores by their causes."""

import platform
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from importlib import metadata

import raypad
from raypad._models.folder import Model, content_digest
from raypad._models.protocol import Profile
from raypad._runtime import files
from raypad._store.layout import Store
from raypad._store.score_tables import ScoreStore

# Raise this when a change to raypad alters any score by more than rounding, which also differs between processors.
SCORING_VERSION = 1

_SCORING_LIBRARIES = ("torch", "torchvision", "timm", "pillow", "opencv-python-headless", "numpy")


@dataclass(frozen=True)
class Limits:
    """What can make an image fail, and whether the model is kept from the labels."""

    image_seconds: float
    start_seconds: float
    memory_gb: float | None = None
    confined: bool = False


@dataclass(frozen=True)
class ResolvedModel:
    """A model as it is to be run."""

    model: Model
    profile: Profile
    limits: Limits

    @property
    def causes(self) -> dict[str, object]:
        return {
            "files": self.model.digest,
            "profile": self.profile.stated(),
            "limits": asdict(self.limits),
            "scoring_version": SCORING_VERSION + self.model.config.revision,
        }

    @property
    def fingerprint(self) -> str:
        return files.fingerprint(self.causes)

    @property
    def reference(self) -> "ResolvedModel":
        """The same model in reference mode."""
        return ResolvedModel(self.model, Profile.reference(self.profile.device), self.limits)


def remembered_digest(store: Store, file: files.File) -> str:
    """A remote file is downloaded once per version. A local one is cheap to read, and its time easy to fake."""
    if files.is_local(file.uri):
        return content_digest(file)
    key = files.redacted(file.uri), file.size, file.version
    if (record := store.recall("digests", *key)) is None:
        store.remember("digests", *key, record=(record := {"sha256": content_digest(file)}))
    return str(record["sha256"])


@cache
def versions() -> dict[str, str]:
    found = {"raypad": raypad.__version__, "python": platform.python_version()}
    for library in (*_SCORING_LIBRARIES, "pyarrow", "ray"):
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    return found


def record_model(store: Store, resolved: ResolvedModel) -> None:
    """Say what a folder of score tables is. The first writer's record stays."""
    record = {"name": resolved.model.name, "causes": resolved.causes, "versions": versions()}
    ScoreStore(store).record_model(resolved.fingerprint, record)
    store.remember("models", resolved.model.location, record={"causes": resolved.causes})


def library_changes(store: Store, resolved: ResolvedModel) -> list[str]:
    record = ScoreStore(store).model_record(resolved.fingerprint) or {}
    then: Mapping[str, str] = record.get("versions", {})
    changed = [name for name in _SCORING_LIBRARIES if name in then and then[name] != versions().get(name)]
    return [f"Stored scores were made with {name} {then[name]}; this is {versions().get(name)}." for name in changed]


def why_unknown(store: Store, resolved: ResolvedModel) -> str | None:
    """Why the store has no scores under this fingerprint, if it has none."""
    if ScoreStore(store).model_record(resolved.fingerprint):
        return None
    earlier = (store.recall("models", resolved.model.location) or {}).get("causes", resolved.causes)
    changed = [cause.replace("_", " ") for cause, value in resolved.causes.items() if earlier.get(cause) != value]
    return f"its {' and '.join(changed)} changed" if changed else "the model is new to this store"
