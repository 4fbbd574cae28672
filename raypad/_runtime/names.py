"""Arguments of the form `[NAME=]VALUE`: default names, unions, globs and values for each model."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from raypad._runtime import files
from raypad._runtime.console import say, some
from raypad.errors import InputError

_WILDCARD = re.compile(r"[*?]")
_ZIP_SUFFIX = re.compile(r"\.zip$", re.IGNORECASE)
_YAML_SUFFIX = re.compile(r"(/model)?\.ya?ml$", re.IGNORECASE)
# The files by which Hugging Face's and MLflow's folders describe a model.
_OTHER_MARKERS = ("config.json", "MLmodel")
# How timm names a model on the Hugging Face hub, and the address of its page there.
_OTHER_NAMES_OF_HUB = re.compile(r"^(hf[-_]hub:|https://huggingface\.co/(?=[^/]+/[^/]+/?$))")


def split_name(argument: str) -> tuple[str | None, str]:
    """Take `[NAME=]VALUE` apart. A name has no slash or colon, so a path such as data/year=2024 is all value."""
    name, equals, value = argument.partition("=")
    if equals and name and "/" not in name and ":" not in name:
        return name, value
    return None, argument


def is_in_mlflow(location: str) -> bool:
    return location.startswith(("models:/", "runs:/"))


def is_yaml_file(location: str) -> bool:
    return bool(_YAML_SUFFIX.search(files.redacted(location)))


def absolute_location(location: str) -> str:
    """As `files.absolute`, but it may also be a model's name in MLflow or on the hub."""
    if is_in_mlflow(location):
        return location.rstrip("/")
    return files.absolute(_OTHER_NAMES_OF_HUB.sub("hf://", location))


def named(arguments: Sequence[str], *, are_files: bool = False) -> dict[str, str]:
    """Locations by name. A default name is the folder's name or file's stem, with as much path as tells it apart."""
    names_and_uris = []
    for argument in arguments:
        name, location = split_name(argument)
        names_and_uris.append((name, absolute_location(location)))
    unnamed_uris = [uri for name, uri in names_and_uris if name is None]

    uris = [uri for _, uri in names_and_uris]
    names = [name or _default_name(uri, unnamed_uris, are_files=are_files) for name, uri in names_and_uris]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"The name {name!r} is used {count} times. Give each its own, as NAME=LOCATION.")
    return dict(zip(names, uris, strict=True))


def _default_name(uri: str, unnamed_uris: Sequence[str], *, are_files: bool) -> str:
    """The shortest end of `uri` that none of the others shares."""
    others = [other for other in unnamed_uris if other != uri]
    parts = uri.split("/")
    for depth in range(1, len(parts) + 1):
        name = _last_parts(uri, depth, is_file=are_files)
        if all(_last_parts(other, depth, is_file=are_files) != name for other in others):
            return name
    # They differ only by suffix, as scores.csv and scores.parquet do.
    return parts[-1]


def _last_parts(uri: str, depth: int, *, is_file: bool) -> str:
    """The last `depth` parts of a path, without the suffix of a file, a zip or a model's YAML."""
    location = files.redacted(uri)
    if location.startswith("models:/"):
        return location.removeprefix("models:/").replace("/", "-")
    *folders, last = _YAML_SUFFIX.sub("", location).split("/")[-depth:]
    stem = PurePosixPath(last.removesuffix(".gz")).stem if is_file else _ZIP_SUFFIX.sub("", last)
    return "/".join([*folders, stem])


def unions(arguments: Sequence[str]) -> dict[str, list[str]]:
    """As `named`, but a name that is given several times gathers its locations."""
    first_arguments = []
    uris_by_given_name: dict[str, list[str]] = {}
    for argument in dict.fromkeys(arguments):
        name, location = split_name(argument)
        if name not in uris_by_given_name:
            first_arguments.append(argument)
        if name:
            uris_by_given_name.setdefault(name, []).append(files.absolute(location))

    gathered = {}
    for name, first_uri in named(first_arguments).items():
        uris = uris_by_given_name.get(name, [first_uri])
        gathered[name] = list(dict.fromkeys(uris))
    return gathered


