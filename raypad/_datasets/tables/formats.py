"""Which format a file has, by its ending, and which files of a folder make up a table."""

from itertools import chain
from typing import Literal

from raypad._runtime import files
from raypad._runtime.console import counted, some
from raypad.errors import InputError

Format = Literal["parquet", "arrow", "excel", "text", "json", "npy"]

JSON_LINES_ENDINGS = (".jsonl", ".ndjson", ".jsonl.gz", ".ndjson.gz")
_TEXT_ENDINGS = (".csv", ".tsv", ".txt", ".lst", ".list", ".dat", ".tab", ".scores")
_ENDINGS: dict[Format, tuple[str, ...]] = {
    "parquet": (".parquet", ".pq", ".parq"),
    "arrow": (".arrow", ".feather", ".ipc"),
    "excel": (".xlsx", ".xlsm"),
    "json": (".json", ".json.gz", *JSON_LINES_ENDINGS),
    "npy": (".npy",),
    "text": (*_TEXT_ENDINGS, *(f"{ending}.gz" for ending in _TEXT_ENDINGS)),
}
# A file with one of these is a table and nothing else. A .txt or a .json beside it may be a README or settings.
_SURE_ENDINGS = (".parquet", ".pq", *_ENDINGS["arrow"], ".xlsx", ".csv", ".tsv", ".csv.gz", ".tsv.gz")
# What Spark and Dask write beside a table's files.
_MARKERS = ("_SUCCESS", "_metadata", "_common_metadata")

_TO_CSV = "and save the columns with pandas.DataFrame(...).to_csv()"
# What a file is, and how to convert it, by its endings.
_UNREAD_FORMATS = {
    (".mat",): ("a MATLAB file", f"Use writetable() in MATLAB, or load it with scipy.io.loadmat() {_TO_CSV}"),
    (".npz",): ("a NumPy archive", f"Load it with numpy.load() {_TO_CSV}"),
    (".pkl", ".pickle", ".joblib"): ("a pickle, which can run code", f"If you trust it, load it in Python {_TO_CSV}"),
    (".pt", ".pth", ".ckpt"): ("a PyTorch file", f"Load it with torch.load() {_TO_CSV}"),
    (".h5", ".hdf5", ".hdf"): ("an HDF5 file", f"Load it with h5py {_TO_CSV}"),
    (".rds", ".rdata", ".rda"): ("an R file", "Load it in R, and save it with write.csv()"),
    (".xls", ".xlsb"): ("a binary Excel workbook", "Save it as .xlsx or as CSV"),
    (".ods", ".numbers"): ("an OpenDocument or Numbers spreadsheet", "Save it as .xlsx or as CSV"),
    (".db", ".sqlite", ".sqlite3"): ("a database", "Export the table as CSV"),
    (".orc", ".avro"): ("an ORC or Avro file", "Save it as Parquet"),
    (".xml", ".html", ".yaml", ".yml", ".pdf", ".docx"): ("a document", "Save its table as CSV"),
    (".zip", ".tar", ".tar.gz", ".tgz", ".7z", ".rar"): ("an archive", "Unpack it, and give the table inside"),
    (".bz2", ".xz", ".zst", ".lz4"): ("compressed, and not by gzip", "Unpack it, or compress it with gzip"),
    (".parquet.gz", ".xlsx.gz", ".npy.gz"): ("gzipped, and not text", "Unpack it"),
}


def format_of(file: files.File) -> Format:
    """A file with an ending that is not known, or with none, is text."""
    name = file.uri.lower()
    for file_format, endings in _ENDINGS.items():
        if name.endswith(endings):
            return file_format
    for endings, (kind, remedy) in _UNREAD_FORMATS.items():
        if name.endswith(endings) or name.removesuffix(".gz").endswith(endings):
            raise InputError(f"{files.redacted(file.uri)} is {kind}. raypad does not read tables from that. {remedy}.")
    return "text"


def may_be_misnamed_text(file: files.File) -> bool:
    """Exports are often text that is called .xls or .json."""
    endings = [*_ENDINGS["json"], *_ENDINGS["npy"], *chain.from_iterable(_UNREAD_FORMATS)]
    return file.uri.lower().removesuffix(".gz").endswith(tuple(endings))


def table_files(uri: str) -> tuple[list[files.File], list[str]]:
    """The file at `uri` or the tables under it, and a remark if there are other files."""
    if file := files.stat(uri):
        return [file], []
    place = files.redacted(uri)
    listing = files.list_input(uri)
    listed = {name: file for name, file in listing.files.items() if name.rpartition("/")[2] not in _MARKERS}
    endings = _SURE_ENDINGS
    if not any(name.lower().endswith(endings) for name in listed):
        endings = tuple(ending for format_endings in _ENDINGS.values() for ending in format_endings)
    tables = [file for name, file in listed.items() if name.lower().endswith(endings)]
    others = [name for name in listed if not name.lower().endswith(endings)]
    others += [name for name in listing.passed_over if name.lower().endswith(endings)]

    examples = some(others, len(others))
    if not tables and others:
        raise InputError(f"{place} holds {examples}, but no visible table, such as a .csv file. Give one file.")
    if not tables:
        raise InputError(f"There is no CSV, Excel, Parquet or Arrow file at {place}. Check the path.")
    if others:
        return tables, [f"Reading {counted(len(tables), 'table')} in {place}, and passing over {examples}."]
    return tables, []
