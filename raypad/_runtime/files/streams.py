"""A file read by requests for ranges of its bytes, which can be made ahead of need."""

import io
import math
import os
from concurrent.futures import Future, ThreadPoolExecutor

from raypad._runtime.files.listing import File
from raypad._runtime.files.ranges import joined, read_range

# Three blocks hold the 64 MB of a unit of work. So a unit takes three requests, and all are in flight at once.
_BLOCKS_AHEAD = 3
_MAX_BLOCK_BYTES = 24 << 20
_MIN_BLOCK_BYTES = 4 << 20


class RangeStream(io.RawIOBase):
    """A seekable stream for one thread. A read is one request, unless `read_ahead` has asked for those bytes.

    A parser may wrap whatever its stream raises in an error of its own. So a failed request is also kept in `fault`,
    where it cannot pass for damage to the file.
    """

    def __init__(self, file: File) -> None:
        self.fault: Exception | None = None
        self._file = file
        self._position = 0
        self._pool = ThreadPoolExecutor(_BLOCKS_AHEAD, thread_name_prefix="read-ahead")
        self._blocks: dict[int, Future[memoryview]] = {}  # By the offset of their first byte.
        self._block_starts = range(0)  # Of those that are held, in flight or still to be requested.

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._file.size}
        self._position = origins[whence] + offset
        return self._position

    def read(self, size: int = -1) -> memoryview:
        """A view, which spares a copy of bytes that were read ahead."""
        start = self._position
        end = self._file.size if size < 0 else min(start + size, self._file.size)
        if not 0 <= start < end:
            return memoryview(b"")
        self._position = end
        try:
            if self._block_starts.start <= start and end <= self._block_starts.stop:
                return self._read_from_blocks(start, end)
            return read_range(self._file, start, end)
        except Exception as error:
            self.fault = error
            raise

    def read_ahead(self, start: int, end: int) -> None:
        """Start to fetch this range, in place of any earlier one. Three blocks of it are held at a time.

        Call `release_before` as the reading moves on, to make room for the next blocks.
        """
        start = max(start, 0)
        end = max(start, min(end, self._file.size))
        if self._is_held(start, end):
            return
        self._drop_blocks_before(self._file.size)
        block_count = max(_BLOCKS_AHEAD, math.ceil((end - start) / _MAX_BLOCK_BYTES))
        block_bytes = max(_MIN_BLOCK_BYTES, math.ceil((end - start) / block_count))
        self._block_starts = range(start, end, block_bytes)
        self._request_next_blocks()

    def release_before(self, offset: int) -> None:
        """Say that no byte before `offset` will be read again."""
        passed = (offset - self._block_starts.start) // self._block_starts.step
        if 0 < passed < len(self._block_starts):
            first_kept = self._block_starts[passed]
            self._block_starts = range(first_kept, self._block_starts.stop, self._block_starts.step)
            self._drop_blocks_before(first_kept)
            self._request_next_blocks()

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._blocks.clear()
        super().close()

    def _is_held(self, start: int, end: int) -> bool:
        is_inside = self._block_starts.start <= start and end <= self._block_starts.stop
        return is_inside and len(self._block_starts) <= _BLOCKS_AHEAD

    def _read_from_blocks(self, start: int, end: int) -> memoryview:
        block_bytes = self._block_starts.step
        first_start = start - (start - self._block_starts.start) % block_bytes
        parts = []
        for block_start in range(first_start, end, block_bytes):
            block = self._block(block_start).result()
            parts.append(block[max(start - block_start, 0) : end - block_start])
        return joined(parts)

    def _request_next_blocks(self) -> None:
        for block_start in self._block_starts[:_BLOCKS_AHEAD]:
            self._block(block_start)

    def _block(self, start: int) -> Future[memoryview]:
        if start not in self._blocks:
            end = min(start + self._block_starts.step, self._block_starts.stop)
            self._blocks[start] = self._pool.submit(read_range, self._file, start, end)
        return self._blocks[start]

    def _drop_blocks_before(self, offset: int) -> None:
        for block_start in list(self._blocks):
            if block_start < offset:
                self._blocks.pop(block_start).cancel()
