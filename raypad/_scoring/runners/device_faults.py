"""What a process does after a fault on its GPU.

After one, every later CUDA call in the process fails too, which would blame sound images. So the process ends. The one
that takes over proves the device first, which tells a broken machine from an image or a model that caused the fault.
"""

import os
import sys
from typing import NoReturn

from raypad._runtime.memory import is_allocation_failure
from raypad._scoring.runners.attempts import one_line


def exit_if_device_is_lost(error: BaseException) -> None:
    torch = sys.modules.get("torch")
    if torch and isinstance(error, torch.AcceleratorError) and not is_allocation_failure(error):
        exit_after_device_fault(error)


def exit_after_device_fault(error: BaseException) -> NoReturn:
    print(f"This process ends after a fault on its GPU. {one_line(error)}", file=sys.stderr, flush=True)
    os._exit(1)
