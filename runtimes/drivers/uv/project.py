"""The builder's phases for a Python project: its dependencies, and wheels of the back ends that will build it."""

from __future__ import annotations

import hashlib
import json
import os
import re
import subprocess
import sys
import urllib.parse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import phases
import poetry_format
from declared import PROJECT, Project, checked, name_of, parse
from phases import SCRATCH, STAGE, read_toml, uv

# What resolve has decided, for fetch.
PLAN = SCRATCH / "plan.json"

# Requirements that admit one release each, by their packages' names.
Pins = dict[str, str]


def write(name: str, lines: Iterable[str]) -> Path:
    """Write a requirements file."""
    path = SCRATCH / name
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def hashes_of(line: str) -> list[str]:
    """Return the hashes that a requirement admits, as ALGORITHM:DIGEST."""
    return re.findall(r"--hash[= ](\w+:\w+)", line)


def out_of_date(lock: str, command: str, reason: str) -> str:
    """Return the message about a lock file that no longer fits its manifest."""
    return (
        f"{reason}\n{lock} is out of date. Run `{command}` outside the sandbox; or undo the change to pyproject.toml, "
        f"and name the new packages in packages; or delete {lock} to get the newest versions."
    )


class Resolver:
    """Chooses the versions of a project's dependencies."""

    def __init__(self, forbid_code: bool) -> None:
        self.forbid_code, self.project, self.image = forbid_code, Project(), phases.describe_image()
        held = [line.split() for line in (SCRATCH / "held").read_text().splitlines()]
        self.preferred = {**self.image, **{words[0]: words[1] for words in reversed(held)}}
        self.notes = list(self.project.notes())
        # Every locked or listed requirement, for its hashes.
        self.hashed: list[str] = []

    def compile(self, lines: Iterable[str], *options: object, constraints: Iterable[str] = ()) -> Pins:
        """Resolve requirements for this interpreter. The project's own packages never come from a registry."""

        def bare(lines: Iterable[str]) -> list[str]:
            return [checked(line).partition(" --hash")[0] for line in lines]

        # uv prefers the versions that it finds in its output file.
        pins = phases.write_pins("pins.txt", self.preferred)
        options += ("--constraints", write("constraints.txt", bare(constraints)), "--no-header", "--no-annotate")
        options += ("--excludes", write("excludes.txt", self.project.local), "--output-file", pins)
        uv("pip", "compile", write("wanted.txt", bare(lines)), *options, forbid_code=self.forbid_code)
        return {name_of(line): checked(line) for line in pins.read_text().splitlines() if line[:1].isalnum()}

    def uv_lock(self, wanted: list[str], overrides: list[str]) -> Pins:
        """Return what uv.lock says for this interpreter, once it is known to satisfy the manifests."""
        exported = SCRATCH / "exported.txt"
        export = ["export", "--project", PROJECT, "--frozen", "--offline", "--all-packages", "--no-emit-local"]
        export += ["--no-header", "--no-annotate", "--output-file", exported]
        members = [package for package in self.project.packages if package.is_member]
        extras = {f"--extra={name}" for package in members for name in package.chosen(package.extras)}
        groups = {f"--group={name}" for package in members for name in package.chosen(package.groups)}
        try:
            uv(*export, *sorted(extras | groups), forbid_code=True)
        except SystemExit as failure:
            sys.exit(out_of_date("uv.lock", "uv lock", str(failure.code)).replace(" is out of", " may be out of"))
        lines = [" ".join(line.split()) for line in exported.read_text().replace("\\\n", " ").splitlines()]
        self.hashed += [line for line in lines if line[:1].isalnum()]
        pins = self.compile(self.hashed, "--no-deps")

        # The lock has the last word on a package that comes from a URL, or that the project overrides.
        settled = {name for name, pin in pins.items() if parse(pin)["url"]} | set(map(name_of, overrides))
        unsettled = [line for line in wanted if name_of(line) not in settled]
        try:
            needed = self.compile(unsettled, "--no-deps", constraints=pins.values())
        except SystemExit as failure:
            if failure.code == phases.NEEDS_CODE:
                raise
            sys.exit(out_of_date("uv.lock", "uv lock", str(failure.code)))
        if differing := sorted(set(needed) - set(pins) | self.dropped()):
            sys.exit(out_of_date("uv.lock", "uv lock", f"pyproject.toml and uv.lock differ on {', '.join(differing)}."))
        return pins

    def dropped(self) -> set[str]:
        """Return the packages that uv.lock lists as direct dependencies, and that the manifests no longer name."""
        found: set[str] = set()
        for entry in read_toml(PROJECT / "uv.lock").get("package", []):
            package, metadata = self.project.local.get(entry["name"]), entry.get("metadata", {})
            if package and package.project and not any("dependencies" in x for x in package.project.get("dynamic", [])):
                locked = sum(metadata.get("requires-dev", {}).values(), metadata.get("requires-dist", []))
                declared = sum([*package.extras.values(), *package.groups.values()], package.requires)
                found |= {need["name"] for need in locked} - set(map(name_of, declared))
        return found

    def poetry_lock(self, manifest: dict[str, Any], wanted: list[str]) -> Pins:
        """Return the part of poetry.lock that the wanted packages need on this interpreter."""
        lock = read_toml(PROJECT / "poetry.lock")
        if not poetry_format.is_current(manifest, lock):
            sys.exit(out_of_date("poetry.lock", "poetry lock", "pyproject.toml has changed since it was locked."))
        self.hashed += (locked := poetry_format.locked(lock))
        names = [poetry_format.spell(m["name"], m["extras"], "", m["marker"]) for m in map(parse, wanted)]
        pins = self.compile(names, constraints=locked)
        if missing := sorted(set(pins) - set(map(name_of, locked))):
            sys.exit(out_of_date("poetry.lock", "poetry lock", f"It lacks {', '.join(missing)}."))
        return pins

    def dependencies(self, specs: list[str]) -> tuple[Pins, set[str]]:
        """Return the whole set, and the names that the project or the caller has asked for."""
        project, root = self.project, self.project.root
        wanted, listed = project.requirements(), project.listed("requirements")
        constraints, locked = project.listed("constraints"), {}
        settings = root.uv if root else {}
        overrides = [checked(line) for line in settings.get("override-dependencies", []) if isinstance(line, str)]
        if root and (PROJECT / "uv.lock").exists():
            locked, further = self.uv_lock(wanted, overrides), listed + specs
        elif root and (PROJECT / "poetry.lock").exists():
            locked, further = self.poetry_lock(root.toml, wanted), listed + specs
        else:
            further = wanted + listed + specs
            constraints += settings.get("constraint-dependencies", [])
        self.hashed += listed
        options = ("--overrides", write("overrides.txt", overrides))
        pins = self.compile(further, *options, constraints=[*constraints, *locked.values()]) if further else {}
        return {**pins, **locked}, set(map(name_of, wanted + listed + specs))

    def backends(self) -> list[dict[str, Any]]:
        """Return the wheels that an editable install of each of the project's packages needs."""
        wheels = []
        lists = {(tuple(p.backends()), p.is_built()) for p in self.project.packages if p.is_built() or p.project}
        for needs, required in sorted(lists):
            late = {**phases.LATE_REQUIREMENTS, "hatchling": ["editables"]}
            lines = [*map(checked, needs), *(name for need in needs for name in late.get(name_of(need), []))]
            try:
                # The image's packages are not in a build's own environment, so their dependencies count here.
                found = self.describe(lines, "--only-binary=:all:", config=Path(os.devnull))
            except SystemExit:
                if required:
                    raise
                continue
            wheels += [package for package in found if package not in wheels]
        return wheels

    def describe(self, lines: Iterable[str], *options: str, config: Path = phases.CONFIG) -> list[dict[str, Any]]:
        """Resolve requirements, and return each package with its version and its files, as pylock.toml has them."""
        lock = SCRATCH / "pylock.toml"
        lock.unlink(missing_ok=True)
        arguments = (write("set.txt", lines), *options, "--output-file", lock, "--config-file", config)
        uv("pip", "compile", *arguments, forbid_code=self.forbid_code)
        return list(read_toml(lock).get("packages", []))

    def resolve(self, specs: list[str]) -> None:
        """Write the resolved set, and the plan for fetching it."""
        pins, direct = self.dependencies(specs)
        in_image = {name for name, pin in pins.items() if pin == f"{name}=={self.image.get(name)}"}
        packages = self.describe([pin for name, pin in pins.items() if name not in in_image], "--no-deps")
        hashed = [line for line in self.hashed if hashes_of(line)]
        hashes = {(name_of(line), (parse(line)["versions"] or "").lstrip("= ")): hashes_of(line) for line in hashed}
        backends = self.backends()
        with phases.RESOLVED.open("w") as resolved:
            for name in sorted(in_image):
                print(name, self.image[name], phases.IN_IMAGE, *["direct"] * (name in direct), file=resolved)
            for package in packages:
                name, version = package["name"], package.get("version", "0")
                package.update(pin=pins[name], hashes=hashes.get((name, version)) or hashes.get((name, ""), []))
                source = json.dumps([package.get("vcs"), package.get("archive")], default=str).encode()
                print(name, version, hashlib.sha256(source).hexdigest(), *["direct"] * (name in direct), file=resolved)
            for package in backends:
                print(package["name"], package.get("version", "0"), "backend", file=resolved)
        own = [{"folder": p.folder, "name": p.name} for p in self.project.packages if p.is_built()]
        PLAN.write_text(json.dumps({"packages": packages, "backends": backends, "own": own}, default=str))
        write("notes", self.notes)


