"""Keeping freed memory, for processes that run a network on CPUs."""

import ctypes

# From glibc's malloc.h.
_TRIM_THRESHOLD = -1
_TOP_PAD = -2
_MMAP_THRESHOLD = -3


def keep_freed_memory() -> None:
    """glibc hands large tensors back to the kernel, and faulting them in again can take half of a batch's time.

    The padding is the size of a thread's heap, which keeps an empty one from being unmapped. Scores are not affected.
    """
    set_option = ctypes.CDLL(None).mallopt
    set_option(_TRIM_THRESHOLD, 1 << 30)
    set_option(_TOP_PAD, 64 << 20)
    set_option(_MMAP_THRESHOLD, 1 << 30)
