"""Lets a session import the current text of the workspace's modules."""

from __future__ import annotations

import importlib
import os
import sys
from importlib import machinery

import ctrbox_wire
from ctrbox_run import WORKSPACE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from types import ModuleType

# For each loaded file: its module's name, and its file_version when it was loaded.
loaded: dict[str, tuple[str, object]] = {}
finders: dict[str, machinery.FileFinder] = {}
forgotten: set[str] = set()
real_reload = importlib.reload


def file_version(path: str) -> object:
    """Return a value that changes whenever the file does."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


class Loader(machinery.SourceFileLoader):
    """Records what it loads."""

    def path_stats(self, path: str) -> Mapping[str, object]:
        """Fail, to turn cached bytecode off. The cache would miss an edit of equal length within the same second."""
        loaded[path] = (self.name, file_version(path))
        raise OSError


def find_in_folder(folder: str) -> machinery.FileFinder:
    """Make the finder for a folder of the workspace. This is a hook in sys.path_hooks."""
    path = os.path.abspath(folder)
    if not (path + "/").startswith(WORKSPACE + "/") or "site-packages" in path or not os.path.isdir(path):
        raise ImportError
    finders[path] = machinery.FileFinder(
        path,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (Loader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )
    return finders[path]


def reload(module: ModuleType) -> ModuleType:
    """Reload a module, also one that the session has forgotten because it changed."""
    if getattr(module, "__name__", None) in forgotten:
        parent = module.__name__.rpartition(".")[0]
        if parent:
            importlib.import_module(parent)
        sys.modules[module.__name__] = module
    return real_reload(module)


def watch() -> None:
    """Start to record the workspace's modules."""
    sys.path_hooks.insert(0, find_in_folder)
    sys.path_importer_cache.pop(WORKSPACE, None)
    importlib.reload = reload


def forget_changed() -> None:
    """If a module's file changed, forget all of the workspace's modules, since the others may hold parts of it."""
    for finder in list(finders.values()):
        finder.invalidate_caches()
    files = list(loaded.items())
    changed = [path for path, (name, old) in files if name in sys.modules and file_version(path) != old]
    if not changed:
        return
    for _, (name, _) in files:
        sys.modules.pop(name, None)
        forgotten.add(name)
        # A namespace package has no file and stays, and "from package import name" would find the old module in it.
        parent, _, child = name.rpartition(".")
        getattr(sys.modules.get(parent), "__dict__", {}).pop(child, None)
    loaded.clear()
    names = ", ".join(os.path.relpath(path, WORKSPACE) for path in changed[:5])
    ctrbox_wire.note(f"{names} changed. Importing again loads the new code; names imported earlier are stale.")
