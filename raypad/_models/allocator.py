"""Keeping freed memory, for processes that run a network on CPUs."""

import ctypes

# From glibc's malloc.h.
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3


def keep_freed_memory() -> None:
    """glibc hands large tensors back to the kernel, and faulting them in again can take half of a batch's time.

    The padding is the size of a thread's heap, which keeps an empty one from being unmapped. Scores are not affected.
    """
    for option, size in ((_TRIM_THRESHOLD, 1 << 30), (_TOP_PAD, 1 << 26), (_MMAP_THRESHOLD, 1 << 30)):
        ctypes.CDLL(None).mallopt(option, size)
