"""Receipts, which say that an erasure took place and hold nothing of whom.

To tell a name that was erased from one that was mistyped, a receipt has a salted check value for each. It is so short
that one name in 65,536 fits it by chance, so no name can be worked out from it.
"""

import hashlib
import secrets
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Self

from raypad._erasure.names import Name
from raypad._pipeline.publishing import timestamp
from raypad._runtime import files
from raypad._store.layout import read_record, write_record
from raypad._store.runs import new_run_name

_FOLDER = "erasures"
_CHECK_DIGITS = 4


@dataclass(frozen=True)
class Receipt:
    """`counts` are of what the first survey found."""

    name: str
    started: str
    finished: str | None
    counts: Mapping[str, int]
    salt: str
    checks: list[str]

    @classmethod
    def start(cls, names: Collection[Name], counts: Mapping[str, int]) -> Self:
        salt = secrets.token_hex(16)
        return cls(new_run_name(), timestamp(), None, counts, salt, sorted(_check(salt, name) for name in names))

    def finish(self) -> Self:
        return replace(self, finished=timestamp())

    def fits(self, name: Name) -> bool:
        return _check(self.salt, name) in self.checks

    def location(self, store: str) -> str:
        return f"{store}/{_FOLDER}/{self.name}.json"

    def write(self, store: str) -> None:
        write_record(self.location(store), asdict(self))


def receipts_in(store: str) -> list[Receipt]:
    """Oldest first."""
    uris = [file.uri for name, file in files.list_files(f"{store}/{_FOLDER}").items() if name.endswith(".json")]
    records = filter(None, files.in_threads(read_record, uris))
    return [Receipt(**{field.name: record[field.name] for field in fields(Receipt)}) for record in records]


def _check(salt: str, name: Name) -> str:
    return hashlib.sha256(f"{salt} {name.column} {name.value}".encode()).hexdigest()[:_CHECK_DIGITS]
