"""Lets matplotlib fall back on installed fonts, and names the package that has a missing glyph."""

from __future__ import annotations

import contextlib
import os
import sys
import unicodedata
from typing import Any

import ctrbox_wire

CJK_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "BOPOMOFO", "IDEOGRAPHIC", "FULLWIDTH", "HALFWIDTH")
NOTO_SCRIPTS = (
    "Arabic", "Bengali", "Devanagari", "Ethiopic", "Gujarati", "Gurmukhi", "Kannada", "Khmer",
    "Malayalam", "Myanmar", "Oriya", "Sinhala", "Tamil", "Telugu", "Thai",
)  # fmt: skip

# Debian's packages, and their files.
FALLBACKS = {
    "fonts-noto-cjk": ["opentype/noto/NotoSansCJK-Regular.ttc"],
    "fonts-noto-core": [f"truetype/noto/NotoSans{script}-Regular.ttf" for script in NOTO_SCRIPTS],
    "fonts-symbola": ["truetype/ancient-scripts/Symbola_hint.ttf"],
}

installed = {
    package: paths
    for package, files in FALLBACKS.items()
    if (paths := [path for file in files if os.path.exists(path := "/usr/share/fonts/" + file)])
}
wanted: set[str] = set()


def adapt() -> None:
    """Hook two of matplotlib's private functions, where this version has them."""
    manager = sys.modules["matplotlib.font_manager"].fontManager
    fallbacks = [path for paths in installed.values() for path in paths]
    # Not through rcParams, which every style and theme overwrites.
    if fallbacks and (find := getattr(manager, "_find_fonts_by_props", None)):
        for path in set(fallbacks) - {font.fname for font in manager.ttflist}:
            with contextlib.suppress(OSError, RuntimeError):
                manager.addfont(path)
        manager._find_fonts_by_props = lambda *args, **options: [*find(*args, **options), *fallbacks]

    helpers: Any = sys.modules.get("matplotlib._text_helpers")
    if warn := getattr(helpers, "warn_on_missing_glyph", None):

        def on_missing_glyph(codepoint: int, *fonts: object) -> None:
            package = package_for(chr(codepoint))
            if package and package not in installed:
                wanted.add(package)
            else:
                warn(codepoint, *fonts)

        helpers.warn_on_missing_glyph = on_missing_glyph


def package_for(character: str) -> str | None:
    """Return the package whose font has the character."""
    name = unicodedata.name(character, "")
    if name.startswith(CJK_SCRIPTS) or "\u3000" <= character <= "\u33ff":
        return "fonts-noto-cjk"
    if name.partition(" ")[0].title() in NOTO_SCRIPTS:
        return "fonts-noto-core"
    return "fonts-symbola" if unicodedata.category(character).startswith("S") else None


def note_missing() -> None:
    """Name the packages that the figures drawn so far lacked."""
    if wanted:
        packages = ", ".join(f'"{package}"' for package in sorted(wanted))
        wanted.clear()
        ctrbox_wire.note(
            "No installed font has some of the plot's characters. "
            f'In a session, call sandbox_install with {{"manager": "apt", "packages": [{packages}]}} and draw it again.'
        )
