"""Lets every Python in the sandbox find the package layer, whatever its environment and flags, as in a venv.

The sandbox's root has a .pth file that appends this folder to sys.path and calls start.
"""

import os
import site
import sys

FOLDER = os.path.dirname(__file__)
SITE = f"/ctrbox/packages/lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
# A project's own packages are installed here, as editable.
PROJECT_SITE = SITE.replace("/ctrbox/packages", "/home/sandbox/.local")


def add_layer() -> None:
    """Add the layer."""
    add_site(SITE)
    if os.path.exists("/ctrbox/packages/project.json"):
        site.addsitedir(PROJECT_SITE)


def add_site(added: str) -> None:
    """Add a folder right after the standard library and the user's own packages, and run its .pth files."""
    if added not in sys.path:
        own = site.getusersitepackages()
        sites = (i for i, folder in enumerate(sys.path) if str(folder).endswith(("site-packages", "dist-packages")))
        sys.path.insert(next((i for i in sites if sys.path[i] != own), len(sys.path)), added)
    site.addsitedir(added)


def start() -> None:
    """Set up a new interpreter. The fork server and the installer are left out: they must run no package's code."""
    sys.path.remove(FOLDER)
    is_driver = sys.argv[0].startswith(os.path.dirname(FOLDER) + "/")
    # The layer would hide the back ends that pip has installed for a build.
    is_build = "/pip-build-env-" in os.environ.get("PYTHONPATH", "")
    if not is_driver and not is_build and SITE not in sys.path and os.path.isdir(SITE):
        add_layer()
