"""Sends a cell's events, with whatever any process prints among them."""

from __future__ import annotations

import codecs
import contextlib
import json
import os
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator

POLL_SECONDS = 0.2


def flush() -> None:
    """Flush the streams, which a cell may have replaced or closed."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


class Events:
    """Takes over the standard output and error. What is printed between cells is dropped."""

    def __init__(self) -> None:
        self.client: socket.socket | None = None
        self.lock = threading.RLock()
        self.pid = os.getpid()
        self.streams: dict[int, tuple[str, codecs.IncrementalDecoder]] = {}
        for descriptor, name in ((1, "stdout"), (2, "stderr")):
            reader, writer = os.pipe()
            os.set_blocking(reader, False)
            os.dup2(writer, descriptor)
            os.close(writer)
            self.streams[reader] = name, codecs.getincrementaldecoder("utf-8")("replace")
            setattr(sys, name, open(descriptor, "w", buffering=1, encoding="utf-8", errors="replace", closefd=False))  # noqa: SIM115
        threading.Thread(target=self.watch, daemon=True).start()

    def watch(self) -> None:
        """Pass output on as it comes, and interrupt a cell whose client has gone."""
        while True:
            select.select(list(self.streams), [], [], POLL_SECONDS)
            with self.lock:
                self.pass_output_on()
                if self.client and select.select([self.client], [], [], 0)[0]:
                    self.client = None
                    os.killpg(0, signal.SIGINT)

    def pass_output_on(self) -> None:
        """Send what the pipes hold. One read empties a pipe."""
        for reader, (name, decoder) in self.streams.items():
            with contextlib.suppress(BlockingIOError):
                if text := decoder.decode(os.read(reader, 1 << 20)):
                    self.write({"type": name, "text": text, "timestamp": time.time_ns()})

    def write(self, event: dict[str, object]) -> None:
        """Send one line. The watcher notices a client that has gone."""
        if self.client:
            with contextlib.suppress(OSError):
                self.client.sendall(json.dumps(event, separators=(",", ":"), default=str).encode() + b"\n")

    def send(self, **event: object) -> None:
        """Send an event after all that was printed before it. A forked child sends none."""
        flush()
        if os.getpid() == self.pid:
            with self.lock:
                self.pass_output_on()
                self.write(event)

    @contextlib.contextmanager
    def to(self, client: socket.socket) -> Iterator[None]:
        """Send one cell's events to its client."""
        with self.lock:
            self.pass_output_on()
            self.client = client
        try:
            yield
        finally:
            flush()
            # In one step, or the watcher would take the client's leaving for a wish to interrupt.
            with self.lock:
                self.pass_output_on()
                self.write({"type": "end_of_execution"})
                self.client = None
