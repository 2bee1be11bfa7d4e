"""Makes each pytest.main run the files as they are now. pytest expects a new process for each run."""

from __future__ import annotations

import functools
import sys
from typing import Any

import ctrbox_workspace


def adapt(pytest: Any) -> None:
    """Wrap pytest's main, and the loader that it uses for tests and conftest.py."""
    rewrite: Any = sys.modules.get("_pytest.assertion.rewrite")
    # The workspace may have a pytest.py of its own.
    if not (hasattr(pytest, "main") and hasattr(rewrite, "AssertionRewritingHook")):
        return
    real_main, real_exec_module = pytest.main, rewrite.AssertionRewritingHook.exec_module

    @functools.wraps(real_main)
    def main(*args: object, **options: object) -> object:
        ctrbox_workspace.watch()
        ctrbox_workspace.forget_changed()
        return real_main(*args, **options)

    def exec_module(hook: object, module: Any) -> None:
        __tracebackhide__ = True
        # Tests may lie outside the workspace. Installed plugins are loaded this way too, and must stay.
        if not any(folder in module.__spec__.origin for folder in ("site-packages", "dist-packages")):
            ctrbox_workspace.record(module.__name__, module.__spec__.origin)
        real_exec_module(hook, module)

    pytest.main = main
    rewrite.AssertionRewritingHook.exec_module = exec_module
    # pytest's bytecode cache would miss an edit of equal length within the same second.
    rewrite._read_pyc = lambda *_args, **_options: None
