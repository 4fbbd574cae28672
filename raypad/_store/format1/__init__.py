"""Taking over the score tables of format 1, which were named after a shard's name, size and time.

Such a table has each image's hash, but only as the shard stated it, and a shard may state it wrongly. So a table is
taken over when a run meets the shard that it was made from or a copy of it, whose images show what is true. Where the
hashes are known to be true, the shard that replaced it will do. The scores are written anew before the table is
removed, so this can be killed at any moment.
"""

from raypad._store.format1.donors import Donor, Remembered, own_donors, units_of_run
from raypad._store.format1.tables import read_table, stated_digests, tables_among
from raypad._store.format1.takeover import Takeover, index_units

__all__ = [
    "Donor",
    "Remembered",
    "Takeover",
    "index_units",
    "own_donors",
    "read_table",
    "stated_digests",
    "tables_among",
    "units_of_run",
]
