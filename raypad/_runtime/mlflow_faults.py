"""Calling MLflow quietly, and telling its faults from bugs."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from raypad._runtime import files
from raypad.errors import RunError

_LONGEST_REASON = 600


def quieten_mlflow() -> None:
    """For before it is imported."""
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # Its own seven take minutes to give up.
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")


@contextmanager
def open_client(uri: str) -> Iterator[Any]:
    """An `MlflowClient`. Whatever MLflow refuses, now or within, becomes a RunError."""
    with translating_faults(uri):
        from mlflow import MlflowClient

        yield MlflowClient(uri)


@contextmanager
def translating_faults(uri: str) -> Iterator[None]:
    quieten_mlflow()
    try:
        yield
    except Exception as error:
        if not _is_mlflows_fault(error):
            raise
        reason = " ".join(str(error).split())
        message = f"MLflow at {files.redacted(uri)} failed ({files.redacted(reason)[:_LONGEST_REASON]})."
        raise RunError(message) from None


def _is_mlflows_fault(error: Exception) -> bool:
    """As opposed to a bug. An ImportError is a database driver or a plugin that is not installed."""
    from boto3.exceptions import Boto3Error
    from mlflow import MlflowException
    from sqlalchemy.exc import SQLAlchemyError

    faults = (MlflowException, SQLAlchemyError, sqlite3.Error, Boto3Error, ImportError)
    return isinstance(error, (*faults, *files.s3_faults()))
