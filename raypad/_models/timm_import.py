"""Importing timm without torch's compiler, which takes a third of the time and which few runs use.

Imports are most of what a small job takes. Should a later timm or torchvision need the compiler in some other way
while it is imported, it simply gets it.
"""

import functools
import gc
import importlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

_COMPILER_UTILITIES = "torch._dynamo.utils"


def import_timm_quickly() -> None:
    """Afterwards `import timm` and `import torchvision` cost nothing, and everything in them works as usual."""
    if "timm" in sys.modules:
        return
    with _without_garbage_collection():
        import torch

        with _compiler_utilities_deferred(), _compiler_exemptions_deferred(torch.compiler):
            importlib.import_module("timm")


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Imports make a million objects that live as long as the process. Searching them for cycles is wasted time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


@contextmanager
def _compiler_exemptions_deferred(compiler: Any) -> Iterator[None]:
    """timm marks a few functions with `@torch.compiler.disable`. Here that takes effect when one is first called."""
    disable = compiler.disable

    def disable_later(function: Callable[..., Any] | None = None, *args: Any, **options: Any) -> Any:
        if not inspect.isfunction(function):
            return disable(function, *args, **options)
        disabled = functools.cache(lambda: disable(function, *args, **options))

        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            return disabled()(*arguments, **keywords)

        return call

    compiler.disable = disable_later
    try:
        yield
    finally:
        compiler.disable = disable


@contextmanager
def _compiler_utilities_deferred() -> Iterator[None]:
    """torchvision imports all of torch's compiler for one function, which only its `roi_align` calls."""
    stand_in = _DeferredUtilities(_COMPILER_UTILITIES)
    sys.modules.setdefault(_COMPILER_UTILITIES, stand_in)
    try:
        yield
    finally:
        stand_in.withdraw()


class _DeferredUtilities(ModuleType):
    """Stands in for the compiler's module, and imports the real one as soon as anything is needed from it."""

    def is_compile_supported(self, device_type: str) -> Any:
        return self._real().is_compile_supported(device_type)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # The import system asks for `__path__`.
            raise AttributeError(name)
        return getattr(self._real(), name)

    def withdraw(self) -> None:
        if sys.modules.get(_COMPILER_UTILITIES) is self:
            del sys.modules[_COMPILER_UTILITIES]

    def _real(self) -> ModuleType:
        self.withdraw()
        return importlib.import_module(_COMPILER_UTILITIES)
