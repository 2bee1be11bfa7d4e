"""Puts __file__ in the workspace for a source that uses it, since scripts look for their data beside themselves."""

from __future__ import annotations

import os
import sys

import ctrbox_run
from ctrbox_run import SOURCE, WORKSPACE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# No such file is written: a session's workspace holds only the user's.
SESSION_FILE = WORKSPACE + "/<session>.py"


def copy_to_workspace(source: bytes) -> None:
    """Give a one-shot a real file, under a name that none of the user's has."""
    path = WORKSPACE + "/main.py"
    while os.path.lexists(path):
        path = path.removesuffix(".py") + "_.py"
    try:
        with open(path, "xb") as file:
            file.write(source)
    except OSError:
        return
    ctrbox_run.main_module.__file__ = sys.argv[0] = path


def set_session_file() -> None:
    """Set __file__ to a path in the workspace, for this call and all later ones."""
    ctrbox_run.main_module.__file__ = SESSION_FILE


def adapt(spawn: Any) -> None:
    """Let a process that multiprocessing spawns still find the call's source."""
    prepare = spawn.get_preparation_data

    def get_preparation_data(name: str) -> object:
        data = prepare(name)
        if data.get("init_main_from_path") == SESSION_FILE:
            data["init_main_from_path"] = SOURCE
        return data

    spawn.get_preparation_data = get_preparation_data
