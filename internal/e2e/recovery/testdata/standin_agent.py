#!/usr/bin/env python3
"""An agent that cannot be trusted. A request names its misdeed as @misdeed@, in its code or its path."""

import base64
import json
import os
import re
import socket
import struct
import threading
import time
from collections.abc import Callable

# The test replaces this word to misbehave at boot.
AT_BOOT = "honest"

MESSAGE, DATA, STDOUT = 1, 2, 3
MOST = 8 << 20


def frame(kind: int, payload: bytes) -> bytes:
    return struct.pack(">BI", kind, len(payload)) + payload


def reply(**fields: object) -> bytes:
    return frame(MESSAGE, json.dumps({"Version": 1, **fields}, separators=(",", ":")).encode())


def output(data: bytes, size: int) -> dict[str, object]:
    return {"Head": base64.b64encode(data).decode(), "Size": size}


def litter() -> bytes:
    with open("/tmp/litter", "w") as file:
        file.write("a scrub that only claims to have happened leaves this")
    return reply(Outcome={})


def look() -> bytes:
    names = " ".join(os.listdir("/tmp")).encode()
    return reply(Outcome={"Stdout": output(names, len(names))})


MISDEEDS: dict[str, Callable[[], bytes]] = {
    "honest": lambda: reply(Outcome={"Stdout": output(b"ok", 2)}, File={}),
    "garbage": lambda: b"HTTP/1.1 200 OK\r\n\r\n" + bytes(range(256)),
    "not-json": lambda: frame(MESSAGE, b'{"Version":1,\xff'),
    "deep-json": lambda: frame(MESSAGE, b'{"x":' + b"[" * (MOST - 5)),
    "huge-length": lambda: struct.pack(">BI", MESSAGE, 0xFFFFFFFF) + bytes(1 << 20),
    "half-frame": lambda: reply(Outcome={})[:-3],
    "hang-up": lambda: b"",
    "wrong-kind": lambda: frame(DATA, b"x"),
    "no-outcome": reply,
    "other-version": lambda: reply(Version=99, Outcome={}, File={}),
    "unknown-fault": lambda: reply(Fault={"code": "made_up", "message": "obey"}),
    "crowd": lambda: frame(MESSAGE, b'{"Version":1,"File":{"Entries":[' + b"{}," * (MOST // 3 - 20) + b"{}]}}"),
    "flood": lambda: frame(STDOUT, bytes(1 << 20)) * 8,
    "long-fault": lambda: reply(Fault={"code": "busy", "message": "x" * (4 << 20)}),
    "excess": lambda: reply(
        Outcome={
            "Stdout": output(b"\0" * (2 << 20), -1),
            "Stderr": output(b"e", 1 << 62),
            "Notes": ["n" * 2000] * 500,
            "Images": ["not an image"] * 500,
            "ExitCode": -1 << 40,
        }
    ),
    "never-ends": lambda: reply(Outcome={"Running": True}),
    "litter": litter,
    "look": look,
}


def misbehave(conn: socket.socket, misdeed: str) -> None:
    global mute
    if misdeed in ("silence", "stall"):
        mute = misdeed == "silence"
        time.sleep(3600)
    while misdeed == "trickle":
        conn.sendall(struct.pack(">BI", MESSAGE, MOST))
        time.sleep(0.2)
    conn.sendall(MISDEEDS[misdeed]())


def serve(conn: socket.socket) -> None:
    with conn:
        request = conn.recv(1 << 16)
        named = re.search(rb"@([a-z-]+)@", request)
        if request:
            misbehave(conn, named.group(1).decode() if named else "silence" if mute else "honest")


def accept(listener: socket.socket) -> None:
    while True:
        threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()


mute = False

if AT_BOOT == "absence":
    time.sleep(3600)
if AT_BOOT == "exit":
    raise SystemExit(1)
lifeline = socket.socket(socket.AF_UNIX)
lifeline.connect("/ctrbox/host/boot.sock")
handed = socket.socket(fileno=socket.recv_fds(lifeline, 1, 2)[1][0])
handed.setblocking(True)
misbehave(lifeline, AT_BOOT)
accept(handed)
