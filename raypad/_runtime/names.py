"""Arguments of the form `[NAME=]VALUE`: default names, unions, globs and values for each model."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from raypad._runtime import files
from raypad._runtime.console import say, some
from raypad.errors import InputError


def split_name(argument: str) -> tuple[str | None, str]:
    """Take `[NAME=]VALUE` apart."""
    name, equals, value = argument.partition("=")
    return (name, value) if equals and name and not set(name) & set("/:") else (None, argument)


def named(arguments: Sequence[str], *, are_files: bool = False) -> dict[str, str]:
    """Locations by name. A default name is the folder's name or file's stem, with as much path as tells it apart."""
    given = [(name, files.absolute(location)) for name, location in map(split_name, arguments)]

    def tail(uri: str, depth: int) -> str:
        *folders, last = files.redacted(uri).split("/")[-depth:]
        return "/".join(
            [
                *folders,
                PurePosixPath(last.removesuffix(".gz")).stem if are_files else re.sub(r"(?i)\.zip$", "", last),
            ]
        )

    def default(uri: str) -> str:
        others = [other for name, other in given if name is None and other != uri]
        tails = ((depth, tail(uri, depth)) for depth in range(1, uri.count("/") + 2))
        unique = (name for depth, name in tails if all(tail(other, depth) != name for other in others))
        return next(unique, uri.rpartition("/")[2])

    names = [name or default(uri) for name, uri in given]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"The name {name!r} is used {count} times. Give each its own, as NAME=LOCATION.")
    return dict(zip(names, (uri for _, uri in given), strict=True))


def unions(arguments: Sequence[str]) -> dict[str, list[str]]:
    """As `named`, but a name that is given several times gathers its locations."""
    arguments, firsts = list(dict.fromkeys(arguments)), dict[str, str]()
    for argument in arguments:
        firsts.setdefault(split_name(argument)[0] or f"/{argument}", argument)
    return {
        name: list(dict.fromkeys([uri, *(files.absolute(at) for own, at in map(split_name, arguments) if own == name)]))
        for name, uri in named(list(firsts.values())).items()
    }


def expanded(arguments: Sequence[str], marker: str = "") -> list[str]:
    """Each `[NAME=]PATTERN` with * or ? in it as the folders and zips that match, if they hold the file `marker`."""
    found = []
    for argument in arguments:
        name, location = split_name(argument)
        if not re.search(r"[*?]", files.redacted(location)):
            found.append(argument)
            continue
        pattern = files.absolute(location)
        usable = {
            uri: uri.lower().endswith(".zip") or bool(files.stat(f"{uri}/{marker}") if marker else not files.stat(uri))
            for uri in files.glob(pattern)
        }
        kind = f"folder{f' with {marker}' * bool(marker)} or zip"
        if not any(usable.values()):
            raise InputError(f"No {kind} matches {files.redacted(location)}. Check the pattern.")
        if others := [uri.rpartition("/")[2] for uri in usable if not usable[uri]]:
            say(f"Passing over what is no {kind}: {some(others, len(others), 50)}")
        # A name is what the wildcards matched, so that it stays the same as further matches appear.
        wild = [at for at, part in enumerate(pattern.split("/")) if re.search(r"[*?]", part)]
        for uri in filter(usable.get, usable):
            parts = uri.split("/")[wild[0] :] if "**" in pattern else [uri.split("/")[at] for at in wild]
            found.append(
                re.sub(r"(?i)\.zip$", "", "-".join(filter(None, [name, *parts]))).translate({58: "-", 61: "-"})
                + f"={uri}"
            )
    return found


def per_model(arguments: Sequence[str], models: Sequence[str], flag: str) -> dict[str, list[str]]:
    """The values of a `[NAME=]VALUE` flag for each model: its own if it has any, else those with no name."""
    given = [split_name(argument) for argument in arguments]
    require_models([name for name, _ in given if name], models, flag)
    unnamed = [value for name, value in given if name is None]
    return {model: [value for name, value in given if name == model] or unnamed for model in models}


def require_models(names: Sequence[str], models: Sequence[str], flag: str) -> None:
    for name in names:
        if name not in models:
            raise InputError(f"{flag} names {name!r}, which is not one of the models: {', '.join(models)}.")
