"""Reading a column of images value by value, where pyarrow would take too much memory.

Parquet stores a column as pages, and pyarrow reads a page whole. Its writer, by default, ends a page only after 1,024
values, so a page of 1 MB photos is a gigabyte. Reading that holds the stored page, its decompressed form and a copy
of it as the column's dictionary. This package reads one column of byte strings a value at a time instead.

It never calls a file damaged. Whatever it does not understand is an `UnreadablePageError`, and is left to pyarrow.
"""

from raypad._datasets.pages.column import byte_range, read_values
from raypad._datasets.pages.encodings import UnreadablePageError

__all__ = ["UnreadablePageError", "byte_range", "read_values"]
