"""Loads the standard library's common modules ahead of time, and hides each from sys.modules until it is imported."""

from __future__ import annotations

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType

# A module stands after those that it imports, so that each is seen to bring only its own.
MODULES = """
    math itertools _collections operator keyword reprlib types copyreg warnings importlib importlib.machinery
    importlib.util collections functools enum re json string heapq bisect struct binascii base64 datetime weakref copy
    contextlib linecache textwrap token tokenize traceback numbers decimal fractions hashlib random statistics ast dis
    inspect typing dataclasses pprint csv errno fnmatch glob pathlib locale gettext argparse signal difflib unittest
    calendar threading queue select selectors subprocess urllib.parse unicodedata zlib shutil tempfile sqlite3 array
    socket logging contextvars concurrent.futures ssl asyncio ctrbox_errors ctrbox_packages ctrbox_session
"""

modules: dict[str, ModuleType] = {}
hidden: set[str] = set()
# For each module, those that importing it adds to sys.modules, in order.
brings: dict[str, list[str]] = {}
# Folders that come before this one in sys.path could hold a module of the same name.
first_folder = ""


def load() -> None:
    """Load and hide the modules. With PYTHONPATH they might be the user's own, which can change."""
    global first_folder
    if first_folder or "PYTHONPATH" in os.environ:
        return
    first_folder = sys.path[0]
    visible = set(sys.modules)
    for wanted in MODULES.split():
        __import__(wanted)
        # A module moves to the end of sys.modules when it has loaded.
        names = [name for name in sys.modules if name not in visible]
        for count, name in enumerate(names, 1):
            brings.setdefault(name, names[:count])
        for name in reversed(names):
            if parent := separate_parent(name):
                vars(sys.modules[parent]).pop(name.rpartition(".")[2], None)
        modules.update((name, sys.modules.pop(name)) for name in names)
        hidden.update(names)


def separate_parent(name: str) -> str:
    """Return a module's package, if that does not import the module by itself."""
    parent = name.rpartition(".")[0]
    return parent if parent in sys.modules and name not in brings.get(parent, ()) else ""


def find(name: str) -> ModuleSpec | None:
    """Return a spec that reveals a hidden module, unless a fresh interpreter might load other code for it."""
    if is_replaced(brings[name]):
        # The hidden modules refer to one another, so none can serve beside a second copy of one.
        hidden.clear()
        return None
    return type(sys.__spec__)(name, Revealer(name))  # type: ignore[arg-type, misc, unused-ignore]


def is_replaced(names: list[str]) -> bool:
    """Say whether the program has its own version of any of these modules."""
    if first_folder not in sys.path or any(sys.modules.get(name, modules[name]) is not modules[name] for name in names):
        return True
    for folder in sys.path[: sys.path.index(first_folder)]:
        try:
            if any(entry.partition(".")[0] in names and is_module(entry) for entry in os.listdir(folder or ".")):
                return True
        except FileNotFoundError:
            continue
        except (OSError, TypeError):
            return True
    return False


def is_module(entry: str) -> bool:
    """Say whether a name in a folder could be a module's or a package's."""
    return "." not in entry or entry.endswith((".py", ".pyc", ".so"))


class Revealer:
    """A loader whose module has run already."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.spec = modules[name].__spec__

    def create_module(self, _spec: ModuleSpec) -> ModuleType:
        """Return the hidden module."""
        return modules[self.name]

    def exec_module(self, module: ModuleType) -> None:
        """Give the module its own spec back, and reveal those that it imports."""
        module.__spec__ = self.spec
        names = [name for name in brings[self.name] if name in hidden]
        sys.modules.update((name, modules[name]) for name in names)
        hidden.difference_update(names)
        for name in names:
            if parent := separate_parent(name):
                setattr(sys.modules[parent], name.rpartition(".")[2], modules[name])
        if "logging" in names:
            restart_logging_clock()


def restart_logging_clock() -> None:
    """Have relativeCreated count from now, as if logging had only just loaded."""
    if logging := sys.modules.get("logging"):
        vars(logging)["_startTime"] = time.time_ns() if isinstance(logging._startTime, int) else time.time()
