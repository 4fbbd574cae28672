"""Making each MLflow agree with the runs that have lost something."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from raypad._erasure.mlflow_database import correct_database
from raypad._erasure.mlflow_server import correct_server
from raypad._erasure.run_folders import EDITED, RunFolder, run_folders
from raypad._reporting.mlflow_client import DATABASE_FILE, SQLITE
from raypad._runtime import files
from raypad._store.layout import Store
from raypad.errors import InputError


@dataclass
class Corrected:
    """How many of MLflow's runs were corrected, and sentences on what is left there."""

    runs: int = 0
    out_of_reach: list[str] = field(default_factory=list)


def mlflow_address(tracking_uri: str | None) -> str | None:
    """The MLflow to correct besides the store's own."""
    uri = tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
    if uri and uri.startswith(SQLITE) and not files.stat(_database_of(uri)):
        raise InputError(f"There is no database at {files.redacted(uri)}. Check the path.")
    return uri


def correct_copies(store: Store, uri: str | None) -> Corrected:
    """In the store's own database, and at `uri`."""
    folders = run_folders(store, files.list_files(store.uri))
    edited = {folder.name: folder for folder in folders if {EDITED, "results.json"} <= folder.listing.keys()}
    corrected = Corrected()
    if not edited:
        return corrected

    own = f"{store.uri}/{DATABASE_FILE}"
    if files.is_local(own) and files.stat(own):
        corrected.runs += correct_database(own, edited)
    if uri and uri.startswith(SQLITE):
        corrected.runs += correct_database(_database_of(uri), edited)
    elif uri:
        corrected.runs += correct_server(uri, edited)
        corrected.out_of_reach.append(
            f"MLflow at {files.redacted(uri)} only marks the runs that were replaced as deleted, and runs that were "
            "deleted before were not looked at. Have its owner run `mlflow gc`, and vacuum its database."
        )
    for other in _other_addresses(edited, uri):
        corrected.out_of_reach.append(f"Some runs were logged to {other}. Run this again with --tracking-uri {other}.")
    return corrected


def _database_of(uri: str) -> str:
    return files.absolute(uri.removeprefix(SQLITE).partition("?")[0])


def _other_addresses(folders: Mapping[str, RunFolder], uri: str | None) -> list[str]:
    configs = [(folder.record or {}).get("config", {}) for folder in folders.values()]
    used = {config.get("tracking_uri") for config in configs if config.get("tracking")}
    return sorted(used - {None, uri and files.redacted(uri)})
