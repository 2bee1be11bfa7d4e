"""The Python driver's fork server. With "--preload LAYER MODULE…" it first imports modules.

Whatever is done here is done once, and every call's process inherits it.
"""

import _ctypes
import _signal  # type: ignore[import-not-found]  # signal imports enum, which slows the boot.
import _socket
import gc
import os
import sys

# PYTHONSAFEPATH would leave this folder out.
sys.path.insert(0, os.path.dirname(__file__))

import ctrbox_call
import ctrbox_imports
import ctrbox_wire

PR_SET_DUMPABLE = 4
DESCRIPTORS = 5
INT_SIZE = 4


class CFunction(_ctypes.CFuncPtr):
    """A function of the C library, without the cost of importing ctypes."""

    _flags_ = _ctypes.FUNCFLAG_CDECL


prctl = CFunction(_ctypes.dlsym(_ctypes.dlopen(None), "prctl"))  # type: ignore[attr-defined, arg-type, unused-ignore]


def set_dumpable(dumpable: int) -> None:
    """Allow or forbid other processes of this user to read this one's memory and descriptors."""
    if prctl(PR_SET_DUMPABLE, dumpable, 0, 0, 0) != 0:
        raise OSError("prctl(PR_SET_DUMPABLE) failed")


def prefer_for_oom_kill() -> None:
    """Have the OOM killer take this process before the agent, which raises the score of a child that runs a call."""
    score = os.open("/proc/self/oom_score_adj", os.O_WRONLY)
    os.write(score, b"250")
    os.close(score)


def preload(layer: str = "", *modules: str) -> None:
    """Import the standard library's common modules, and then these."""
    import ctrbox_standard

    ctrbox_standard.load()
    if modules:
        import ctrbox_libraries

        ctrbox_libraries.load(layer, modules)


def serve() -> None:
    """Fork for each of the agent's messages. Only a child returns."""
    agent = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET, 0, 3)
    space = _socket.CMSG_SPACE(DESCRIPTORS * INT_SIZE)
    while True:
        _, rights, _, _ = agent.recvmsg(64, space)
        if not rights:
            os._exit(0)
        descriptors = memoryview(rights[0][2]).cast("i").tolist()
        pid = os.fork()
        if pid == 0:
            agent.detach()
            # They arrived in rising order, above 3, so none is overwritten before it is copied.
            for target, descriptor in enumerate(descriptors):
                os.dup2(descriptor, target)
            for descriptor in descriptors:
                if descriptor >= DESCRIPTORS:
                    os.close(descriptor)
            return
        for descriptor in descriptors:
            os.close(descriptor)
        agent.send(b"pid %d" % pid)
        agent.send(b"status %d" % os.waitpid(pid, 0)[1])
        # A sandbox that a caller was waiting for has not loaded these yet.
        preload()
        gc.freeze()


def main() -> None:
    """Boot, and take one call or one session in each child."""
    ctrbox_imports.install()
    extras = sys.argv[1:]
    _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
    if extras == [ctrbox_call.UNFORKED]:
        ctrbox_call.prepare_streams()
        ctrbox_wire.take_descriptors()
        ctrbox_call.run_saved_request()
        return
    prefer_for_oom_kill()
    set_dumpable(0)
    ctrbox_call.prepare_streams()
    if extras:
        preload(*extras[1:])
    ctrbox_call.warm_up()
    # This keeps the garbage collector from writing to the memory pages that children share.
    gc.freeze()
    serve()
    if libraries := sys.modules.get("ctrbox_libraries"):
        libraries.renew()
    set_dumpable(1)
    # A program that signals its own process group must not hit the fork server.
    os.setpgid(0, 0)
    ctrbox_wire.take_descriptors()
    ctrbox_call.make_main()
    # This triggers the copy-on-write faults now, before a caller is waiting.
    ctrbox_call.warm_up()
    ctrbox_wire.send("ready")
    ctrbox_call.run_request(ctrbox_wire.receive())


main()
