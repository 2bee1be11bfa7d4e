"""Makes a process look like "python3 main.py", and runs a one-shot in it."""

from __future__ import annotations

import _io
import _signal  # type: ignore[import-not-found]
import atexit
import builtins
import gc
import os
import sys

import ctrbox_run
import ctrbox_wire
from ctrbox_run import SOURCE, WORKSPACE

# The argument that restart_unforked gives the fresh interpreter, and the file that holds its request.
UNFORKED = "--unforked"
SAVED_REQUEST = "/ctrbox/call/request"

SAMPLE = b"def f(n):\n    return [i * 2 for i in range(n)]\nx = {'a': f(2)}\nlen(f'{x}')\n"

# Replacing __main__ must not free the driver's own.
boot_module = sys.modules["__main__"]


def open_stream(descriptor: int) -> None:
    """Reopen a standard stream. Output is unbuffered, so that a kill loses none and it interleaves with children's."""
    name = ("stdin", "stdout", "stderr")[descriptor]
    old = getattr(sys, f"__{name}__")
    raw = _io.FileIO(descriptor, "w" if descriptor else "r", closefd=False)
    raw.name = f"<{name}>"
    buffer = raw if descriptor else _io.BufferedReader(raw)
    stream = _io.TextIOWrapper(buffer, *encodings[descriptor], newline="\n", write_through=True)
    stream.mode = raw.mode[0]  # type: ignore[attr-defined, misc, unused-ignore]
    if descriptor == 0 or getattr(sys, name, old) is old:
        setattr(sys, name, stream)
    setattr(sys, f"__{name}__", stream)


encodings = [(stream.encoding, stream.errors) for stream in (sys.stdin, sys.stdout, sys.stderr)]


def prepare_streams() -> None:
    """Make the standard streams that every child inherits."""
    # A stream remembers whether it can seek, so each is made while its descriptor is a pipe, as in a call.
    reader, writer = os.pipe()
    for descriptor, end in enumerate((reader, writer, writer)):
        saved = os.dup(descriptor)
        os.dup2(end, descriptor)
        open_stream(descriptor)
        os.dup2(saved, descriptor)
        os.close(saved)
    os.close(reader)
    os.close(writer)


def make_main() -> None:
    """Give the program a __main__ of its own."""
    main_module = ctrbox_run.main_module = type(sys)("__main__")
    loader = type(boot_module.__loader__)("__main__", SOURCE)  # type: ignore[misc, call-arg, unused-ignore]
    vars(main_module).update(__builtins__=builtins, __file__=SOURCE, __cached__=None, __loader__=loader)
    vars(builtins)["display"] = ctrbox_run.display
    if sys.version_info < (3, 14):
        main_module.__annotations__ = {}
    sys.modules["__main__"] = main_module


def warm_up() -> None:
    """Run a sample call that has no effect, to touch the code and memory that a real one needs."""
    ctrbox_wire.Request(b"session=false\0layer=\0\0")
    call = ctrbox_run.Call(SAMPLE, SOURCE)
    call.compile()
    names: dict[str, object] = {}
    for code in call.codes:
        eval(code, names)
    names.clear()
    ctrbox_run.flush()


def run_request(request: ctrbox_wire.Request) -> None:
    """Run a one-shot or a session. It never returns."""
    os.chdir(WORKSPACE)
    if libraries := sys.modules.get("ctrbox_libraries"):
        if not libraries.fits(request):
            restart_unforked(request)
        sys.modules["ctrbox_standard"].restart_logging_clock()
    sys.path.insert(0, WORKSPACE)
    if request.session:
        import ctrbox_session

        ctrbox_session.serve(request)
    if request.layer and not libraries:
        import ctrbox_packages

        ctrbox_packages.attach()
    sys.argv = [SOURCE, *request.args]
    if request.env:
        os.environ.update(request.env)
    source = ctrbox_run.read_source()
    if b"__file__" in source:
        import ctrbox_script

        ctrbox_script.copy_to_workspace(source)
    _signal.signal(_signal.SIGINT, _signal.default_int_handler)
    finish(ctrbox_run.Call(source, SOURCE).run())


def restart_unforked(request: ctrbox_wire.Request) -> None:
    """Replace this process with an interpreter that has preloaded nothing, and save the request for it."""
    with open(SAVED_REQUEST, "wb") as file:
        file.write(request.raw)
    os.dup2(ctrbox_wire.REQUESTS, 3)
    os.dup2(ctrbox_wire.EVENTS, 4)
    os.execv(sys.executable, [sys.executable, "-su", str(boot_module.__file__), UNFORKED])


def run_saved_request() -> None:
    """Run the request that restart_unforked saved."""
    with open(SAVED_REQUEST, "rb") as file:
        raw = file.read()
    os.unlink(SAVED_REQUEST)
    gc.freeze()
    make_main()
    run_request(ctrbox_wire.Request(raw))


def finish(code: int) -> None:
    """Exit as the interpreter does, but skip its slow teardown where that would have no visible effect."""
    if not ctrbox_wire.connected:
        sys.exit(code)
    if awaiter := sys.modules.get("ctrbox_await"):
        awaiter.close()
    if threading := sys.modules.get("threading"):
        threading._shutdown()
    ctrbox_run.show_figures()
    atexit._run_exitfuncs()
    ctrbox_run.flush()
    if needs_teardown():
        # These are the teardown's first steps. They are usually enough, and spare the preloaded modules.
        # The first collection puts a file before its buffer and descriptor, and the second closes them in that order.
        collect_garbage()
        del ctrbox_run.main_module
        sys.modules.pop("__main__", None)
        collect_garbage()
        ctrbox_run.flush()
        if needs_teardown():
            gc.unfreeze()
            sys.exit(code)
    ctrbox_wire.send(f"done {code}")
    ctrbox_wire.wait_for_kill()
    os._exit(code)


def collect_garbage() -> None:
    """Collect from the place that a warning names during the interpreter's own teardown."""
    eval(compile("collect()", "<sys>", "eval").replace(co_firstlineno=0), {"collect": gc.collect})


def needs_teardown() -> bool:
    """Say whether the call left an open file, a suspended generator or an object with __del__."""
    # The fork server's objects are frozen, and not listed.
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if hasattr(kind, "__del__")}
    try:
        return bool(kinds) and any(
            not (isinstance(item, _io._IOBase) and item.closed) for item in objects if type(item) in kinds
        )
    except Exception:
        return True
