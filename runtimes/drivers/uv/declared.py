"""Reads what a project's manifests declare, and runs none of them.

uv never sees a project's path while it is online. It gets only requirements that have passed `checked`.
"""

from __future__ import annotations

import ast
import configparser
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import poetry_format
from phases import SCRATCH, normalize, read_toml

PROJECT = SCRATCH / "project"

# The extras and groups that count as development dependencies.
DEVELOPMENT = {"dev", "develop", "development", "test", "tests", "testing"}

REQUIREMENT = re.compile(
    r"(?P<name>[A-Za-z0-9][\w.-]*) *(?:\[(?P<extras>[\w., -]*)\])? *"
    r"(?:@ *(?P<url>\S+?)|(?P<versions>[(<>=!~][\w.*+!<>=~,() -]*?))? *(?:;(?P<marker>.*?))?(?P<hashes> --hash\b.*)?"
)
ARCHIVE = re.compile(r"\.(whl|zip|tar|t?gz|bz2|xz)$")
WEB_URL = re.compile(r"(git\+)?https?://")


def parse(line: str) -> re.Match[str]:
    """Split a requirement into its parts."""
    match = REQUIREMENT.fullmatch(line.strip())
    # uv would take a carriage return for the end of a line, and what follows for an option.
    if not match or re.search(r"[\0-\x08\n-\x1f]", match[0]) or ARCHIVE.search(match["name"]):
        sys.exit(f"{line[:200]!r} is not a requirement. Write a name with optional versions, or NAME @ URL.")
    return match


def name_of(line: str) -> str:
    """Return the normalized name of the package that a requirement asks for."""
    return normalize(parse(line)["name"])


def checked(line: str) -> str:
    """Return a requirement, unless it names a path or a URL that the builder's proxy would not see."""
    match = parse(line)
    if match["url"] and not WEB_URL.match(match["url"]):
        sys.exit(
            f"{match['name']} comes from {match['url']}, which is outside the project, and no HTTP(S) URL. "
            "Depend on a released version, or on a folder in the project."
        )
    # uv would fill in the builder's own variables.
    if "${" in line:
        sys.exit(f"The requirement of {match['name']} has a variable, and none is passed on. Write its value instead.")
    return line.strip()


def named(line: str) -> str:
    """Turn a requirements file's bare URL into NAME @ URL, where the URL tells the name."""
    if not re.match(r"[\w+]+://|git[+@]", line):
        return line
    found = re.search(r"[#&]egg=([\w.]+(?:-[A-Za-z][\w.]*)*)|/([\w.]+)-[^/]*\.whl\b", line)
    if not found:
        sys.exit(f"A requirements file has a URL without a package's name. Write it as NAME @ {line[:200]}")
    return f"{found[1] or found[2]} @ {line}"


class Package:
    """One of the project's own packages, or a folder that only lists dependencies."""

    def __init__(self, folder: str, extras: list[str], is_member: bool) -> None:
        self.folder, self.asked, self.is_member = folder, {normalize(extra) for extra in extras}, is_member
        manifest = PROJECT / folder / "pyproject.toml"
        self.toml = read_toml(manifest) if manifest.exists() else {}
        self.project: dict[str, Any] = self.toml.get("project", {})
        self.uv: dict[str, Any] = self.toml.get("tool", {}).get("uv", {})
        self.poetry: dict[str, Any] = self.toml.get("tool", {}).get("poetry", {})
        legacy = read_setup(PROJECT / folder)
        self.has_script = (PROJECT / folder / "setup.py.txt").exists()
        self.name = normalize(self.project.get("name") or self.poetry.get("name") or legacy.get("name") or "")
        if not re.fullmatch(r"([a-z0-9][a-z0-9-]*)?", self.name):
            sys.exit(f"{self.name[:200]!r} cannot name a package. Use letters, digits, and -, _ or . between them.")

        poetry_requires, poetry_extras, poetry_groups = poetry_format.declared(self.poetry)
        self.requires = lines_of(self.project.get("dependencies") or poetry_requires or legacy.get("install_requires"))
        extras_table = self.project.get("optional-dependencies") or poetry_extras or legacy.get("extras_require") or {}
        self.extras = {normalize(name): lines_of(lines) for name, lines in extras_table.items()}
        table = {normalize(name): entries for name, entries in self.toml.get("dependency-groups", {}).items()}
        self.groups = {name: list(group_lines(table, name, ())) for name in table}
        for name, lines in [*poetry_groups.items(), ("dev", self.uv.get("dev-dependencies", []))]:
            if lines:
                self.groups.setdefault(normalize(name), []).extend(lines)

    def chosen(self, offered: dict[str, list[str]]) -> set[str]:
        """Return the names of the extras or the groups to install."""
        usual = set(DEVELOPMENT)
        if offered is self.groups:
            default = self.uv.get("default-groups", [])
            usual |= set(offered) if default == "all" else set(map(normalize, default))
            usual |= {normalize(n) for n, group in self.poetry.get("group", {}).items() if not group.get("optional")}
        return set(offered) & (self.asked | (usual if self.is_member else set()))

    def backends(self) -> list[str]:
        """Return what its editable install needs."""
        return list(self.toml.get("build-system", {}).get("requires", ["setuptools"]))

    def is_built(self) -> bool:
        """Say whether it is meant to be installed, as uv and Poetry decide that."""
        by_default = "build-system" in self.toml or self.has_script or bool(self.poetry) or not self.is_member
        return bool(self.uv.get("package", self.poetry.get("package-mode", by_default)))


