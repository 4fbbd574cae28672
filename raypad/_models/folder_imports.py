"""Importing the code that comes with a model."""

import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from types import ModuleType


class FolderImports:
    """A folder's own modules, visible only while its model runs, so that two models may each have a `net.py`."""

    def __init__(self, folder: Path, script_folder: Path) -> None:
        self._folder = folder
        self._paths = [str(script_folder), str(folder)]
        entries = [*folder.iterdir(), *script_folder.iterdir()]
        modules = {entry.stem for entry in entries if entry.suffix == ".py" or (entry / "__init__.py").exists()}
        # A folder of data may be named like a library, which it does not shadow.
        bare_folders = {entry.name for entry in entries if entry.is_dir() and entry.name not in sys.modules}
        self._names = modules | bare_folders
        self._modules: dict[str, ModuleType] = {}

    def _swap(self, modules: dict[str, ModuleType]) -> dict[str, ModuleType]:
        """Put these in place of the imported modules that have the folder's names, and return those."""
        names = [name for name in list(sys.modules) if name.partition(".")[0] in self._names]
        removed = {name: sys.modules.pop(name) for name in names}
        sys.modules.update(modules)
        return removed

    @contextmanager
    def active(self) -> Iterator[None]:
        hidden = self._swap(self._modules)
        sys.path[:0] = self._paths
        try:
            with chdir(self._folder):
                yield
        finally:
            sys.path[:] = [path for path in sys.path if path not in self._paths]
            self._modules = self._swap(hidden)
