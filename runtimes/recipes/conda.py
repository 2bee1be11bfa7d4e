"""Installs a conda package and its dependencies: "conda.py SPEC PREFIX". Debian has no conda client."""

import asyncio
import os
import sys

import rattler


async def install(spec: str, prefix: str) -> None:
    """Install from the host's mirror of conda-forge, or else from conda-forge itself."""
    channel = os.environ.get("CTRBOX_CONDA_MIRROR", "conda-forge")
    records = await rattler.solve([channel], [spec], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, execute_link_scripts=False, show_progress=False)


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(asyncio.wait_for(install(*sys.argv[1:]), timeout=900))
    except Exception as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
        status = 1
    # rattler's threads can crash the interpreter while it shuts down.
    os._exit(status)