def expanded(arguments: Sequence[str], marker: str = "") -> list[str]:
    """Replace each `[NAME=]PATTERN` that has * or ? by a NAME=LOCATION for each folder or zip that matches.

    With a `marker`, a folder counts only if it holds a file of that name. If none does, models' YAML files and other
    libraries' folders count.
    """
    expanded_arguments = []
    for argument in arguments:
        prefix, location = split_name(argument)
        # Redacted, since the query of a signed URL starts with a question mark.
        if not _WILDCARD.search(files.redacted(location)):
            expanded_arguments.append(argument)
            continue
        pattern = files.absolute(location)
        for uri in _usable_matches(pattern, marker, written_as=location):
            expanded_arguments.append(f"{_name_of_match(uri, pattern, prefix)}={uri}")
    return expanded_arguments


def _usable_matches(pattern: str, marker: str, written_as: str) -> list[str]:
    usable = []
    passed_over = []
    for uri in files.glob(pattern):
        if _is_usable(uri, marker):
            usable.append(uri)
        else:
            passed_over.append(uri.split("/")[-1])
    if marker and not usable:
        usable = [uri for uri in files.glob(pattern) if _is_described_otherwise(uri)]
        passed_over = [name for name in passed_over if not any(uri.endswith(f"/{name}") for uri in usable)]
    kind = f"folder with {marker} or zip" if marker else "folder or zip"
    if not usable:
        raise InputError(f"No {kind} matches {files.redacted(written_as)}. Check the pattern.")
    if passed_over:
        say(f"Passing over what is no {kind}: {some(passed_over, len(passed_over), 50)}")
    return usable


def _is_usable(uri: str, marker: str) -> bool:
    if uri.lower().endswith(".zip"):
        return True
    if marker:
        return files.stat(f"{uri}/{marker}") is not None
    return files.stat(uri) is None  # Only a file has a status, so this is a folder.


def _is_described_otherwise(uri: str) -> bool:
    return is_yaml_file(uri) or any(files.stat(f"{uri}/{name}") for name in _OTHER_MARKERS)


def _name_of_match(uri: str, pattern: str, prefix: str | None) -> str:
    """The parts of the path that the wildcards matched, so that a name stays the same as further matches appear."""
    wildcard_positions = [position for position, part in enumerate(pattern.split("/")) if _WILDCARD.search(part)]
    parts = uri.split("/")
    if "**" in pattern:  # It matches any number of parts.
        matched_parts = parts[wildcard_positions[0] :]
    else:
        matched_parts = [parts[position] for position in wildcard_positions]
    name = "-".join(part for part in [prefix, *matched_parts] if part)
    # With a colon or an equals sign in it, `split_name` would not take it for a name.
    return _YAML_SUFFIX.sub("", _ZIP_SUFFIX.sub("", name)).replace(":", "-").replace("=", "-")


def per_model(arguments: Sequence[str], models: Sequence[str], flag: str) -> dict[str, list[str]]:
    """The values of a `[NAME=]VALUE` flag for each model: its own if it has any, else those with no name."""
    own_values: dict[str, list[str]] = {}
    shared_values = []
    for argument in arguments:
        name, value = split_name(argument)
        if name:
            own_values.setdefault(name, []).append(value)
        else:
            shared_values.append(value)
    require_models(list(own_values), models, flag)
    return {model: own_values.get(model, shared_values) for model in models}


def require_models(names: Sequence[str], models: Sequence[str], flag: str) -> None:
    """Refuse a name, given with `flag`, that no model has."""
    for name in names:
        if name not in models:
            raise InputError(f"{flag} names {name!r}, which is not one of the models: {', '.join(models)}.")
