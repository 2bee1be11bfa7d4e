"""A build back end for editable installs. It first runs the project's hook.py, if there is one."""

import os
import runpy
import zipfile

import tomllib


def build_editable(folder, *_, **__):
    if os.path.exists("hook.py"):
        runpy.run_path("hook.py")
    with open("pyproject.toml", "rb") as file:
        manifest = tomllib.load(file)
    project = manifest.get("project") or manifest["tool"]["poetry"]
    name = project["name"]
    needs = "".join(f"Requires-Dist: {need}\n" for need in manifest.get("project", {}).get("dependencies", []))
    info, wheel = f"{name}-1.0.dist-info/", f"{name}-1.0-py3-none-any.whl"
    files = {
        f"{name}.pth": os.path.abspath("src"),
        info + "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{needs}",
        info + "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        info + "entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
    }
    files[info + "RECORD"] = "".join(f"{path},,\n" for path in [*files, info + "RECORD"])
    with zipfile.ZipFile(os.path.join(folder, wheel), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return wheel
