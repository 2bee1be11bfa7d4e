"""Requests from the agent, and events to it."""

from __future__ import annotations

import _thread
import os
from time import sleep

# Far above the descriptors that programs pick for themselves.
REQUESTS = 250
EVENTS = 251

KILLED_WITHIN = 0.05

# False in the fork server, and in the processes that a program forks.
connected = False


class Request:
    """One call, as the agent sent it."""

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        self.session = False
        self.layer = ""
        self.args: list[str] = []
        self.imports: list[str] = []
        self.env: dict[str, str] = {}
        self.limit_env: dict[str, str] = {}
        for field in os.fsdecode(raw).split("\0"):
            key, _, value = field.partition("=")
            if key == "session":
                self.session = value == "true"
            elif key == "layer":
                self.layer = value
            elif key == "arg":
                self.args.append(value)
            elif key == "import":
                self.imports.append(value)
            elif key in ("env", "limit_env"):
                name, _, value = value.partition("=")
                (self.env if key == "env" else self.limit_env)[name] = value


def take_descriptors() -> None:
    """Move descriptors 3 and 4 to high numbers that the program does not use and its children do not inherit."""
    global connected
    os.dup2(3, REQUESTS, inheritable=False)
    os.dup2(4, EVENTS, inheritable=False)
    os.close(3)
    os.close(4)
    connected = True


def disconnect() -> None:
    """Close the agent's descriptors, in a process that the program forked."""
    global connected
    if connected:
        connected = False
        os.closerange(REQUESTS, EVENTS + 1)


def receive() -> Request:
    """Wait for the next request, or exit if the agent has gone."""
    raw = bytearray()
    while not raw.endswith(b"\0\0"):
        more = os.read(REQUESTS, 16384)
        if not more:
            os._exit(0)
        raw += more
    return Request(bytes(raw))


def wait_for_kill() -> None:
    """Sleep until the agent kills this process, as exiting would delay the reply. Daemon threads rule that out."""
    if connected and _thread._count() == 0:
        sleep(KILLED_WITHIN)


def send(event: str) -> None:
    """Send one event."""
    if not connected:
        return
    data = event.replace("\0", "\\x00").encode("utf-8", "backslashreplace") + b"\0"
    try:
        # No builtin is used here, as the program may have replaced any.
        while data:
            data = data[os.write(EVENTS, data) :]
    except KeyboardInterrupt:
        # An event that is cut short must not swallow the next one.
        os.write(EVENTS, b"\0")
        raise
    except OSError:
        # The program closed every descriptor. Its exit status still reaches the agent.
        disconnect()


def note(text: str) -> None:
    """Send a sentence to the caller."""
    send("note " + text)


os.register_at_fork(after_in_child=disconnect)
