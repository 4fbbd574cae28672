"""Several models' scores of the same images as columns of one table, at any size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypad._datasets import tables
from raypad._datasets.packing import DIGEST
from raypad._datasets.tables.columns import repeated_values
from raypad._metrics.curve import Floats
from raypad._reduction.buckets import gathered, keyed_bucket_count, scatter_rows
from raypad._reduction.cell_labels import disagreeing
from raypad._reduction.request import Request
from raypad._reduction.scores import MODEL_COLUMNS, Part, Scores, table_of
from raypad._runtime.console import some
from raypad._runtime.workers import Handle, Workers, scatter_each
from raypad.errors import InputError

# Users' columns are in lower case, so none has such a name.
_MEMBER = "Member"
_HAS_ROW = "Has row"


@dataclass(frozen=True)
class _Settings:
    """For each member: its name, its number of parts, and the columns to read of it. `described` are all of those."""

    models: Sequence[str]
    part_counts: Sequence[int]
    columns: Sequence[Sequence[str]]
    described: Sequence[str]
    label_map: Mapping[str, str]


@dataclass(frozen=True)
class SideBySide:
    """A row for each image that any member has, with the `described` columns and each member's score."""

    parts: Sequence[Handle]
    described: Sequence[str]


def member_scores(table: pa.Table) -> Floats:
    """Of a part of `SideBySide`: a row for each member, and a column for each image. No score is NaN."""
    return np.array([table[name].to_numpy() for name in table.column_names if name.startswith(_MEMBER)])


def lacking_images(table: pa.Table) -> pa.ChunkedArray:
    """Of such a part: whether some member has no row for each image."""
    return pc.invert(table[_HAS_ROW])


def side_by_side(members: Sequence[Scores], request: Request, workers: Workers) -> SideBySide:
    """Members that list their images in one order, as they mostly do, are put together part by part."""
    settings = _settings(members, request)
    if parts := _parts_in_their_order(members, settings, workers):
        return SideBySide(parts, settings.described)

    count = keyed_bucket_count(sum(member.rows for member in members), workers)
    calls = []
    for member, columns in zip(members, settings.columns, strict=True):
        calls += [[part, columns, count] for part in member.parts]
    buckets = zip(*scatter_each(workers, count, _scatter, calls), strict=True)
    joined = list(scatter_each(workers, 2, _by_filename, [[settings, *bucket] for bucket in buckets]))
    lengths = [workers.get(length) for _, length in joined]
    return SideBySide(gathered([table for table, _ in joined], lengths, workers), settings.described)


def _settings(members: Sequence[Scores], request: Request) -> _Settings:
    is_one_table = len({member.place for member in members}) == 1
    for member in members:
        if "filename" not in member.columns and not is_one_table:
            raise InputError(
                f"--fuse needs to know which scores are of one image, but those of {member.model} have no column "
                "'filename'. Add it, or make the models columns of one table."
            )
    described = [name for name in request.wanted if name not in MODEL_COLUMNS]
    if DIGEST not in described and any(member.seen is not None for member in members):
        described.append(DIGEST)
    columns = [[name for name in (*described, "score") if name in member.columns] for member in members]
    return _Settings(
        models=[member.model for member in members],
        part_counts=[len(member.parts) for member in members],
        columns=columns,
        described=[name for name in described if any(name in of_member for of_member in columns)],
        label_map=request.label_map,
    )


def _parts_in_their_order(members: Sequence[Scores], settings: _Settings, workers: Workers) -> list[Handle]:
    """No parts, unless all of them line up. The first is tried alone, since it mostly tells."""
    if len(set(settings.part_counts)) > 1:
        return []
    calls = [[settings, *parts] for parts in zip(*(member.parts for member in members), strict=True)]
    tables_so_far = []
    for batch in (calls[:1], calls[1:]):
        outputs = list(scatter_each(workers, 2, _in_their_order, batch))
        if not all(workers.get(is_aligned) for _, is_aligned in outputs):
            return []
        tables_so_far += [table for table, _ in outputs]
    return tables_so_far


