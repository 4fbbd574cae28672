"""Photos that need no labels: a folder of image files, one such file, or a dataset."""

from collections.abc import Mapping
from dataclasses import dataclass

from raypad._datasets import listing, shards
from raypad._datasets.loose_images import LooseImages, as_text
from raypad._images.decode import MOST_BYTES
from raypad._runtime import files
from raypad._runtime.console import counted, say, some
from raypad._runtime.names import named
from raypad._store.plan import Dataset, plan_dataset, plan_folder
from raypad.errors import InputError


@dataclass(frozen=True)
class Photos:
    """`passed_over` names the other files of a folder, which are hidden or are no images."""

    dataset: Dataset
    passed_over: list[str]

    def would_take_for_shard(self, uri: str) -> bool:
        """Whether a file written there would become part of the dataset, or replace it."""
        is_folder = isinstance(self.dataset.units[0].shard, LooseImages)
        is_within = any(f"{uri}/".startswith(f"{prefix}/") for prefix in self.dataset.prefixes)
        return not is_folder and is_within and shards.is_shard(uri)


def find_photos(location: str, renames: Mapping[str, str]) -> Photos:
    """`renames` are those of `--column`, for a dataset."""
    ((name, uri),) = named([files.absolute(location)]).items()
    if file := files.stat(uri):
        folder, _, filename = uri.rpartition("/")
        if listing.is_image(filename):
            return Photos(_loose(name, folder, {filename: file}), [])
        if not shards.is_shard(filename):
            raise InputError(f"{files.redacted(uri)} is neither an image nor Parquet. Give a folder, or a dataset.")
        return Photos(plan_dataset(name, [uri], renames, None), [])

    listed = files.list_input(uri)
    images = {path: file for path, file in listed.files.items() if listing.is_image(path)}
    shard_files = {path: file for path, file in listed.files.items() if shards.is_shard(path)}
    if shard_files and (not images or _images_in(shard_files) > len(images)):
        others = [path for path in listed.files if path not in shard_files]
        return Photos(plan_dataset(name, [uri], renames, None), list(map(as_text, [*others, *listed.passed_over])))

    others = [*(path for path in listed.files if path not in images), *listed.passed_over]
    if not images:
        found = f" It has only {some(others, len(others))}." if others else ""
        raise InputError(f"There are no images and no Parquet shards at {files.redacted(uri)}.{found} Check the path.")
    if others:
        say(f"Passing over {counted(len(others), 'file')}, hidden or with no image ending: {some(others, len(others))}")
    return Photos(_loose(name, uri, images), list(map(as_text, others)))


def _images_in(shard_files: Mapping[str, files.File]) -> int:
    """A dataset may have a few pictures beside it, and a folder of photos a table of scores."""
    inspected = files.in_threads(lambda path: shards.inspect(path, shard_files[path]), shard_files)
    return sum(rows for shard in inspected if shard.holds_images for rows, _ in shard.groups)


def _loose(name: str, folder: str, images: Mapping[str, files.File]) -> Dataset:
    for path, file in images.items():
        if file.size > MOST_BYTES:
            raise InputError(
                f"{path!r} in {files.redacted(folder)} is over the limit of {MOST_BYTES >> 20} MB. Move it away."
            )
    return plan_folder(name, folder, images)
