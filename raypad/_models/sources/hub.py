"""Models on the Hugging Face hub, as `hf://ORG/NAME[@REVISION][/PATH]`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from raypad._models.contents import contents_under
from raypad._models.node_cache import FetchedFile, link_or_copy
from raypad._models.sources.source import Source
from raypad._runtime import files
from raypad.errors import InputError, RunError

_LOCATION = re.compile(
    r"hf://(?!datasets/|spaces/|buckets/)(models/)?(?P<repository>[^/@]+/[^/@]+)"
    r"(@(?P<revision>refs/\w+/\w+|[^/]+))?(/(?P<path>.*))?"
)
_LONGEST_REASON = 300


@dataclass(frozen=True)
class _HubFile(FetchedFile):
    repository: str
    commit: str
    path: str

    def fetch(self, target: Path) -> None:
        """By way of the hub library's own cache, which may have it already."""
        from huggingface_hub import hf_hub_download

        with _translating_faults(f"hf://{self.repository}"):
            downloaded = hf_hub_download(self.repository, self.path, revision=self.commit)
        link_or_copy(Path(downloaded).resolve(), target)


def is_on_hub(uri: str) -> bool:
    """Zips, and the hub's datasets and buckets, are plain storage."""
    return bool(_LOCATION.fullmatch(uri)) and not uri.lower().endswith(".zip")


def open_hub_model(uri: str) -> Source:
    """At the commit that its revision stands for now. Nothing is downloaded."""
    from huggingface_hub import constants

    parts = _LOCATION.fullmatch(uri)
    assert parts
    repository = parts["repository"]
    revision = unquote(parts["revision"] or "main")
    path = parts["path"] or ""
    list_files = _files_in_cache if constants.HF_HUB_OFFLINE else _files_on_hub
    with _translating_faults(uri):
        commit, listed = list_files(repository, revision)
    return Source(contents_under(path, listed, uri), resolved=f"hf://{repository}@{commit}/{path}".rstrip("/"))


def _files_on_hub(repository: str, revision: str) -> tuple[str, dict[str, files.File]]:
    from huggingface_hub import HfApi, RepoFile

    hub = HfApi()
    commit = str(hub.model_info(repository, revision=revision).sha)
    listed: dict[str, files.File] = {}
    for entry in hub.list_repo_tree(repository, revision=commit, recursive=True):
        if isinstance(entry, RepoFile):
            listed[entry.path] = _HubFile(
                uri=f"hf://{repository}/{entry.path}",
                size=entry.size,
                version=entry.blob_id,
                sha256=entry.lfs.sha256 if entry.lfs else None,
                repository=repository,
                commit=commit,
                path=entry.path,
            )
    return commit, listed


def _files_in_cache(repository: str, revision: str) -> tuple[str, dict[str, files.File]]:
    """The hub library keeps each commit's files in a folder of that name."""
    from huggingface_hub import scan_cache_dir

    for cached in scan_cache_dir().repos:
        for snapshot in cached.revisions if cached.repo_id == repository else ():
            if revision == snapshot.commit_hash or revision in snapshot.refs:
                return snapshot.commit_hash, files.list_files(str(snapshot.snapshot_path))
    raise InputError(
        f"HF_HUB_OFFLINE is set, and this machine has no copy of {repository} at {revision}. "
        f"Unset it, or run `hf download {repository}` first."
    )


@contextmanager
def _translating_faults(location: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.HFValidationError):
        raise InputError(
            f"The Hugging Face hub has no {location} for you. Check the name and the revision. "
            "For a private or gated model, set HF_TOKEN."
        ) from None
    except Exception as error:
        # The library passes on the errors of whichever HTTP client it is built on.
        is_network = isinstance(error, OSError) or type(error).__module__.startswith(("httpx", "huggingface_hub"))
        if not is_network:
            raise
        reason = files.redacted(" ".join(str(error).split()))[:_LONGEST_REASON]
        raise RunError(
            f"The Hugging Face hub failed for {location} ({reason}). Check the name, or run again once it is back."
        ) from None
