"""A model's fingerprint: a hash of everything that could change its scores. The store keeps scores under it."""

import platform
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property
from importlib import metadata

import raypad
from raypad._images import perturbations
from raypad._images.perturbations import Steps
from raypad._models.folder import Model, content_digest
from raypad._models.protocol import Profile
from raypad._runtime import files
from raypad._store.layout import Store
from raypad._store.score_tables import ScoreStore

# Raise this when a change to raypad alters any score by more than rounding, which also differs between processors.
SCORING_VERSION = 1
# The same, for a change that reaches only the scores of images that a GPU decodes.
_GPU_DECODING_VERSION = 2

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
    """A model together with how it is to be run.

    Its images go through the steps of the `perturbation`, and then those of the `reencoding`. `modules` has the
    hashes of the user's modules outside its folder, once any has changed since the model was first scored.
    """

    model: Model
    profile: Profile
    limits: Limits
    perturbation: Steps = ()
    reencoding: Steps = ()
    modules: Mapping[str, str] = field(default_factory=dict)

    @property
    def causes(self) -> dict[str, object]:
        """What the fingerprint is made of."""
        causes: dict[str, object] = {
            "files": self.model.digest,
            "profile": self.profile.stated(),
            "limits": asdict(self.limits),
            "scoring_version": SCORING_VERSION + self.model.config.revision,
        }
        if self.profile.decoder != "pillow":
            causes["gpu_decoding_version"] = _GPU_DECODING_VERSION
        if self.steps:
            causes["perturbation"] = [perturbations.VERSION, *map(list, self.steps)]
        if self.modules:
            causes["imported_modules"] = dict(self.modules)
        return causes | self.model.config.own_causes(self.profile)

    @cached_property
    def fingerprint(self) -> str:
        return files.fingerprint(self.causes)

    @property
    def uses_quads(self) -> bool:
        """Whether an image's corners are part of its score's key. A stranger's model is given none."""
        return self.model.trusted and self.model.config.uses_quads

    @property
    def reference(self) -> "ResolvedModel":
        """The same model in reference mode, on clean images."""
        return replace(self.clean, profile=Profile.reference(self.profile.device))

    @cached_property
    def clean(self) -> "ResolvedModel":
        """The same model on images that are not perturbed."""
        return replace(self, perturbation=()) if self.perturbation else self

    @property
    def steps(self) -> Steps:
        return self.perturbation + self.reencoding


def remembered_digest(store: Store, file: files.File) -> str:
    """A remote file is downloaded once per version. A local one is cheap to read, and its time easy to fake."""
    if files.is_local(file.uri) or not file.version:
        return content_digest(file)
    key = (files.redacted(file.uri), file.size, file.version)
    record = store.recall("digests", *key)
    if record is None:
        record = {"sha256": content_digest(file)}
        store.remember("digests", *key, record=record)
    return str(record["sha256"])


@cache
def versions() -> dict[str, str]:
    """Of raypad, Python, and the installed libraries that a result depends on."""
    installed = {"raypad": raypad.__version__, "python": platform.python_version()}
    for library in (*_SCORING_LIBRARIES, "pyarrow", "ray"):
        with suppress(metadata.PackageNotFoundError):
            installed[library] = metadata.version(library)
    return installed


def record_model(store: Store, resolved: ResolvedModel) -> None:
    """Store what the fingerprint stands for, so that a later run can say why its own differs."""
    record = {"name": resolved.model.name, "causes": resolved.causes, "versions": versions()}
    ScoreStore(store).record_model(resolved.fingerprint, record)
    if not resolved.perturbation:
        store.remember("models", resolved.model.location, record={"causes": resolved.causes})


def library_changes(store: Store, resolved: ResolvedModel) -> list[str]:
    """A sentence for each library whose version is not the one that made the stored scores."""
    record = ScoreStore(store).model_record(resolved.fingerprint) or {}
    stored_versions: Mapping[str, str] = record.get("versions", {})
    sentences = []
    for library in _SCORING_LIBRARIES:
        stored_version = stored_versions.get(library)
        version = versions().get(library)
        if stored_version is not None and stored_version != version:
            sentences.append(f"Stored scores were made with {library} {stored_version}; this is {version}.")
    return sentences


def why_unknown(store: Store, resolved: ResolvedModel) -> str | None:
    """Why the store has no scores under this fingerprint. None if it may have some."""
    if ScoreStore(store).model_record(resolved.fingerprint):
        return None
    if resolved.perturbation:
        return why_unknown(store, resolved.clean) or "the perturbation is new to this store"
    memo = store.recall("models", resolved.model.location) or {}
    previous_causes = memo.get("causes", resolved.causes)
    changed = [cause for cause, value in resolved.causes.items() if previous_causes.get(cause) != value]
    if not changed:
        return "the model is new to this store"
    return f"its {' and '.join(changed).replace('_', ' ')} changed"
