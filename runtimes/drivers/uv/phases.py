"""Resolves, fetches and builds a set of Python packages with uv.

A package that the image already has at the resolved version stays out of the layer.
"""

from __future__ import annotations

import compileall
import hashlib
import importlib
import importlib.metadata
import json
import os
import py_compile
import re
import shutil
import subprocess
import sys
import urllib.parse
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import Any

SCRATCH = Path("/ctrbox/call")
LAYER = Path("/ctrbox/packages")
RESOLVED = SCRATCH / "resolved"
CONFIG = SCRATCH / "uv.toml"
STAGE = SCRATCH / "stage"
SOURCES = SCRATCH / "sources"
EARLIER = SCRATCH / "earlier"

# The last word of a resolved package's line, where the image supplies it.
IN_IMAGE = "image"

# The exit code with which the resolve phase asks for the inspect phase.
NEEDS_CODE = 75

# Build backends ask for these only while they run. The build phase has no network, so they are fetched in advance.
LATE_REQUIREMENTS = {
    "setuptools": ["wheel"],
    "scikit-build-core": ["cmake", "ninja"],
    "meson-python": ["ninja", "patchelf"],
}


def uv(*args: object, python: object = sys.executable, path: Path | None = None, forbid_code: bool = False) -> None:
    """Run uv, and end the phase with its message if it fails. With forbid_code, no package's code runs."""
    env = {
        **os.environ,
        "UV_CACHE_DIR": str(SCRATCH / "cache"),
        "UV_CONFIG_FILE": str(CONFIG),
        "UV_PYTHON_DOWNLOADS": "never",
        "PYTHONNOUSERSITE": "1",
        "TMPDIR": str(SCRATCH),
    }
    if path:
        env["PATH"] = f"{path}:{env['PATH']}"
    command = ["uv", "--quiet", "--color=never", *map(str, args), f"--python={python}"]
    if forbid_code:
        # No build backend can start now. uv's own --no-build would instead fall back to older releases.
        env["PYTHONHOME"] = "/nonexistent"
    run = subprocess.run(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False)
    if run.returncode and forbid_code and b"Fatal Python error" in run.stderr:
        sys.exit(NEEDS_CODE)
    if run.returncode:
        sys.exit(run.stderr.decode(errors="replace"))


def normalize(name: str) -> str:
    """Return a name as registries compare it."""
    return re.sub(r"[-_.]+", "-", name).lower()


def read_toml(path: Path) -> dict[str, Any]:
    """Parse a TOML file. Before Python 3.11 the parser has to come from the image's packages."""
    for name in ("tomllib", "tomli", "pip._vendor.tomli"):
        try:
            parser = importlib.import_module(name)
        except ImportError:
            continue
        return dict(parser.loads(path.read_text(encoding="utf-8")))
    sys.exit("This image's Python has no TOML parser. Add tomli to the image to install packages.")


def write_pins(name: str, versions: dict[str, str]) -> Path:
    """Write a requirements file of exact versions."""
    path = SCRATCH / name
    path.write_text("".join(f"{package}=={version}\n" for package, version in versions.items()))
    return path


