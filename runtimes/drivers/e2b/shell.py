"""IPython, with its results and errors turned into events."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from base64 import b64encode
from typing import Any

from events import Events
from IPython.core import displayhook, displaypub, interactiveshell  # type: ignore[import-not-found]
from traitlets.config import Config  # type: ignore[import-not-found]

FORMATS = {
    "text/plain": "text", "text/html": "html", "text/markdown": "markdown", "text/latex": "latex",
    "image/svg+xml": "svg", "image/png": "png", "image/jpeg": "jpeg", "application/pdf": "pdf",
    "application/json": "json", "application/javascript": "javascript",
}

sink: Events


def send_result(bundle: dict[str, Any], **fields: object) -> None:
    """Send a value in each of its forms."""
    forms = {kind: b64encode(form).decode() if isinstance(form, bytes) else form for kind, form in bundle.items()}
    known = {FORMATS[kind]: forms.pop(kind) for kind in forms.keys() & FORMATS.keys()}
    sink.send(type="result", extra=forms or None, **{**known, **fields})


def plain_forms(value: object) -> dict[str, object]:
    """Return the fields that hold a string, a table or JSON as data."""
    with contextlib.suppress(Exception):
        if isinstance(value, str):
            return {"text": value}
        if isinstance(value, getattr(sys.modules.get("pandas"), "DataFrame", ())):
            table: Any = value
            columns = ((name, column.to_json(orient="values", date_format="iso")) for name, column in table.items())
            return {"data": {str(name): json.loads(text) for name, text in columns}}
        if isinstance(value, (dict, list)):
            return {"json": json.loads(json.dumps(value, allow_nan=False))}
    return {}


class LastValue(displayhook.DisplayHook):  # type: ignore[misc]
    """Sends the value of a cell's last expression."""

    def write_output_prompt(self) -> None:
        """Print no "Out[1]:"."""

    def write_format_data(self, bundle: dict[str, Any], _metadata: object = None) -> None:
        """Send the value."""
        send_result(bundle, is_main_result=True, **plain_forms(self.exec_result.result))


class Display(displaypub.DisplayPublisher):  # type: ignore[misc]
    """Sends what display() and matplotlib show."""

    def publish(self, data: dict[str, Any], *_args: object, **_options: object) -> None:
        """Send one value."""
        send_result(data)

    def clear_output(self, wait: bool = False) -> None:
        """Do nothing, since what has been sent cannot be taken back."""


class Shell(interactiveshell.InteractiveShell):  # type: ignore[misc]
    """Runs "!command" without a terminal, which would change its line ends."""

    system = interactiveshell.InteractiveShell.system_raw

    def run(self, code: str) -> None:
        """Run a cell, and send its error."""
        self.trace: list[str] = []
        result = self.run_cell(code, store_history=True)
        if (error := result.error_before_exec or result.error_in_exec) is not None:
            sink.send(type="error", name=type(error).__name__, value=str(error), traceback="\n".join(self.trace))

    def _showtraceback(self, _kind: object, _error: object, trace: list[str]) -> None:
        self.trace = trace

    def enable_gui(self, gui: object = None) -> None:
        """Do nothing. matplotlib calls this, and its inline backend needs no event loop."""


def start(events: Events) -> Shell:
    """Return the one shell."""
    global sink
    sink = events
    os.environ.update(MPLBACKEND="module://matplotlib_inline.backend_inline", IPYTHONDIR="/tmp/.ipython")
    os.environ.setdefault("MPLCONFIGDIR", "/home/sandbox/.cache/matplotlib")
    settings = Config({"HistoryManager": {"enabled": False}})
    made: Shell = Shell.instance(
        config=settings, colors="nocolor", displayhook_class=LastValue, display_pub_class=Display
    )
    return made
