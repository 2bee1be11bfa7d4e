"""Prints an uncaught exception with the user's frames and none of the driver's."""

from __future__ import annotations

import os
import sys

import ctrbox_wire
from ctrbox_imports import FOLDER
from ctrbox_run import SOURCE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType

# The file name of a session's call starts with this, followed by the call's number.
CALL_PREFIX = "<call-"


def report(error: BaseException) -> None:
    """Print the error through sys.excepthook."""
    error.__traceback__ = skip_to_user_code(error.__traceback__)
    hide_driver(error)
    try:
        if sys.excepthook is sys.__excepthook__ and sys.version_info < (3, 13):
            # The built-in hook of these versions finds no lines for a session's calls.
            import traceback

            traceback.print_exception(type(error), error, error.__traceback__)
        else:
            sys.excepthook(type(error), error, error.__traceback__)
    except BaseException:
        sys.__excepthook__(type(error), error, error.__traceback__)
    if isinstance(error, FileNotFoundError) and str(error.filename).startswith(os.path.dirname(SOURCE) + "/"):
        ctrbox_wire.note("The source is kept outside the workspace: open files by relative path.")


def skip_to_user_code(entry: TracebackType | None) -> TracebackType | None:
    """Drop the frames that led to the user's code, including those of the event loop."""
    while entry:
        filename = entry.tb_frame.f_code.co_filename
        if filename == SOURCE or filename.startswith(CALL_PREFIX):
            break
        entry = entry.tb_next
    return entry


def hide_driver(error: BaseException) -> None:
    """Unlink the driver's frames from the error's traceback, and from those of its causes."""
    seen = set()
    pending: list[object] = [error]
    while pending:
        current = pending.pop()
        if not isinstance(current, BaseException) or id(current) in seen:
            continue
        seen.add(id(current))
        kept = []
        entry = current.__traceback__
        while entry:
            if not entry.tb_frame.f_code.co_filename.startswith((FOLDER, "<frozen importlib._bootstrap")):
                kept.append(entry)
            entry = entry.tb_next
        for earlier in reversed(kept):
            earlier.tb_next, entry = entry, earlier
        current.__traceback__ = entry
        pending += (current.__cause__, current.__context__)
        if isinstance(members := getattr(current, "exceptions", None), tuple):
            pending += members