def describe_image() -> dict[str, str]:
    """Return the image's packages, and tell uv that they have no dependencies except those of their extras.

    The registry's build of the same version may need much else: torch's pulls in CUDA.
    """
    versions: dict[str, str] = {}
    entries = []
    for package in importlib.metadata.distributions():
        name = normalize(package.metadata["Name"] or "")
        version = (package.version or "").partition("+")[0]
        if not name or name in versions or not re.fullmatch(r"\d+(\.\d+)*((a|b|rc|\.post|\.dev)\d+)*", version):
            continue
        versions[name] = version
        entry = {
            "name": name,
            "version": version,
            "requires-dist": [line for line in package.requires or [] if re.search(r"\bextra *==", line)],
            "provides-extra": [extra for extra in package.metadata.get_all("Provides-Extra") or [] if extra],
        }
        entries.append("[[dependency-metadata]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in entry.items()))
    CONFIG.write_text("".join(entries))
    return versions


def resolve(specs: list[str], *, forbid_code: bool) -> None:
    """Choose the whole set's versions, preferring those that the session and the image already have."""
    image = describe_image()
    held = SCRATCH / "held"
    lines = held.read_text().splitlines() if held.exists() else []
    # uv prefers the versions that it finds in its output file.
    pins = write_pins("pins.txt", {**image, **{words[0]: words[1] for line in lines if (words := line.split())}})
    wanted = SCRATCH / "wanted.txt"
    wanted.write_text("\n".join(specs))
    uv("pip", "compile", wanted, "--output-file", pins, "--no-header", "--no-annotate", forbid_code=forbid_code)
    with RESOLVED.open("w") as resolved:
        for name, _, version in (line.partition("==") for line in pins.read_text().splitlines()):
            if not version:
                sys.exit(f"{name} is not in the registry; dependencies on URLs cannot be installed.")
            print(name, version, *([IN_IMAGE] if image.get(name) == version else []), file=resolved)


def extend_earlier() -> set[str]:
    """Ask that the build start from the earlier layer, if there is one, and return the packages that it has."""
    (SCRATCH / "extends").touch()
    return {normalize(path.name.partition("-")[0]) for path in EARLIER.glob("lib/*/*-packages/*.dist-info")}


def fetch() -> None:
    """Unpack the wheels, and set up each source package with what its build needs."""
    lines = [line.split() for line in RESOLVED.read_text().splitlines()]
    present = extend_earlier()
    versions = {words[0]: words[1] for words in lines if words[2:] != [IN_IMAGE] and words[0] not in present}
    STAGE.mkdir(exist_ok=True)
    if not versions:
        return
    lock = SCRATCH / "pylock.toml"
    uv("pip", "compile", write_pins("set.txt", versions), "--no-deps", "--output-file", lock)
    for package in read_toml(lock)["packages"]:
        if not package.get("wheels"):
            del versions[package["name"]]
            fetch_source(package["sdist"], SOURCES / package["name"])
    if versions:
        uv("pip", "install", "--no-deps", "--no-build", "--prefix", STAGE, "-r", write_pins("wheels.txt", versions))


def download(archive: dict[str, Any], folder: Path, locked: Sequence[str] = ()) -> Path:
    """Save a file that pylock.toml describes. If locked lists any hashes, the file must have one of them."""
    file = folder / Path(urllib.parse.unquote(urllib.parse.urlsplit(archive["url"]).path)).name
    try:
        with urllib.request.urlopen(archive["url"], timeout=30) as response:
            data = response.read()
    except Exception as error:
        sys.exit(f"Failed to download {file.name}: {error}")
    for algorithm, digest in archive.get("hashes", {}).items():
        if hashlib.new(algorithm, data).hexdigest() != digest:
            sys.exit(f"{file.name} does not have the hash that the registry lists.")
    if locked and not any(one.endswith(":" + hashlib.new(one.partition(":")[0], data).hexdigest()) for one in locked):
        sys.exit(f"{file.name} does not have a hash that the project has locked.")
    file.write_bytes(data)
    return file


def fetch_source(archive: dict[str, Any], folder: Path, locked: Sequence[str] = ()) -> None:
    """Download a source package, and make the environment that will build it."""
    (folder / "tree").mkdir(parents=True)
    file = download(archive, folder, locked)
    if file.suffix == ".zip":
        shutil.unpack_archive(file, folder / "tree")
    elif subprocess.run(["tar", "-xf", file, "-C", folder / "tree"], check=False).returncode:
        sys.exit(f"{file.name} cannot be unpacked.")
    prepare_build(folder, archive.get("subdirectory", ""))


def prepare_build(folder: Path, subdirectory: str) -> None:
    """Link "source" to the package in the one top folder of "tree", and install what its build needs in "env"."""
    top = next((path for path in (folder / "tree").iterdir() if path.is_dir()), folder / "tree")
    (folder / "source").symlink_to(top / subdirectory)
    (folder / "needs.txt").write_text("\n".join(build_requirements(folder / "source")))
    uv("venv", folder / "env")
    uv("pip", "install", "--no-build", "-r", folder / "needs.txt", python=folder / "env")


def build_requirements(tree: Path) -> list[str]:
    """Find what a source package's build needs, without running it."""
    project = tree / "pyproject.toml"
    system = read_toml(project).get("build-system", {}) if project.exists() else {}
    needs = list(system.get("requires", ["setuptools"]))
    # An older package lists them in its setup script. Only a literal list can be read from there.
    setup = tree / "setup.py"
    if setup.exists() and (listed := re.search(r"setup_requires\s*=\s*\[(.*?)\]", setup.read_text("latin-1"), re.S)):
        needs += [text for _, text in re.findall(r"""(["'])(\w.*?)\1""", listed[1])]
    for need in list(needs):
        needs += LATE_REQUIREMENTS.get(normalize(re.split(r"[^\w.-]", need)[0]), [])
    return [need for need in needs if need[:1].isalnum()]


def build() -> None:
    """Build the source packages, and fill the layer."""
    wheels = SCRATCH / "built"
    for folder in sorted(SOURCES.glob("*")):
        options = ("--offline", "--wheel", "--no-build-isolation", "--out-dir", wheels)
        uv("build", *options, (folder / "source").resolve(), python=folder / "env", path=folder / "env/bin")
    if built := sorted(wheels.glob("*.whl")):
        uv("pip", "install", "--offline", "--no-deps", "--prefix", STAGE, *built)
    (STAGE / ".lock").unlink(missing_ok=True)
    # A sandbox can edit its copy of a source, so bytecode is checked. Some packages ship files that do not compile.
    compileall.compile_dir(
        STAGE / "lib",
        ddir=LAYER / "lib",
        # Half of numpy and pandas is their tests, which nobody imports.
        rx=re.compile("/tests/"),
        quiet=2,
        workers=min(4, len(os.sched_getaffinity(0))),
        invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP,
    )
    subprocess.run(["cp", "-a", "--remove-destination", f"{STAGE}/.", LAYER], check=True)


if __name__ == "__main__":
    os.chdir(SCRATCH)
    phase, *arguments = sys.argv[1:]
    if phase in ("resolve", "inspect"):
        resolve(arguments, forbid_code=phase == "resolve")
    else:
        {"fetch": fetch, "build": build}[phase]()
