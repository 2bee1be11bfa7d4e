"""The setup phase, in the session: installs the project's own packages as editable, into the user's site folder.

It writes only in HOME, apart from what the project's back end builds in place. Each line that it prints is a note.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

LAYER = Path("/ctrbox/packages")
SITE = f"lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
USER = Path.home() / ".local"
OWN = USER / "share/ctrbox"


def write(path: Path, text: str) -> None:
    """Write a file, and make its folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def prepare_home() -> None:
    """Let the user's site folder and the environment of `uv run` see the layer, and have git pass over by-products."""
    layer, python = repr(str(LAYER / SITE)), Path(sys.executable)
    write(USER / SITE / "ctrbox-layer.pth", f"import site, sys; {layer} in sys.path or site.addsitedir({layer})\n")
    version = ".".join(map(str, sys.version_info[:3]))
    settings = f"home = {python.parent}\ninclude-system-site-packages = true\nversion_info = {version}\n"
    write(OWN / "venv/pyvenv.cfg", settings)
    for folder in ("bin", SITE):
        (OWN / "venv" / folder).mkdir(parents=True, exist_ok=True)
    for name in ("python", "python3"):
        (OWN / "venv/bin" / name).unlink(missing_ok=True)
        (OWN / "venv/bin" / name).symlink_to(python)
    if not (ignore := Path.home() / ".config/git/ignore").exists():
        write(ignore, "__pycache__/\n*.egg-info/\n")


def uv_pip(*arguments: object) -> str:
    """Run uv on the user's site folder, with the layer's wheels as its only source. Return its message if it fails."""
    # setuptools would leave NAME.egg-info in the project.
    write(OWN / "setuptools.cfg", f"[egg_info]\negg_base = {OWN}\n")
    env = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    # The project may lock a uv of its own, of any age.
    uv = shutil.which("uv", path=os.pathsep.join(p for p in os.get_exec_path() if not p.startswith(str(LAYER)))) or "uv"
    command = [uv, "--quiet", "--color=never", "--no-config", "--offline", "--no-cache", "pip", *map(str, arguments)]
    run = subprocess.run(
        [*command, f"--python={sys.executable}", f"--prefix={USER}"],
        env={**env, "DIST_EXTRA_CONFIG": str(OWN / "setuptools.cfg")},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    return run.stdout or "uv was killed." if run.returncode else ""


def installed() -> dict[str, Path]:
    """Return the metadata folders in the user's site folder, by their packages' names."""
    return {path.name.partition("-")[0].lower(): path for path in (USER / SITE).glob("*.dist-info")}


def remove_earlier() -> None:
    """Uninstall what an earlier setup has installed, since the project may have another name or folder by now."""
    record = OWN / "editable.json"
    if record.exists() and (names := set(json.loads(record.read_text())) & set(installed())):
        uv_pip("uninstall", *sorted(names))


def note_missing(metadata: Path) -> None:
    """Name the requirements that only running the project's back end could tell."""
    present = {path.name.partition("-")[0].lower() for folder in sys.path for path in Path(folder).glob("*-info")}
    present |= {path.name.partition("-")[0].lower() for path in (LAYER / SITE).glob("*-info")} | set(installed())
    needs = re.findall(r"(?m)^Requires-Dist: (([\w.-]+)[^;\n]*)$", (metadata / "METADATA").read_text(errors="replace"))
    if missing := [need for need, name in needs if re.sub(r"[-.]", "_", name.lower()) not in present]:
        print("The project computes its requirements, so some are missing. Install as packages:", json.dumps(missing))


def main(project: Path) -> None:
    """Install each of the project's packages that the builder has listed."""
    prepare_home()
    if (project / "poetry.lock").exists() and not shutil.which("poetry"):
        write(USER / "bin/poetry", Path(__file__).with_name("poetry.sh").read_text())
        (USER / "bin/poetry").chmod(0o755)
    remove_earlier()
    before, failure = installed(), ""
    options = ("--no-deps", "--no-sources", "--no-index", f"--find-links={LAYER}/wheels", "--reinstall")
    for package in json.loads((LAYER / "project.json").read_text()):
        folder = project / package["folder"]
        message = uv_pip("install", *options, "--editable", folder)
        # Applications often have Poetry's back end, and no package for it to build.
        if "No file/folder found for package" in message:
            print(f"{folder} holds no package of its own, so only its dependencies are installed.")
        else:
            failure = failure or message
    added = {name: path for name, path in installed().items() if name not in before}
    write(OWN / "editable.json", json.dumps(list(added)))
    for metadata in added.values():
        note_missing(metadata)
    if failure:
        sys.exit(failure)


if __name__ == "__main__":
    main(Path(sys.argv[2]))