def fetch() -> None:
    """Unpack the wheels, set up each source package, and download the back ends."""
    plan, wheels = json.loads(PLAN.read_text()), []
    (STAGE / "wheels").mkdir(parents=True)
    (STAGE / "project.json").write_text(json.dumps(plan["own"]))
    present = phases.extend_earlier()
    for package in (package for package in plan["packages"] if package["name"] not in present):
        folder, source = phases.SOURCES / package["name"], package.get("sdist") or package.get("archive")
        if "vcs" in package:
            clone(package["vcs"], folder)
        elif package.get("wheels") or urllib.parse.urlsplit(source["url"]).path.endswith(".whl"):
            wheels.append(package["pin"] + "".join(f" --hash={one}" for one in package["hashes"]))
        else:
            phases.fetch_source(source, folder, package["hashes"])
    if wheels:
        uv("pip", "install", "--no-deps", "--no-build", "--prefix", STAGE, "-r", write("wheels.txt", wheels))
    for package in plan["backends"]:
        for wheel in package.get("wheels") or [package["archive"]]:
            phases.download(wheel, STAGE / "wheels")


def clone(source: dict[str, str], folder: Path) -> None:
    """Check a git dependency out, and make the environment that will build it."""
    tree = folder / "tree/source"
    for command in (["clone", "-q", "--", source["url"], tree], ["-C", tree, "checkout", "-q", source["commit-id"]]):
        if subprocess.run(["git", *map(str, command)], check=False).returncode:
            sys.exit(f"{folder.name} cannot be fetched with git.")
    phases.prepare_build(folder, source.get("subdirectory", ""))


def main(phase: str, specs: list[str]) -> None:
    """Run one phase."""
    os.chdir(SCRATCH)
    if phase == "locate":
        # A tiny package, whose index and file show where the registry keeps both.
        phases.CONFIG.touch()
        uv("pip", "install", "--no-cache", "--no-build", "--target", SCRATCH / "located", "six")
    elif phase in ("resolve", "inspect"):
        try:
            Resolver(forbid_code=phase == "resolve").resolve(specs)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            sys.exit(f"A manifest or a lock file is not in its usual form ({error!r}). Correct it.")
    else:
        {"fetch": fetch, "build": phases.build}[phase]()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
