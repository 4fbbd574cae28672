"""From a model's location to its config: the user's YAML, laid over what the model's own files state."""

import posixpath
from dataclasses import dataclass
from typing import Any

from raypad._images import finders
from raypad._models.contents import Contents, contents_of
from raypad._models.descriptions.completion import completed
from raypad._models.sources import open_source
from raypad._models.submission import infer_script
from raypad._runtime import files
from raypad._runtime.names import absolute_location, is_in_mlflow, is_yaml_file
from raypad._runtime.options import read_yaml
from raypad.errors import InputError

CONFIG_FILE = "model.yaml"
_MOST_CONFIG_BYTES = 32_000  # Splitting a command takes time that grows with the square of its length.
_FROM = "from"
_KEYS_THAT_CHANGE_NO_SCORE = {"batch_size", "version"}


@dataclass(frozen=True)
class Description:
    """A model's files, and the `values` of its config, which messages say are in `place`.

    `resolved` is as in `Source`. `causes` holds what decides its scores besides the files' contents. Its keys start
    with a slash, which no path in a model does. It `is_altered` if a YAML file elsewhere changes how it scores.
    """

    contents: Contents
    values: dict[str, Any]
    place: str
    causes: dict[str, str]
    resolved: str | None = None
    is_altered: bool = False


def describe_own(uri: str, tracking_uri: str | None) -> Description:
    """`uri` is the model itself, or a YAML file that says where it is."""
    if is_yaml_file(uri) and not is_in_mlflow(uri):
        values = _read(files.read_text(uri), files.redacted(uri))
        folder, _, filename = uri.rpartition("/")
        if _FROM in values or filename != CONFIG_FILE:
            return _describe_elsewhere(values, uri, tracking_uri)
        uri = folder

    location = files.redacted(uri)
    source = open_source(uri, trusted=True, tracking_uri=tracking_uri)
    own = _own_values(source.contents, location)
    if _FROM in own and not source.resolved and not source.contents.archive:
        return _describe_elsewhere(own, f"{uri}/{CONFIG_FILE}", tracking_uri)
    _refuse_second_from(own, location)

    place = f"{location}/{CONFIG_FILE}" if own else location
    contents, values = completed(source.contents, own, location, place if own else None, trusted=True)
    causes = {}
    # A raypad folder on the hub has always been known by its files alone, as in any other storage.
    if source.resolved and (is_in_mlflow(uri) or values != own):
        causes["/resolved"] = source.resolved
    return Description(contents, values, place, causes, source.resolved)


def describe_submission(name: str, uri: str, described: str | None) -> Description:
    """The file `described` stands in for its own `model.yaml`."""
    location = files.redacted(uri)
    contents = open_source(uri, trusted=False, tracking_uri=None).contents
    causes = {}
    if described:
        place = files.redacted(described)
        causes["/description"] = files.read_text(described)
        given = _read(causes["/description"], place)
    else:
        place = f"{location}/{CONFIG_FILE}"
        given = _own_values(contents, location) or infer_script(contents, name, location)
    if _FROM in given:
        raise InputError(
            f"{place} has `from`, but a submission may name no hub, registry or other folder. "
            "Put the model's files into the submission."
        )
    contents, values = completed(contents, given, location, place if given else None, trusted=False)
    return Description(contents, values, place, causes)


def _describe_elsewhere(given: dict[str, Any], yaml_uri: str, tracking_uri: str | None) -> Description:
    """The model is where `from` says. A YAML file that only names `weights` takes that one file."""
    place = files.redacted(yaml_uri)
    folder = yaml_uri.rpartition("/")[0]
    given = dict(given)
    written = given.pop(_FROM, None) or given.pop("weights", None)
    if not isinstance(written, str):
        raise InputError(
            f"{place} does not say where the model is. Add `from:` with a folder, a file of weights, "
            "hf://ORG/NAME or models:/NAME/VERSION."
        )
    uri = _located(written, folder)
    location = files.redacted(uri)
    source = open_source(uri, trusted=True, tracking_uri=tracking_uri)
    own = _own_values(source.contents, location)
    _refuse_second_from(own, location)

    contents, values = completed(source.contents, own | given, location, place, trusted=True)
    causes = {"/description": files.fingerprint(given)}
    if source.resolved:
        causes["/resolved"] = source.resolved
    contents = _with_finder(contents, given.get("finder"), folder)
    is_altered = any(given[key] != own.get(key) for key in given.keys() - _KEYS_THAT_CHANGE_NO_SCORE)
    return Description(contents, values, place, causes, source.resolved, is_altered)


def _located(written: str, folder: str) -> str:
    """A relative path starts at the YAML file's folder."""
    is_relative = not written.startswith(("/", "~")) and ":" not in written.partition("/")[0]
    if not is_relative:
        return absolute_location(written)
    scheme, separator, path = folder.rpartition("://")
    return scheme + separator + posixpath.normpath(f"{path}/{written}")


def _with_finder(contents: Contents, finder: object, folder: str) -> Contents:
    """A finder that the user adds to another's model lies beside the YAML file."""
    if not isinstance(finder, str) or finder in (*finders.NAMES, *contents.members) or contents.archive:
        return contents
    file = None if "/" in finder else files.stat(f"{folder}/{finder}")
    return contents_of({**contents.listed_files, finder: file}) if file else contents


def _own_values(contents: Contents, location: str) -> dict[str, Any]:
    if CONFIG_FILE not in contents.members:
        return {}
    place = f"{location}/{CONFIG_FILE}"
    values = _read(contents.text(CONFIG_FILE, location), place)
    if not values:
        raise InputError(f"{place} is empty. Say in it which 'kind' of model this is.")
    return values


def _refuse_second_from(own: dict[str, Any], location: str) -> None:
    if _FROM in own:
        raise InputError(f"{location}/{CONFIG_FILE} only points to another model. Name that one: {own[_FROM]!r}.")


def _read(text: str, place: str) -> dict[str, Any]:
    return read_yaml(text, place, most_bytes=_MOST_CONFIG_BYTES)
