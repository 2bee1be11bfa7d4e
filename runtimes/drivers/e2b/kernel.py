"""A context of E2B's code interpreter.

Each connection to its port brings one cell as a line of JSON, and gets a line for each event.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import sys
from typing import Any

from events import Events


def run_cell(shell: Any, events: Events, cell: dict[str, Any]) -> None:
    """Run one cell with its own variables."""
    variables = cell["env"] or {}
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    events.send(type="number_of_executions", execution_count=shell.execution_count)
    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        shell.run(cell["code"])
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def start_shell(events: Events) -> Any:
    """Return IPython, or None after saying that it is missing."""
    try:
        import shell
    except ImportError as error:
        remedy = "Use the template code-interpreter-v1, or one with the package ipython."
        events.send(type="error", name=type(error).__name__, value=f"{error}. {remedy}", traceback="")
        return None
    # The cells find modules in their working directory, and not beside this file.
    sys.path[0] = ""
    for name in ("shell", "events"):
        del sys.modules[name]
    return shell.start(events)


def main() -> None:
    """Listen first, since the server waits for that, and load IPython for the first cell."""
    listener = socket.create_server(("127.0.0.1", int(sys.argv.pop())))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    events, shell = Events(), None
    while True:
        client, _ = listener.accept()
        with client, client.makefile("rb") as lines, contextlib.suppress(KeyboardInterrupt, ValueError, OSError):
            cell = json.loads(lines.readline())
            with events.to(client):
                if shell := shell or start_shell(events):
                    run_cell(shell, events, cell)


main()
