"""Telling torch's kinds of file apart, by the names inside them. Nothing is unpickled, and torch is not imported."""

import zipfile
from pathlib import Path
from typing import IO, Literal

from raypad.errors import InputError


def kind_of_torch_file(stream: IO[bytes]) -> Literal["torchscript", "torch_export"] | None:
    """The kind of model that runs the file, if it holds a program. None for a checkpoint, and for anything else."""
    try:
        with zipfile.ZipFile(stream) as archive:
            names = {name.rpartition("/")[2] for name in archive.namelist()}
    except zipfile.BadZipFile:
        return None
    if "constants.pkl" in names:
        return "torchscript"
    if "archive_format" in names or "serialized_exported_program.json" in names:
        return "torch_export"
    return None


def require_kind(path: Path, kind: str) -> None:
    with path.open("rb") as stream:
        found = kind_of_torch_file(stream)
    if found is None:
        raise InputError(
            f"{path.name} is damaged, or is no file of `kind: {kind}`. For weights alone, write `kind: timm` and the "
            "architecture."
        )
    if found != kind:
        raise InputError(f"{path.name} is no file of `kind: {kind}`. Give it `kind: {found}`.")
