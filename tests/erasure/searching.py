"""Looking through every byte that raypad has written, with no help from the code that erases."""

import hashlib
import io

import pyarrow as pa
import pyarrow.parquet as pq

from raypad._runtime import files


def contents(*roots):
    return {file.uri: files.read(file.uri) for root in roots for file in files.list_files(str(root)).values()}


def _decompressed(uri, data):
    """With the values of dictionaries that no row uses."""
    if uri.endswith(".parquet"):
        table = pq.read_table(io.BytesIO(data), read_dictionary=["subject", "filename"])
    elif uri.endswith(".arrow"):
        table = pa.ipc.open_file(data).read_all()
    else:
        return b""
    buffers = [buffer for column in table.columns for chunk in column.chunks for buffer in chunk.buffers() if buffer]
    return b"\0".join(buffer.to_pybytes() for buffer in buffers)


def files_with(words, *roots):
    """Those that hold any of the words, in their path or their bytes. The lists of erased digests are left out."""
    needles = [word.lower() if isinstance(word, bytes) else word.lower().encode() for word in words]
    found = []
    for uri, data in contents(*roots).items():
        path = uri.removeprefix(next(str(root) for root in roots if uri.startswith(str(root))))
        everything = b"\0".join([path.encode(), data, _decompressed(uri, data)]).lower()
        if "_raypad-erased" not in uri and any(needle in everything for needle in needles):
            found.append(uri)
    return found


def traces_of(rows):
    """The rows' images, and their digests."""
    return [trace for row in rows for trace in (row["image"], hashlib.sha256(row["image"]).hexdigest())]
