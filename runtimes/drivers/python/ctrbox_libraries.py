"""Has a fork server import libraries, for programs that begin by importing them all."""

from __future__ import annotations

import os
import sys
import time

import ctrbox_standard
from ctrbox_imports import sought_by
from ctrbox_run import WORKSPACE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from random import Random

    from ctrbox_wire import Request

# Files that a library reads from the working directory as it loads.
SETTINGS_FILES = {"matplotlibrc"}

loaded: set[str] = set()
loaded_layer = ""
# The names under which the workspace could hold something that the imports would have used.
consulted: set[str] = set()
# The libraries' generators that were seeded from the system, and not with a constant.
generators: list[Random] = []


def load(layer: str, modules: tuple[str, ...]) -> None:
    """Import the modules as a call would. Exit if they leave anything that a fork would lose or share."""
    global loaded_layer
    descriptors = os.listdir("/proc/self/fd")
    os.chdir(WORKSPACE)
    if layer:
        import ctrbox_packages

        ctrbox_packages.attach()
    import_watching_seeds(modules)
    loaded.update(modules)
    loaded_layer = layer
    consulted.update(sys.modules, sought_by, sys.stdlib_module_names, SETTINGS_FILES)
    if tempfile := sys.modules.get("tempfile"):
        vars(tempfile)["tempdir"] = None  # A call may set another TMPDIR.
    if has_threads() or os.listdir("/proc/self/fd") != descriptors or os.listdir(WORKSPACE):
        sys.exit("The imports left a thread, an open file or a file in the workspace.")


def import_watching_seeds(modules: tuple[str, ...]) -> None:
    """Import the modules, and collect their generators."""
    random = ctrbox_standard.modules.get("random") or __import__("random")
    real_seed = random.Random.seed

    def seed(generator: Random, a: object = None, version: int = 2) -> None:
        generators[:] = [other for other in generators if other is not generator]
        if a is None:
            generators.append(generator)
        real_seed(generator, a, version)

    random.Random.seed = seed
    for name in modules:
        __import__(name)
    random.Random.seed = real_seed


def has_threads() -> bool:
    """Say whether a thread outlasts a fork. OpenBLAS ends its own before one, and starts them again when needed."""
    if (child := os.fork()) == 0:
        os._exit(0)
    os.waitpid(child, 0)
    for _ in range(20):
        if len(os.listdir("/proc/self/task")) == 1:
            return False
        time.sleep(0.005)
    return True


def renew() -> None:
    """Give a call's process its own random numbers. The random module's own generator is reseeded by the fork."""
    for generator in generators:
        generator.seed()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
    if process := sys.modules.get("multiprocessing.process"):
        process.current_process().authkey = os.urandom(32)


def fits(request: Request) -> bool:
    """Say whether the call would have loaded the same code, in the same surroundings."""
    if not loaded.issubset(request.imports) or request.layer != loaded_layer or request.env or request.limit_env:
        return False
    names = (entry.partition(".")[0] for entry in os.listdir(WORKSPACE) if ctrbox_standard.is_module(entry))
    return consulted.isdisjoint(names) and not os.listdir(os.environ["HOME"])
