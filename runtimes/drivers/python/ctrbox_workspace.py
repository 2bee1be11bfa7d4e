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

# For each loaded module: its file, and that file's version when it was loaded.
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


def record(name: str, path: str) -> None:
    """Remember the version of the file that a module is being loaded from."""
    loaded[name] = (path, file_version(path))


def in_workspace(path: str) -> bool:
    """Say whether a path is part of the user's own code."""
    return (path + "/").startswith(WORKSPACE + "/") and "site-packages" not in path


class Loader(machinery.SourceFileLoader):
    """Records what it loads."""

    def path_stats(self, path: str) -> Mapping[str, object]:
        """Fail, to turn cached bytecode off. The cache would miss an edit of equal length within the same second."""
        record(self.name, path)
        raise OSError


class Finder(machinery.FileFinder):
    """Records what it finds, since another import hook may load that in place of Loader."""

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
        """Find a module in this folder."""
        spec = super().find_spec(fullname, target)
        if spec and isinstance(spec.loader, Loader) and fullname not in sys.modules:
            record(fullname, spec.loader.path)
        return spec


def find_in_folder(folder: str) -> machinery.FileFinder:
    """Make the finder for a folder of the workspace. This is a hook in sys.path_hooks."""
    path = os.path.abspath(folder)
    if not in_workspace(path) or not os.path.isdir(path):
        raise ImportError
    finders[path] = Finder(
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
    """Start to record the workspace's modules, including those that are already loaded."""
    if find_in_folder in sys.path_hooks:
        return
    sys.path_hooks.insert(0, find_in_folder)
    for folder in [folder for folder in sys.path_importer_cache if in_workspace(str(folder))]:
        del sys.path_importer_cache[folder]
    for name, module in list(sys.modules.items()):
        # Reading an attribute of a subclass could trigger a lazy import.
        spec = vars(module).get("__spec__") if type(module) is type(sys) else None
        if spec and isinstance(spec.loader, machinery.SourceFileLoader) and in_workspace(spec.loader.path):
            record(name, spec.loader.path)
    importlib.reload = reload


def forget_changed() -> None:
    """If a module's file changed, forget all of the workspace's modules, since the others may hold parts of it."""
    for finder in list(finders.values()):
        finder.invalidate_caches()
    files = list(loaded.items())
    changed = [path for name, (path, old) in files if name in sys.modules and file_version(path) != old]
    if not changed:
        return
    for name, _ in files:
        sys.modules.pop(name, None)
        forgotten.add(name)
        # A namespace package has no file and stays, and "from package import name" would find the old module in it.
        parent, _, child = name.rpartition(".")
        getattr(sys.modules.get(parent), "__dict__", {}).pop(child, None)
    loaded.clear()
    names = ", ".join(os.path.relpath(path, WORKSPACE) for path in changed[:5])
    ctrbox_wire.note(f"{names} changed. Importing again loads the new code; names imported earlier are stale.")
