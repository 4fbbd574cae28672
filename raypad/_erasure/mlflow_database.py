"""Correcting an MLflow whose database is a local SQLite file. Its client can change no parameter and drop no metric."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from raypad._erasure.run_folders import RunFolder
from raypad._erasure.tracked import (
    NAME_TAG,
    REVISION_TAG,
    RUN_TAG,
    Correction,
    Logged,
    correction,
    due_artifacts,
    revision_of,
)
from raypad._reporting.mlflow_client import ARTIFACTS_FOLDER, DATABASE_FILE
from raypad._runtime import files
from raypad.errors import InputError, RunError

_WAIT_FOR_LOCK_SECONDS = 60


def correct_database(path: str, folders: Mapping[str, RunFolder]) -> int:
    """`folders` are the edited runs by name. Says how many of MLflow's runs had to be corrected."""
    try:
        with closing(sqlite3.connect(path, timeout=_WAIT_FOR_LOCK_SECONDS)) as database:
            return _correct_all(database, path, folders)
    except sqlite3.Error as error:
        raise RunError(f"MLflow's database {path} failed ({error}). Close what has it open, and run again.") from None


def _correct_all(database: sqlite3.Connection, path: str, folders: Mapping[str, RunFolder]) -> int:
    revisions = {}
    for run_id, name in database.execute("SELECT run_uuid, value FROM tags WHERE key = ?", [RUN_TAG]).fetchall():
        folder = folders.get(name)
        if folder is None or folder.record is None:
            continue
        revision = revision_of(folder)
        tags = _pairs(database, "tags", run_id)
        if tags.get(REVISION_TAG) != revision:
            _replace_artifacts(_artifacts_of(database, path, run_id, folder), folder, tags)
            with database:
                _correct(database, run_id, correction(_logged(database, run_id), folder.record))
            revisions[run_id] = revision
    if not revisions:
        return 0

    # Deleted rows stay in the file's free pages, and in its write-ahead log if it has one.
    database.execute("VACUUM")
    is_busy, _, _ = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if is_busy:
        raise sqlite3.OperationalError("its write-ahead log is in use")
    with database:
        rows = [(REVISION_TAG, revision, run_id) for run_id, revision in revisions.items()]
        database.executemany("INSERT OR REPLACE INTO tags (key, value, run_uuid) VALUES (?, ?, ?)", rows)
    return len(revisions)


def _pairs(database: sqlite3.Connection, table: str, run_id: str) -> dict[str, str]:
    return dict(database.execute(f"SELECT key, value FROM {table} WHERE run_uuid = ?", [run_id]))


def _logged(database: sqlite3.Connection, run_id: str) -> Logged:
    tags, parameters, metrics = (_pairs(database, table, run_id) for table in ("tags", "params", "latest_metrics"))
    return Logged(run_id, tags, parameters, metrics.keys())


def _correct(database: sqlite3.Connection, run_id: str, changes: Correction) -> None:
    for table in ("metrics", "latest_metrics"):
        keys = [(key, run_id) for key in changes.metric_keys]
        database.executemany(f"DELETE FROM {table} WHERE key = ? AND run_uuid = ?", keys)
    for table, values in (("tags", changes.tags), ("params", changes.parameters)):
        rows = [(value, key, run_id) for key, value in values.items()]
        database.executemany(f"UPDATE {table} SET value = ? WHERE key = ? AND run_uuid = ?", rows)
    if NAME_TAG in changes.tags:  # It is a fold's, whose dataset has the same name.
        database.execute("UPDATE runs SET name = ? WHERE run_uuid = ?", [changes.tags[NAME_TAG], run_id])
        database.execute(
            "UPDATE datasets SET name = dataset_uuid "
            "WHERE dataset_uuid IN (SELECT source_id FROM inputs WHERE destination_id = ?)",
            [run_id],
        )


def _artifacts_of(database: sqlite3.Connection, path: str, run_id: str, folder: RunFolder) -> dict[str, files.File]:
    """Where the database says that they are may be the store that this one was copied from."""
    store = folder.store.uri
    in_store = files.list_files(f"{store}/{ARTIFACTS_FOLDER}/{run_id}/artifacts")
    if in_store or Path(path) == Path(store, DATABASE_FILE):
        return in_store
    (uri,) = database.execute("SELECT artifact_uri FROM runs WHERE run_uuid = ?", [run_id]).fetchone()
    if uri.startswith("mlflow-artifacts:"):
        raise InputError(f"{path} is a server's database, and only that server knows its artifacts. Give its URL.")
    return files.list_files(files.absolute(uri))


def _replace_artifacts(artifacts: Mapping[str, files.File], folder: RunFolder, tags: Mapping[str, str]) -> None:
    for name, contents in due_artifacts(folder, artifacts.keys(), tags).items():
        if contents is None:
            files.remove(artifacts[name].uri)
        else:
            files.write(artifacts[name].uri, contents, durable=True)
