"""Where a model's files are: in storage, on the Hugging Face hub, or in MLflow."""

from raypad._models.contents import list_contents
from raypad._models.sources.hub import is_on_hub, open_hub_model
from raypad._models.sources.registry import open_logged_model
from raypad._models.sources.source import Source
from raypad._runtime import files
from raypad._runtime.names import is_in_mlflow
from raypad.errors import InputError

__all__ = ["Source", "open_source"]


def open_source(uri: str, *, trusted: bool, tracking_uri: str | None) -> Source:
    """For a submission, `hf://` is only a place that holds a folder."""
    if is_in_mlflow(uri):
        if not trusted:
            raise InputError(
                f"{files.redacted(uri)} is in MLflow, and a submission cannot be. Download it with "
                "`mlflow artifacts download`, and give the folder."
            )
        return open_logged_model(uri, tracking_uri)
    if trusted and is_on_hub(uri):
        return open_hub_model(uri)
    return Source(list_contents(uri, trusted=trusted))
