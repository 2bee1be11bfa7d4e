"""An import hook. It finds the driver's modules, which are not in sys.path, and adapts libraries as they load."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

FOLDER = os.path.dirname(__file__)

# For each library, the driver module whose adapt() is called once it has loaded.
ADAPTERS = {
    "altair": "ctrbox_charts",
    "IPython.core.display_functions": "ctrbox_display",
    "joblib.externals.loky.backend.context": "ctrbox_cores",
    "matplotlib": "ctrbox_ml",
    "matplotlib.pyplot": "ctrbox_plots",
    "multiprocessing.spawn": "ctrbox_script",
    "PIL.Image": "ctrbox_pictures",
    "plotly.basedatatypes": "ctrbox_charts",
    "pytest": "ctrbox_pytest",
}

# For each top-level module that a library has looked for, that library. It may remember that the module was missing.
sought_by: dict[str, str] = {}


class Finder:
    """The first finder in sys.meta_path. It handles a few names, and leaves the rest to the other finders."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Find a hidden module, a driver module, or a library that has an adapter."""
        standard = sys.modules.get("ctrbox_standard")
        spec: ModuleSpec | None = None
        if standard and name in standard.hidden and is_importing():
            spec = standard.find(name)
        if spec:
            return spec
        if name.startswith("ctrbox_"):
            path = [FOLDER]
        elif name not in ADAPTERS:
            if path is None:
                remember_seeker(name)
            return None
        for finder in sys.meta_path:
            if finder is not self and hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if name in ADAPTERS:
                    adapt_after_load(spec)
                return spec
        return None


def is_importing() -> bool:
    """Say whether find_spec was called for an import. A mere look-up must get the real spec."""
    caller = sys._getframe(2).f_back
    return caller is not None and caller.f_code.co_name == "_find_and_load_unlocked"


def remember_seeker(name: str) -> None:
    """Record which module's code is looking for a top-level module."""
    frame = sys._getframe(1).f_back
    while frame and (seeker := str(frame.f_globals.get("__name__"))).startswith(("importlib", "_frozen_importlib")):
        frame = frame.f_back
    if frame and seeker != "__main__":
        sought_by[name] = seeker


def adapt_after_load(spec: ModuleSpec) -> None:
    """Make the module's own loader call the adapter."""
    if spec.loader is None:
        return
    load = spec.loader.exec_module

    def load_and_adapt(module: ModuleType) -> None:
        load(module)
        if module.__name__ == spec.name:
            __import__(ADAPTERS[spec.name]).adapt(module)

    spec.loader.exec_module = load_and_adapt  # type: ignore[method-assign]


def install() -> None:
    """Install the hook, and remove the driver's folder from sys.path."""
    while FOLDER in sys.path:
        sys.path.remove(FOLDER)
    sys.meta_path.insert(0, Finder())
