"""The user's own modules that a model imports from outside its folder. Its scores depend on them as on its files."""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

import raypad

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_NOT_THE_USERS = (Path(sysconfig.get_path("stdlib")), Path(raypad.__file__).parent)


class OutsideModule(NamedTuple):
    """`on_search_path` is the file's path within the folder of `sys.path` that held it, if one did.

    A Ray job's code lies in another folder each time, and is found again by that.
    """

    path: str
    on_search_path: str | None
    sha256: str

    def digest_now(self) -> str:
        """Of the file as this process would find it. One that it cannot see counts as unchanged."""
        candidates = [Path(self.path)]
        if self.on_search_path:
            candidates = [Path(folder, self.on_search_path) for folder in sys.path] + candidates
        return next(filter(None, map(_digest, candidates)), self.sha256)


def _digest(path: Path) -> str | None:
    with suppress(OSError):
        return hashlib.sha256(path.read_bytes()).hexdigest()
    return None


def imported_by(
    folder: Path, newly_imported: Collection[str], *, search_path: Sequence[str], own_folders: Sequence[Path]
) -> dict[str, OutsideModule]:
    """By name, those of this process's modules that the code in `folder` leads to.

    `newly_imported` are those that loading the model added. Import statements lead to others, which another model had
    imported before. `search_path` is `sys.path` without what models add to it, and `own_folders` are all models' own.
    """
    candidates = _users_modules(own_folders)
    if not candidates:
        return {}
    to_visit = [*newly_imported]
    for file in folder.rglob("*.py"):
        to_visit += _imports_in(file, package=None)

    found = {}
    while to_visit:
        name = to_visit.pop()
        path = candidates.pop(name, None)
        if path and (sha256 := _digest(path)):
            found[name] = OutsideModule(str(path), _within(path, name, search_path), sha256)
            package = name if path.stem == "__init__" else name.rpartition(".")[0]
            to_visit += _imports_in(path, package)
    return found


def _users_modules(own_folders: Sequence[Path]) -> dict[str, Path]:
    """The files of all imported modules but those of Python, of installed libraries and of raypad."""
    others = tuple(f"{folder}/" for folder in (*_NOT_THE_USERS, *own_folders))
    modules = {}
    for name, module in list(sys.modules.items()):
        # Some libraries' modules import more when any attribute is asked for, hence their dictionary.
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or not file.startswith("/") or name == "__main__":
            continue
        if not file.startswith(others) and _LIBRARY_FOLDERS.isdisjoint(file.split("/")):
            modules[name] = Path(file)
    return modules


def _imports_in(file: Path, package: str | None) -> list[str]:
    """Every module that the file's import statements may mean, with the packages that hold it."""
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError, OSError):  # It is compiled, or is never imported.
        return []
    names = []
    for name in _named_in(tree, package):
        parts = name.split(".")
        names += [".".join(parts[:length]) for length in range(1, len(parts) + 1)]
    return names


def _named_in(tree: ast.AST, package: str | None) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # A relative import within the model's own folder.
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)


def _within(path: Path, name: str, search_path: Sequence[str]) -> str | None:
    depth = name.count(".") + (2 if path.stem == "__init__" else 1)
    relative = Path(*path.parts[-depth:])
    is_on_search_path = any(Path(folder, relative).absolute() == path for folder in search_path)
    return str(relative) if is_on_search_path else None
