"""Describing a folder as teams sent it in 2024: one script, perhaps a conda file, and no `model.yaml`."""

import re
from collections.abc import Collection
from typing import Any

from raypad._models.contents import Contents
from raypad._runtime.console import some
from raypad.errors import InputError

# The competition's rules spell it "enviroment".
_CONDA_FILENAMES = ("environment.yml", "enviroment.yml", "environment.yaml", "enviroment.yaml")
_CONDA_SECTION = re.compile(rb"^dependencies:", re.MULTILINE)
# The flag by which the competition calls a script, and no longer flag that starts like it.
_EVALUATION_FLAG = re.compile(rb"--evaluation(?![\w-])")


def infer_script(contents: Contents, name: str, location: str) -> dict[str, Any]:
    """The keys that say which script to run, and which file lists its packages. None at all with no script."""
    scripts = _paths_containing(contents, (".py",), _EVALUATION_FLAG)
    if not scripts:
        scripts = _paths_ending(contents, (".py",))
    if not scripts:
        return {}
    script = _topmost(scripts, "scripts that could take --evaluation", name, location)

    conda_files = _paths_named(contents, _CONDA_FILENAMES)
    if not conda_files:
        conda_files = _paths_containing(contents, (".yml", ".yaml"), _CONDA_SECTION)
    requirements_files = _paths_named(contents, ("requirements.txt",))
    environment = None
    if conda_files:
        environment = _topmost(conda_files, "conda files", name, location)
    elif requirements_files:
        environment = _topmost(requirements_files, "requirements files", name, location)
    return {"kind": "script", "command": ("python", f"./{script}"), "environment": environment}


def _topmost(paths: Collection[str], what: str, name: str, location: str) -> str:
    """The path that lies in the fewest folders. A tie is for the user to settle."""
    least_depth = min(path.count("/") for path in paths)
    topmost = [path for path in paths if path.count("/") == least_depth]
    if len(topmost) > 1:
        raise InputError(
            f"{location} has several {what}: {some(topmost, len(topmost), 10)}. Say which in a model.yaml, or "
            f"in a file of your own with --describe {name}=FILE."
        )
    return topmost[0]


def _paths_ending(contents: Contents, suffixes: tuple[str, ...]) -> list[str]:
    return [path for path in contents.members if path.endswith(suffixes)]


def _paths_containing(contents: Contents, suffixes: tuple[str, ...], pattern: re.Pattern[bytes]) -> list[str]:
    heads = contents.heads(_paths_ending(contents, suffixes))
    return [path for path, head in heads if pattern.search(head)]


def _paths_named(contents: Contents, filenames: Collection[str]) -> list[str]:
    return [path for path in contents.members if path.split("/")[-1].lower() in filenames]
