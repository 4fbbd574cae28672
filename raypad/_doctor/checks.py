"""The single checks. Each gives what it saw, or raises one of raypad's errors, whose message has the remedy."""

import secrets
import shutil
from collections.abc import Callable, Mapping

from raypad._datasets.reader import read_samples
from raypad._doctor.findings import Check
from raypad._models.protocol import Profile
from raypad._reporting.tracking import Tracker
from raypad._runtime import files
from raypad._runtime.nodes import nvidia_driver_version
from raypad._scoring import probe
from raypad._scoring.sandbox.bubblewrap import own_gpu, require_bubblewrap
from raypad._store.fingerprints import versions
from raypad._store.plan import Unit
from raypad.errors import InputError, RunError


def run_check(name: str, check: Callable[[], str]) -> Check:
    try:
        return Check(name, "ok", check())
    except (InputError, RunError) as error:
        return Check(name, "failed", str(error))


def same_versions(of_driver: Mapping[str, str]) -> str:
    here = versions()
    differences = [
        f"{name} is {here.get(name, 'missing')} here and {version} on the driver"
        for name, version in of_driver.items()
        if here.get(name) != version
    ]
    if differences:
        raise RunError(f"{'; '.join(differences)}. Run the same image or environment on every node.")
    return ", ".join(f"{name} {here[name]}" for name in ("raypad", "python", "ray", "torch") if name in here)


def gpu_driver() -> str:
    import torch

    version = nvidia_driver_version()
    if version is None:
        raise RunError("No NVIDIA driver answers. Install one, and give the container its GPU. Or use --device cpu.")
    if torch.version.cuda is None:
        raise RunError(f"torch {torch.__version__} is built without CUDA. Install its CUDA build.")
    if not torch.cuda.is_available():
        raise RunError(
            f"torch is built for CUDA {torch.version.cuda}, which the driver {version} does not run. "
            "Upgrade the driver, or install a torch for an older CUDA."
        )
    return f"{version}, with torch for CUDA {torch.version.cuda}"


def cuda_operation() -> str:
    return f"cuBLAS and cuDNN compute rightly on {probe.prove_gpu()}"


def decoder(profile: Profile) -> str:
    difference = probe.prove_decoder(profile)
    if profile.decoder == "pillow":
        return "Pillow decodes a known JPEG"
    return f"{profile.decoder} is within {difference.largest} of Pillow's 255 levels, {difference.mean:.2f} on average"


def sandbox(profile: Profile) -> str:
    require_bubblewrap()
    if profile.device == "cuda":
        own_gpu()
    if not any(map(shutil.which, ("micromamba", "mamba", "conda"))):
        return "bubblewrap works. Submissions with a conda file also need micromamba, which is not here"
    return "bubblewrap works"


def dataset(unit: Unit) -> str:
    (sample,) = read_samples(unit.shard, unit.groups, unit.columns, limit=1)
    return f"read an image of {len(sample.data) / 1000:,.0f} KB from {files.redacted(unit.shard.file.uri)}"


def conditional_writes(store: str) -> str:
    """Two workers may commit the same table, and the first must stay."""
    uri = f"{store}/.doctor-{secrets.token_hex(8)}"
    files.write(uri, b"first", replace=False)
    try:
        files.write(uri, b"second", replace=False)
        if files.read(uri) != b"first":
            raise RunError(
                f"{files.redacted(store)} let a second writer replace the first one's file. "
                "Use a store that honours If-None-Match, such as AWS S3 or a recent MinIO."
            )
    finally:
        files.remove(uri)
    return f"the first of two writers wins at {files.redacted(store)}"


def shared_store(store: str, drivers_file: str) -> str:
    if not files.stat(drivers_file):
        raise RunError(
            f"This node does not see what the driver writes to {files.redacted(store)}. "
            "Use object storage, or a path that all nodes share."
        )
    return conditional_writes(store)


def mlflow(tracker: Tracker) -> str:
    try:
        with tracker.session():
            return f"the experiment {tracker.experiment!r} is at {files.redacted(tracker.uri)}"
    except RunError as error:
        raise RunError(f"{error} Check --tracking-uri, --experiment and MLflow's credentials.") from None
