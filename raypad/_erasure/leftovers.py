"""Searching the store and the shards' names for what an erasure has left, with no knowledge of where it should lie."""

import json
import re
from collections.abc import Collection, Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from raypad._datasets.tables.columns import as_text
from raypad._erasure.survey import Request
from raypad._erasure.traces import has_letters
from raypad._runtime import files

_DIGEST = re.compile(r"[0-9a-f]{64}")
_WEIGHTS = (".safetensors", ".pt")
_FILES_AT_ONCE = 4


def files_that_mention(request: Request, names: Collection[str], digests: Collection[str]) -> list[str]:
    """Locations. A name counts as a whole word, in any case. One with no letter would be found in every table."""
    spellings = {spelling for name in names if has_letters(name) for spelling in (name, json.dumps(name)[1:-1])}
    alternatives = "|".join(r"\Q" + spelling + r"\E" for spelling in spellings)
    word = rf"(^|[^\pL\pN])({alternatives})($|[^\pL\pN])"

    listing = files.list_files(request.store)

    def has_name(texts: pa.Array) -> bool:
        return bool(spellings and pc.any(pc.match_substring_regex(texts, word, ignore_case=True)).as_py())

    def mentions(path: str) -> bool:
        if has_name(pa.array([path])):
            return True
        if path.endswith((".arrow", ".parquet")):
            return any(map(has_name, _text_columns(listing[path])))
        if path.endswith(_WEIGHTS):
            return False
        text = files.read(listing[path].uri).decode(errors="replace")
        return has_name(pa.array([text], pa.large_string())) or any(found in digests for found in _DIGEST.findall(text))

    paths = list(listing)
    are_left = files.in_threads(mentions, paths, _FILES_AT_ONCE)
    left = [listing[path].uri for path, is_left in zip(paths, are_left, strict=True) if is_left]
    for dataset in request.datasets:
        left += [file.uri for path, file in files.list_files(dataset).items() if has_name(pa.array([path]))]
    return [files.redacted(uri) for uri in left]


def _text_columns(file: files.File) -> Iterator[pa.Array]:
    with files.opened(file) as stream:
        table = pq.ParquetFile(stream).read() if file.uri.endswith(".parquet") else pa.ipc.open_file(stream).read_all()
    for column in table.flatten().columns:
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            yield as_text(column)
