"""A session's loop: each call runs in the same __main__."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import builtins
import linecache
import os
import sys

import ctrbox_call
import ctrbox_run
import ctrbox_wire
import ctrbox_workspace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import NoReturn

# Copies of descriptors 0 to 2, which a call may close or redirect.
SAVED_STREAMS = (252, 253, 254)

# An interrupt takes effect only inside these functions: the call's code, and the drawing of its figures.
INTERRUPTIBLE = (ctrbox_run.Call.evaluate.__code__, ctrbox_run.show_figures.__code__)


def interrupt(_number: int, frame: FrameType | None) -> None:
    """Raise KeyboardInterrupt in a call's code, and nowhere else."""
    while frame:
        if frame.f_code in INTERRUPTIBLE:
            raise KeyboardInterrupt
        frame = frame.f_back


def serve(request: ctrbox_wire.Request) -> NoReturn:
    """Run this request and every later one."""
    for descriptor, saved in enumerate(SAVED_STREAMS):
        os.dup2(descriptor, saved, inheritable=False)
    ctrbox_workspace.watch()
    _signal.signal(_signal.SIGINT, interrupt)
    layer, flags, number = "", 0, 0
    if "ctrbox_libraries" in sys.modules and request.layer:
        import ctrbox_packages

        layer = request.layer
        ctrbox_packages.attached_metadata.update(ctrbox_packages.metadata())
    limit_env: dict[str, str] = {}
    has_registries = "CTRBOX_REGISTRIES" in os.environ
    while True:
        number += 1
        if request.limit_env != limit_env:
            limit_env = request.limit_env
            os.environ.update(limit_env)
        restore_streams()
        restore_folder()
        if request.layer != layer:
            import ctrbox_packages

            layer = request.layer
            ctrbox_packages.note_stale()
            ctrbox_packages.note_sought()
            ctrbox_packages.attach()
        if has_registries:
            import ctrbox_packages

            ctrbox_packages.attach_own()
        if layer:
            ctrbox_packages.follow_project()
        ctrbox_workspace.forget_changed()
        call = ctrbox_run.Call(ctrbox_run.read_source(), f"<call-{number}>", flags)
        code = run(call, request)
        flags = call.flags
        if not ctrbox_wire.connected:
            sys.exit(code)
        # The code may have set a handler of its own.
        _signal.signal(_signal.SIGINT, interrupt)
        ctrbox_wire.send(f"done {code}")
        if awaiter := sys.modules.get("ctrbox_await"):
            awaiter.idle()
        request = ctrbox_wire.receive()


def run(call: ctrbox_run.Call, request: ctrbox_wire.Request) -> int:
    """Run one call with its arguments and variables, and return its exit code."""
    # Tracebacks and inspect find the lines here. An entry without a time is never checked against a file.
    lines = [line.decode("utf-8", "replace") for line in (call.source + b"\n").splitlines(keepends=True)]
    linecache.cache[call.filename] = (len(call.source), None, lines, call.filename)
    sys.argv = [ctrbox_run.SOURCE, *request.args]
    if b"__file__" in call.source:
        import ctrbox_script

        ctrbox_script.set_session_file()
    before = {name: os.environ.get(name) for name in request.env}
    os.environ.update(request.env)

    code = call.run()
    try:
        ctrbox_run.show_figures()
    except KeyboardInterrupt:
        sys.modules["matplotlib.pyplot"].close("all")
    ctrbox_run.flush()

    for name, value in before.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if call.value is not None:
        vars(builtins)["_"] = call.value
    # A later traceback can show this call's lines only if it defined a function or a class.
    if not any(type(constant) is type(part) for part in call.codes for constant in part.co_consts):
        linecache.cache.pop(call.filename, None)
    return code


def restore_streams() -> None:
    """Give the call its own input, and outputs that work."""
    for descriptor, saved in enumerate(SAVED_STREAMS):
        os.dup2(saved, descriptor)
    ctrbox_call.open_stream(0)
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        if is_closed(getattr(sys, f"__{name}__")):
            ctrbox_call.open_stream(descriptor)
        if is_closed(getattr(sys, name, None)):
            setattr(sys, name, getattr(sys, f"__{name}__"))


def is_closed(stream: object) -> bool:
    """Say whether a stream is gone, closed or detached from its buffer."""
    try:
        return stream is None or bool(getattr(stream, "closed", False))
    except ValueError:
        return True


def restore_folder() -> None:
    """Leave a working directory that was deleted."""
    try:
        os.getcwd()
    except FileNotFoundError:
        os.chdir(ctrbox_run.WORKSPACE)
        ctrbox_wire.note("The working directory was deleted, so this call ran in /workspace.")
