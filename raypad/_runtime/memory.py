"""Recognising a failed allocation, and giving memory back after one."""

import re
import sys

# Most libraries raise a plain error, so only its text tells.
_SIGNS = (
    "out of memory",  # torch, the CUDA runtime, and torchvision's decoder, which passes their words on
    "(can't|cannot|failed to|unable to) allocate",  # torch on CPUs, the system, ONNX Runtime, OpenCV
    "(insufficient|not enough) memory",
    "bad_alloc|bad allocation",  # C++
    r"_STATUS_\w*ALLOC\w*_FAIL",  # cuBLAS, cuDNN, nvJPEG
    "CUBLAS_STATUS_NOT_INITIALIZED",  # cuBLAS had no room for its handle.
    "unable to find (an engine|a valid cuDNN algorithm)",  # cuDNN had no room for any algorithm's workspace.
    "is smaller than requested bytes",  # ONNX Runtime's arena
    "Failed to (decode|transfer|create|initialize)[^:]*: 5$",  # torchvision gives nvJPEG's allocator failure by number.
)
_ALLOCATION_FAILURE = re.compile("|".join(_SIGNS), re.IGNORECASE | re.MULTILINE)


def is_allocation_failure(error: BaseException) -> bool:
    """Whether the host or the device lacked memory, in the words of whichever library noticed."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    if _ALLOCATION_FAILURE.search(str(error)):
        return True
    return error.__cause__ is not None and is_allocation_failure(error.__cause__)


def release_device_cache() -> None:
    """torch keeps the GPU memory that it has freed, where cuBLAS, decoders and other processes cannot use it."""
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()  # This does nothing where CUDA has not been used.
