"""The development set as users give it, which is the same for PAD and for matching."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from raypad._runtime.names import per_model, split_name
from raypad.errors import InputError


def development_locations(arguments: Sequence[str], models: Sequence[str]) -> dict[str, str]:
    """A threshold only means something on the scale of the model that gave it, so no two models share a file."""
    locations = per_model(arguments, models, "--dev")
    has_unnamed_file = any(name is None for name, _ in map(split_name, arguments))
    has_several_files = any(len(uris) > 1 for uris in locations.values())
    if has_several_files or (has_unnamed_file and len(models) > 1):
        raise InputError(f"Give each model one development file, by name: --dev {models[0]}=SCORES.")
    return {model: uris[0] for model, uris in locations.items() if uris}


@contextmanager
def in_development_set() -> Iterator[None]:
    """Arrays have no file's name, so a message must say that they are the development set's."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In dev: {error}") from None
