"""Puts the package layer on the import path.

The layer is Python's user base, so an interpreter that a shell starts finds it by itself.
The fork server starts without the user's site folder, and so never loads a layer's code.
"""

from __future__ import annotations

import os
import site
import sys

import ctrbox_wire

SITE = f"/ctrbox/packages/lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"

# The last layer's metadata folders, whose names hold each package's version.
attached_metadata: set[str] = set()


def entries() -> list[str]:
    """List the layer's top-level files and folders."""
    return os.listdir(SITE) if os.path.isdir(SITE) else []


def attach() -> None:
    """Add the layer after the standard library and before the image's packages, and forget the last one's files."""
    if SITE not in sys.path:
        later = (i for i, folder in enumerate(sys.path) if str(folder).endswith(("site-packages", "dist-packages")))
        sys.path.insert(next(later, len(sys.path)), SITE)
    for folder in list(sys.path_importer_cache):
        if str(folder).startswith(SITE):
            del sys.path_importer_cache[folder]
    if importlib := sys.modules.get("importlib"):
        importlib.invalidate_caches()
    site.addsitedir(SITE)


def note_stale() -> None:
    """Send a note about packages that the new layer has changed while their old version is loaded."""
    current = {name for name in entries() if name.endswith(".dist-info")}
    stale = sorted(name.partition("-")[0] for name in current - attached_metadata if is_loaded(name))
    attached_metadata.clear()
    attached_metadata.update(current)
    if stale:
        ctrbox_wire.note(
            f"Loaded before this install and now stale: {', '.join(stale)}. "
            "Reset the session (sandbox_session, action reset) to use the installed version."
        )


def is_loaded(metadata: str) -> bool:
    """Say whether any of the package's modules is already in sys.modules."""
    try:
        with open(f"{SITE}/{metadata}/RECORD", encoding="utf-8", errors="replace") as record:
            paths = [line.partition(",")[0] for line in record]
    except OSError:
        return False
    names = (path.partition(".")[0].removesuffix("/__init__") for path in paths if path.endswith((".py", ".so")))
    return any(name.replace("/", ".") in sys.modules for name in names)
