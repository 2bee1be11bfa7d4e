"""Puts the package layer on the import path.

Other interpreters find it by themselves: it is Python's user base, and ctrbox_site adds it where that is unset.
The fork server starts without the user's site folder, and so loads a layer's code only where it is told to.
"""

from __future__ import annotations

import os
import site
import sys

import ctrbox_wire
from ctrbox_imports import sought_by
from ctrbox_site import PROJECT_SITE, SITE, add_layer, add_site

# The last layer's metadata folders, whose names hold each package's version.
attached_metadata: set[str] = set()
# When the session's own site folder was last changed, as attach_own saw it.
own_changed_at = 0
project_version = 0


def entries() -> list[str]:
    """List the layer's top-level files and folders."""
    return os.listdir(SITE) if os.path.isdir(SITE) else []


def metadata() -> set[str]:
    """List the layer's metadata folders."""
    return {name for name in entries() if name.endswith(".dist-info")}


def attach() -> None:
    """Add the layer, and forget the last one's files."""
    for folder in list(sys.path_importer_cache):
        if str(folder).startswith((SITE, PROJECT_SITE)):
            del sys.path_importer_cache[folder]
    if importlib := sys.modules.get("importlib"):
        importlib.invalidate_caches()
    add_layer()


def attach_own() -> None:
    """Add the user's site folder, into which pip installs in a session that reaches the registries."""
    global own_changed_at
    own = site.getusersitepackages()
    try:
        # Python would not look again into a folder that it has once found missing.
        os.makedirs(own, exist_ok=True)
        changed_at = os.stat(own).st_mtime_ns
    except OSError:
        return
    if changed_at != own_changed_at:
        own_changed_at = changed_at
        add_site(own)


def follow_project() -> None:
    """Find a project's own packages, which are installed after the layer is attached, and perhaps again later."""
    global project_version
    version = os.stat(PROJECT_SITE).st_mtime_ns if os.path.isdir(PROJECT_SITE) else 0
    if version != project_version:
        project_version = version
        attach()


def note_stale() -> None:
    """Send a note about packages that the new layer has changed while their old version is loaded."""
    current = metadata()
    stale = sorted(name.partition("-")[0] for name in current - attached_metadata if is_loaded(name))
    attached_metadata.clear()
    attached_metadata.update(current)
    if stale:
        ctrbox_wire.note(
            f"Loaded before this install and now stale: {', '.join(stale)}. "
            "Reset the session (sandbox_session, action reset) to use the installed version."
        )


def note_sought() -> None:
    """Send a note about modules of the new layer that a loaded library has looked for in vain."""
    for name in sorted({entry.partition(".")[0] for entry in entries()} & sought_by.keys()):
        seeker = sought_by.pop(name)
        if name not in sys.modules and seeker in sys.modules:
            ctrbox_wire.note(
                f"{seeker.partition('.')[0]} looked for {name} before this install. "
                f"If it still finds no {name}, reset the session (sandbox_session, action reset)."
            )


def is_loaded(folder: str) -> bool:
    """Say whether any of the package's modules is already in sys.modules."""
    try:
        with open(f"{SITE}/{folder}/RECORD", encoding="utf-8", errors="replace") as record:
            paths = [line.partition(",")[0] for line in record]
    except OSError:
        return False
    names = (path.partition(".")[0].removesuffix("/__init__") for path in paths if path.endswith((".py", ".so")))
    return any(name.replace("/", ".") in sys.modules for name in names)
