"""A stored run as erasure and retention see it, and writing its folder again."""

import io
import json
import secrets
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from raypad._erasure.pages import matrix_of, page_of
from raypad._metrics.detail import Details
from raypad._pipeline.publishing import config_yaml
from raypad._runtime import files
from raypad._store.layout import Store, write_record
from raypad._store.runs import StoredRun, rows_name
from raypad._store.usage import Usage, usage_of
from raypad.results import Run

Record = dict[str, Any]

# It says that the run has lost per-image data. Its `revision` changes each time, and MLflow's copy follows that.
EDITED = "edited.json"
_PAGE = "report.html"
_NAMING_COLUMNS = pa.schema({"filename": pa.large_string(), "subject": pa.large_string()})


@dataclass(frozen=True)
class RunFolder:
    """`listing` has its files by their paths in it. A run that did not finish has no `record`."""

    store: Store
    name: str
    listing: Mapping[str, files.File]

    @property
    def uri(self) -> str:
        return self.store.run(self.name)

    def read_json(self, path: str) -> Record | None:
        try:
            return json.loads(self.read(path)) if path in self.listing else None
        except ValueError as error:
            raise files.DamagedError(self.listing[path].uri, str(error)) from None

    def read(self, path: str) -> bytes:
        return files.read(self.listing[path].uri)

    def read_parquet(self, path: str) -> pa.Table:
        with files.opened(self.listing[path]) as stream:
            return pq.ParquetFile(stream).read(use_threads=False)

    @cached_property
    def record(self) -> Record | None:
        return self.read_json("results.json")

    @cached_property
    def stored_run(self) -> StoredRun | None:
        """None unless it is a finished PAD run."""
        details = self.read_json("details.json")
        if self.record is None or self.record["kind"] != "pad" or details is None:
            return None
        return StoredRun(Run.model_validate(self.record), Details.model_validate(details).results, self.uri)

    @cached_property
    def usage(self) -> Usage | None:
        return usage_of(self.store.uri, self.name)

    @property
    def results(self) -> list[Record]:
        return list((self.record or {}).get("results", []))

    def paths_in(self, folder: str) -> list[str]:
        return [path for path in self.listing if path.startswith(f"{folder}/") and not files.is_hidden(path)]

    def findings_by_dataset(self) -> dict[str, pa.Table]:
        """The `filename` and the `subject` of each image that an audit's findings name."""
        images = defaultdict(list)
        for finding in (self.record or {}).get("findings", ()):
            for image in finding["details"]:
                images[image["dataset"]].append(image)
        return {dataset: pa.Table.from_pylist(rows, _NAMING_COLUMNS) for dataset, rows in images.items()}

    def row_files(self) -> dict[str | None, list[str]]:
        """The paths of the tables of images or of users, by dataset. Those that no result claims come under None."""
        dataset_by_folder = {
            f"rows/{rows_name(result['model'], result['dataset'], result.get('perturbation'))}": result["dataset"]
            for result in self.results
        }
        paths = defaultdict(list)
        for path in [*self.paths_in("rows"), *self.paths_in("users")]:
            paths[dataset_by_folder.get(path.rpartition("/")[0])].append(path)
        return dict(paths)


def run_folders(store: Store, listing: Mapping[str, files.File]) -> Iterator[RunFolder]:
    """From a listing of the whole store, oldest first. A run that has only planned has a folder with no files."""
    listings: defaultdict[str, dict[str, files.File]] = defaultdict(dict)
    for path, file in listing.items():
        match path.split("/", 2):
            case ["runs", run, name]:
                listings[run][name] = file
            case ["plans", name] if name.endswith(".json"):
                listings.setdefault(name.removesuffix(".json"), {})
    for run in sorted(listings):
        yield RunFolder(store, run, listings[run])


@dataclass(frozen=True)
class RunEdit:
    """What a run's folder is to hold. `contents` has the other files that change, with None for one that goes."""

    folder: RunFolder
    record: Record | None
    details: Record | None
    contents: Mapping[str, bytes | None]

    @property
    def changes_anything(self) -> bool:
        is_same = self.record == self.folder.record and self.details == self.folder.read_json("details.json")
        return bool(self.contents) or not is_same

    def apply(self) -> None:
        """What is made from a file is written before that file, so after a kill the run is still seen to need this."""
        write_record(f"{self.folder.uri}/{EDITED}", {"revision": secrets.token_hex(8)})
        for path, data in {**self._made_from_record(), **self.contents}.items():
            if data is None:
                files.remove(f"{self.folder.uri}/{path}")
            else:
                files.write(f"{self.folder.uri}/{path}", data, durable=True)

    def _made_from_record(self) -> dict[str, bytes | None]:
        if self.record is None:
            return dict.fromkeys(self.folder.listing.keys() & {"config.yaml", "details.json"})
        made: dict[str, bytes | None] = {}
        if _PAGE in self.folder.listing:
            made[_PAGE] = page_of(self.record, self.details, self._users())
        if "matrix.csv" in self.folder.listing and self.record.get("crossval"):
            made["matrix.csv"] = matrix_of(self.record)
        made["config.yaml"] = config_yaml(self.record.get("config", {}))
        if self.details is not None:
            made["details.json"] = json.dumps(self.details, ensure_ascii=False, separators=(",", ":")).encode()
        made["results.json"] = f"{json.dumps(self.record, ensure_ascii=False, indent=1)}\n".encode()
        return made

    def _users(self) -> dict[str, pa.Table]:
        tables = {}
        for path in self.folder.paths_in("users"):
            if data := self.contents[path] if path in self.contents else self.folder.read(path):
                tables[path] = pq.read_table(io.BytesIO(data))
        return tables
