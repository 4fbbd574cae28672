from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from raypad._runtime import files
from raypad._runtime.workers import InProcess
from raypad._store.table_folders import TableFolder, read_intact, retrying
from tests.support.interruptions import Interrupted, interrupted_at


def merge(tables):
    return pa.table({"number": pa.concat_tables(tables)["number"].unique()})


def add(folder, number):
    folder.add("numbers", pa.table({"number": [number]}))


def compact(folder):
    retrying(lambda: folder.compact(folder.tables(), merge, InProcess()))


def numbers_in(folder):
    tables = retrying(lambda: read_intact(folder.tables()))
    return {number for table in tables for number in table["number"].to_pylist()}


@pytest.mark.parametrize("step", range(7))
def test_a_compaction_that_stops_at_any_step_loses_nothing(tmp_path, step):
    folder = TableFolder(str(tmp_path))
    for number in range(6):
        add(folder, number)
    with pytest.raises(Interrupted), interrupted_at(step):
        compact(folder)
    assert numbers_in(folder) == set(range(6))
    compact(folder)
    assert numbers_in(folder) == set(range(6))
    assert len(folder.tables()) <= 3


@pytest.mark.parametrize("storage", ["disk", pytest.param("s3", marks=pytest.mark.slow)])
def test_writers_that_all_compact_at_once_always_see_what_they_added(request, tmp_path, storage):
    folder = TableFolder(f"{request.getfixturevalue('bucket') if storage == 's3' else tmp_path}/tables")

    def work(first):
        for number in range(first, first + 6):
            add(folder, number)
            compact(folder)
            assert numbers_in(folder) >= set(range(first, number + 1))

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(work, [0, 6, 12]))
    assert numbers_in(folder) == set(range(18))


def test_a_dry_run_holds_what_it_adds_and_removes_nothing(tmp_path):
    add(TableFolder(str(tmp_path)), 1)
    (path,) = tmp_path.iterdir()
    path.write_bytes(b"half a table")
    folder = TableFolder(str(tmp_path), writable=False)
    assert folder.add("numbers", pa.table({"number": [2]})).read().to_pydict() == {"number": [2]}
    assert numbers_in(folder) == set()
    assert list(files.list_files(str(tmp_path))) == [path.name]
