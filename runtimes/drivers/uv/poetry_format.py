"""Turns Poetry's tables and its lock file into standard requirements."""

from __future__ import annotations

import hashlib
import json
import re
from typing import Any

from phases import normalize

Table = dict[str, Any]


def spell(name: str, extras: str | None, rest: str, marker: str | None) -> str:
    """Put a requirement together."""
    return name + (f"[{extras}]" if extras else "") + rest + (f" ; {marker}" if marker else "")


def source_url(source: Table) -> str:
    """Return the URL of a git or archive source, as Poetry and uv describe one, or nothing."""
    url = str(source.get("url", ""))
    if "git" in source:
        revision = source.get("rev") or source.get("tag") or source.get("branch")
        url = f"git+{source['git'].removeprefix('git+')}" + (f"@{revision}" if revision else "")
    return f"{url}#subdirectory={source['subdirectory']}" if url and source.get("subdirectory") else url


def clauses(constraint: str) -> list[tuple[str, str]]:
    """Return the comparisons that a constraint without alternatives stands for."""
    found = []
    for operator, version in re.findall(r"([<>=!~^]*)\s*v?(\d[\w.*+!-]*)", constraint):
        if operator in ("^", "~"):
            numbers = [int(part) for part in re.findall(r"\d+", re.split(r"[^\d.]", version)[0])]
            first_nonzero = next((i for i, number in enumerate(numbers) if number), len(numbers) - 1)
            fixed = first_nonzero if operator == "^" else min(1, len(numbers) - 1)
            found += [(">=", version), ("<", ".".join(map(str, [*numbers[:fixed], numbers[fixed] + 1])))]
        else:
            found.append(("==" if operator in ("", "=") else operator, version))
    return found


def python_marker(constraint: str) -> str:
    """Return the marker for a constraint on Python's version."""
    alternatives = [
        " and ".join(
            f"python{'_full' if version.count('.') > 1 else ''}_version {operator} '{version}'"
            for operator, version in clauses(alternative)
        )
        for alternative in re.split(r"\|+", constraint)
    ]
    return " or ".join(alternatives) if all(alternatives) else ""


def requirements(name: str, entry: str | Table | list[Table]) -> list[str]:
    """Convert one entry of a table of dependencies. Of alternative ranges, the last is taken."""
    if isinstance(entry, list):
        return [line for one in entry for line in requirements(name, one)]
    table: Table = {"version": entry} if isinstance(entry, str) else entry
    versions = ",".join(map("".join, clauses(table.get("version", "").split("|")[-1])))
    platform = f"sys_platform == '{table['platform']}'" if "platform" in table else ""
    markers = [f"({m})" for m in (table.get("markers"), python_marker(table.get("python", "")), platform) if m]
    url = source_url(table)
    return [spell(name, ",".join(table.get("extras", [])), f" @ {url}" if url else versions, " and ".join(markers))]


def declared(poetry: Table) -> tuple[list[str], dict[str, list[str]], dict[str, list[str]]]:
    """Return the main requirements of [tool.poetry], its extras and its groups."""

    def convert(table: Table) -> list[str]:
        return [line for name, entry in table.items() if name != "python" for line in requirements(name, entry)]

    def is_optional(entry: object) -> bool:
        entries = entry if isinstance(entry, list) else [entry]
        return any(isinstance(one, dict) and one.get("optional") for one in entries)

    main = {normalize(name): entry for name, entry in poetry.get("dependencies", {}).items()}
    extras = {
        extra: convert({name: main[name] for name in map(normalize, names) if name in main})
        for extra, names in poetry.get("extras", {}).items()
    }
    groups = {name: convert(group.get("dependencies", {})) for name, group in poetry.get("group", {}).items()}
    groups["dev"] = groups.get("dev", []) + convert(poetry.get("dev-dependencies", {}))
    return convert({name: entry for name, entry in main.items() if not is_optional(entry)}), extras, groups


def is_current(manifest: Table, lock: Table) -> bool:
    """Compare the lock's content-hash with the manifest. Only newer releases of Poetry hash [dependency-groups] too."""
    project, poetry = manifest.get("project", {}), manifest.get("tool", {}).get("poetry", {})
    standard = {k: project[k] for k in ("requires-python", "dependencies", "optional-dependencies") if k in project}
    always = ("dependencies", "dev-dependencies", "extras", "source")
    own = {key: poetry[key] for key in (*always, "group") if key in poetry}
    forms: list[Table] = [{**dict.fromkeys(always), **own}] if not standard else []
    for groups in (manifest.get("dependency-groups"), None):
        parts = {"project": standard, "dependency-groups": groups, "tool": {"poetry": own}}
        forms.append({key: part for key, part in parts.items() if part})
    hashes = {hashlib.sha256(json.dumps(form, sort_keys=True).encode()).hexdigest() for form in forms}
    return lock.get("metadata", {}).get("content-hash") in hashes


def locked(lock: Table) -> list[str]:
    """Return a constraint for each locked package that is not a folder, with the hashes of its files.

    Where a package has several versions, their markers choose. Older lock files have none, and get the newest.
    """
    packages = [package for package in lock.get("package", []) if package.get("source", {}).get("type") != "directory"]
    packages.sort(key=lambda package: [int(number) for number in re.findall(r"\d+", package["version"])])
    names = [normalize(package["name"]) for package in packages]
    lines = {}
    for name, package in zip(names, packages):
        source, marker = package.get("source", {}), package.get("markers", "") if names.count(name) > 1 else ""
        if isinstance(marker, dict):
            marker = " or ".join(f"({one})" for one in marker.values())
        # Constraints are read with no extra selected.
        marker = re.sub(r"""extra == ["'][^"']*["']""", "python_version >= '3'", marker)
        if source.get("type") == "git":
            commit = source.get("resolved_reference") or source.get("reference")
            source = {**source, "git": source["url"], "rev": commit}
        pin = f" @ {source_url(source)}" if source.get("type") in ("git", "url", "file") else f"=={package['version']}"
        files = package.get("files") or lock.get("metadata", {}).get("files", {}).get(package["name"], [])
        lines[name, marker] = spell(name, None, pin, marker) + "".join(f" --hash={file['hash']}" for file in files)
    return list(lines.values())
