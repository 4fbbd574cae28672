"""Removing what a survey found.

No list of names is ever written. Instead, whatever tells where to look goes after what it points to, so that after a
kill at any moment a new survey finds the rest.
"""

from collections.abc import Collection

from raypad._datasets.erased import record_digests
from raypad._erasure.datasets import remove_empty_folders
from raypad._erasure.store_records import is_named_for
from raypad._erasure.survey import Survey
from raypad._runtime import files
from raypad._store import format1
from raypad._store.layout import Store, write_record
from raypad._store.plan import Dataset


def remove(survey: Survey, receipt: str, digests: Collection[str]) -> None:
    """`digests` are those of the images that the erasure with this `receipt` is about."""
    store = Store(survey.store.uri)
    for folder in _folders_for_digests(survey):
        record_digests(folder, receipt, digests)
    for edit in survey.run_edits():
        edit.apply()
    for uri, record in survey.record_edits():
        write_record(uri, record)
    _remember_format1_shards(survey, store)

    tables = survey.table_edits.items()
    for table, positions in tables:
        if not table.describes_images:
            table.remove_rows(store, positions)
    for shard_edit in survey.shard_edits:
        shard_edit.apply()
    for table, positions in tables:
        if table.describes_images:
            table.remove_rows(store, positions)


def _folders_for_digests(survey: Survey) -> set[str]:
    """Those of the datasets, and those within them that an ingest may be given as a dataset of their own."""
    folders = {dataset.folder for dataset in survey.given.datasets if dataset.units or dataset.recorded}
    for edit in survey.shard_edits:
        is_ingested = edit.shard.name.rpartition("/")[2].startswith("part-") and not edit.shard.partitions
        if is_ingested and not is_named_for(edit.shard.name, survey.request.names):
            folders.add(edit.shard.file.uri.rpartition("/")[0])
    return folders


def _remember_format1_shards(survey: Survey, store: Store) -> None:
    """Tables of format 1 are named after their shards, and would not be found once those are rewritten."""
    tables = {table.format1_unit: table.file for table in survey.tables if table.format1_unit}
    if not tables:
        return
    for dataset in survey.given.datasets:
        rewritten = {edit.shard.name for edit in survey.shard_edits if edit.dataset is dataset and not edit.empties}
        units = [unit for unit in dataset.units if unit.shard.name in rewritten]
        planned = Dataset(dataset.uri, {dataset.uri: units})
        donors = survey.remembered.donors(planned, {unit.id for unit in units}, tables)
        donors = [donor for donor in donors if donor.twin] + format1.own_donors(units, tables)
        donors = [donor for donor in donors if donor.made_from.fingerprint not in survey.found.emptied_units]
        if donors:
            format1.Remembered(store, survey.request.renames).add(dataset.uri, donors)


def drafts_in(survey: Survey) -> list[str]:
    """Files that were being written when the survey was made. Any that is still there later was left by a kill."""
    listed = list(survey.listing.values())
    for dataset in survey.given.datasets:
        listed += files.list_files(dataset.folder).values()
    return [file.uri for file in listed if files.is_draft(file.uri)]


def tidy_up(survey: Survey, drafts: Collection[str]) -> None:
    files.remove_all(list(drafts))
    remove_empty_folders(f"{survey.store.uri}/runs", lambda path: "/" in path)
    for dataset in survey.given.datasets:
        remove_empty_folders(dataset.folder, lambda path: is_named_for(path, survey.request.names))