def _in_their_order(settings: _Settings, *parts: Part) -> tuple[pa.Table | None, bool]:
    """The members' rows side by side, and whether that was possible."""
    members = [table_of(part, columns) for part, columns in zip(parts, settings.columns, strict=True)]
    first, *others = members
    if "filename" in settings.described and not all(first["filename"].equals(other["filename"]) for other in others):
        return None, False
    described = {}
    for name in settings.described:
        described[name] = next(member[name] for member in members if name in member.column_names)
    return _joined(pa.table(described), members, np.ones(len(first), bool), settings), True


def _scatter(part: Part, columns: Sequence[str], count: int) -> list[pa.Table]:
    return scatter_rows(table_of(part, columns), count)


def _by_filename(settings: _Settings, *bucket: pa.Table) -> tuple[pa.Table, int]:
    """The joined rows, and their number. An image is described by the first member that has it."""
    members = []
    for model, count, columns in zip(settings.models, settings.part_counts, settings.columns, strict=True):
        members.append(tables.concatenate(bucket[:count], columns))
        bucket = bucket[count:]
        if members[-1]["filename"].null_count:
            raise InputError(f"--fuse matches scores by filename, but {model} has rows with none. Fill in or remove.")

    all_rows = tables.concatenate(members, settings.described)
    encoded = pc.dictionary_encode(all_rows["filename"]).combine_chunks()
    image_count = len(encoded.dictionary)
    images_by_member = np.split(encoded.indices.to_numpy(), np.cumsum([len(member) for member in members[:-1]]))

    aligned = []
    new_rows = []
    times_seen = np.zeros(image_count, np.int32)
    for model, member, images in zip(settings.models, members, images_by_member, strict=True):
        row_of_image = np.full(image_count, -1)
        row_of_image[images] = np.arange(len(member))
        has_image = row_of_image >= 0
        if has_image.sum() < len(member):
            raise _repeats(model, member)
        # Images are numbered in the order in which they first appear.
        is_new = times_seen[images] == 0
        new_rows.append(member if is_new.all() else member.filter(is_new))
        times_seen += has_image
        taken = [name for name in member.column_names if name in ("score", "label") or not _has(members[0], name)]
        aligned.append(member.select(taken).take(pa.array(row_of_image, mask=~has_image)))

    described = tables.concatenate(new_rows, settings.described)
    for position, name in enumerate(settings.described):
        if not _has(members[0], name):
            column = next(member[name] for member in aligned if _has(member, name))
            described = described.set_column(position, name, column)
    return _joined(described, aligned, times_seen == len(members), settings), image_count


def _has(table: pa.Table, column: str) -> bool:
    return column in table.column_names


def _repeats(model: str, rows: pa.Table) -> InputError:
    repeated = repeated_values(rows["filename"].combine_chunks())
    return InputError(
        f"--fuse matches scores by filename, but {model} has several for {some(repeated.to_pylist(), len(repeated))}. "
        "Keep one row each or, if they are frames of a video, give --per filename."
    )


def _joined(described: pa.Table, members: Sequence[pa.Table], has_row: np.ndarray, settings: _Settings) -> pa.Table:
    """All the tables have a row for each image."""
    for model, member in zip(settings.models[1:], members[1:], strict=True):
        disputed = np.flatnonzero(disagreeing(member["label"], described["label"], settings.label_map) & has_row)
        if len(disputed):
            row = int(disputed[0])
            image = repr(described["filename"][row].as_py()) if _has(described, "filename") else "an image"
            raise InputError(
                f"--fuse needs one label for each image, but {image} is {member['label'][row].as_py()!r} for {model} "
                f"and {described['label'][row].as_py()!r} for {settings.models[0]}. Give the right ones with --labels."
            )
    for number, member in enumerate(members):
        described = described.append_column(f"{_MEMBER} {number}", member["score"])
    return described.append_column(_HAS_ROW, pa.array(has_row))
