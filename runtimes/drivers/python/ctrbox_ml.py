"""What the ml image's fork server loads before any call."""

import importlib
import os
import shutil
import tempfile

# The recipe leaves matplotlib's font list here.
FONT_CACHE = "/usr/local/share/ctrbox/matplotlib"

MODULES = ("numpy", "numpy.random", "pandas", "matplotlib.pyplot", "matplotlib.backends.backend_agg")


def preload() -> None:
    """Import the libraries. matplotlib insists on a writable folder, which must not outlast the boot."""
    own = "MPLCONFIGDIR" not in os.environ
    with tempfile.TemporaryDirectory() as folder:
        if os.path.isdir(FONT_CACHE):
            shutil.copytree(FONT_CACHE, folder, dirs_exist_ok=True)
        os.environ.setdefault("MPLCONFIGDIR", folder)
        for name in MODULES:
            importlib.import_module(name)
    if own:
        del os.environ["MPLCONFIGDIR"]
    # tempfile has cached its folder, and a call may set another TMPDIR.
    tempfile.tempdir = None


def reseed() -> None:
    """Give a call's process its own random numbers. The random module reseeds itself after a fork."""
    if os.getppid() == server:
        importlib.import_module("numpy.random").seed()


server = os.getpid()
preload()
os.register_at_fork(after_in_child=reseed)