def lines_of(value: object) -> list[str]:
    """Return requirements that are given as a list, or as one text."""
    lines = value.splitlines() if isinstance(value, str) else value if isinstance(value, (list, tuple)) else []
    return [line for raw in lines if (line := re.sub(r"(^|\s)#.*", "", str(raw)).strip())]


def group_lines(table: dict[str, Any], name: str, outer: tuple[str, ...]) -> Iterator[str]:
    """Yield a dependency group's requirements, and those of the groups that it includes."""
    for entry in [] if name in outer else table.get(name, []):
        if isinstance(entry, str):
            yield entry
        else:
            yield from group_lines(table, normalize(entry.get("include-group", "")), (*outer, name))


def read_setup(folder: Path) -> dict[str, Any]:
    """Return the arguments of setup() that setup.cfg gives, or that setup.py spells out as literals."""
    config = configparser.ConfigParser(interpolation=None, strict=False)
    config.read(folder / "setup.cfg", encoding="utf-8")
    found: dict[str, Any] = {"name": config.get("metadata", "name", fallback="")}
    if not (requires := config.get("options", "install_requires", fallback="")).startswith("file:"):
        found["install_requires"] = requires
    if config.has_section("options.extras_require"):
        found["extras_require"] = {k: v for k, v in config.items("options.extras_require") if not v.startswith("file:")}
    try:
        nodes = list(ast.walk(ast.parse((folder / "setup.py.txt").read_bytes())))
    except (OSError, SyntaxError, ValueError):
        return found
    variables = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
    for call in (node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("setup")):
        for argument in call.keywords:
            try:
                found[argument.arg or ""] = ast.literal_eval(variables.get(ast.unparse(argument.value), argument.value))
            except (ValueError, TypeError):
                continue
    return found


class Project:
    """The packages and the requirements files that the server has selected."""

    def __init__(self) -> None:
        self.selection: dict[str, Any] = json.loads((PROJECT / ".ctrbox.json").read_text(encoding="utf-8"))
        self.packages = [
            Package(folder, entry.get("extras", []), entry.get("member", False))
            for folder, entry in self.selection["packages"].items()
        ]
        self.root = next((package for package in self.packages if package.folder == "."), None)
        self.local = {package.name: package for package in self.packages if package.name}

    def listed(self, kind: str) -> list[str]:
        """Return the requirements files' "requirements" or "constraints"."""
        return [checked(line) for line in map(named, self.selection.get(kind, [])) if name_of(line) not in self.local]

    def requirements(self) -> list[str]:
        """Return what the packages need from outside the project, with the chosen extras and groups."""
        pending = [(package, line) for package in self.packages for line in package.requires]
        for package in self.packages:
            for offered in (package.extras, package.groups):
                pending += [(package, line) for name in sorted(package.chosen(offered)) for line in offered[name]]
        found, expanded = [], set()
        for owner, line in pending:
            other = self.local.get(name_of(line))
            if not other:
                found.append(checked(self.with_source(owner, line)))
                continue
            for extra in map(normalize, re.findall(r"[\w.-]+", parse(line)["extras"] or "")):
                if (other.name, extra) not in expanded:
                    expanded.add((other.name, extra))
                    pending += [(other, line) for line in other.extras.get(extra, [])]
        return found

    def with_source(self, owner: Package, line: str) -> str:
        """Apply [tool.uv.sources] to a requirement. A source that names an index is ignored."""
        tables = [package.uv.get("sources", {}) for package in (self.root, owner) if package]
        source = {normalize(name): entry for table in tables for name, entry in table.items()}.get(name_of(line), {})
        source, match = source[0] if isinstance(source, list) and source else source, parse(line)
        if "workspace" in source and source["workspace"] or "path" in source:
            sys.exit(f"{match['name']} is a package outside the project. Give the root of its workspace as project.")
        url = poetry_format.source_url(source)
        return poetry_format.spell(match["name"], match["extras"], f" @ {url}", match["marker"]) if url else line

    def notes(self) -> Iterator[str]:
        """Yield sentences about what was passed over."""
        left, known = set(), set()
        for package in self.packages:
            for offered in (package.extras, package.groups) if package is self.root else ():
                known |= set(offered)
                left |= set(offered) - package.chosen(offered)
        if self.root and (unknown := self.root.asked - known):
            yield f"The project has no extra or group named {', '.join(sorted(unknown))}."
        if left:
            names = ", ".join(sorted(left))
            yield f'Optional, and not installed: {names}. Add one with "packages": [".[NAME]"] beside project.'
        if unread := self.selection.get("unread"):
            yield f'Not read: {", ".join(unread)}. Add one with "packages": ["-r FILE"] beside project.'
        if self.selection.get("namesIndex") or any(
            {"index", "index-url", "extra-index-url", "find-links"} & set(package.uv) or package.poetry.get("source")
            for package in self.packages
        ):
            yield "The project's own package indexes were ignored: packages come only from the host's registry."
