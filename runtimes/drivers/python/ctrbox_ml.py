"""Gives the ml image's matplotlib the font list that the recipe has made, which takes long to build."""

import contextlib
import os
import shutil
from typing import Any

FONT_CACHE = "/usr/local/share/ctrbox/matplotlib"


def adapt(module: Any) -> None:
    """Copy the list into matplotlib's cache, unless that has one. A layer's matplotlib has other fonts."""
    if module.__file__.startswith("/usr/"):
        with contextlib.suppress(OSError):
            for name in set(os.listdir(FONT_CACHE)).difference(os.listdir(module.get_cachedir())):
                shutil.copyfile(f"{FONT_CACHE}/{name}", f"{module.get_cachedir()}/{name}")
