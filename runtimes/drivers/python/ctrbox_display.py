"""Shows an object in the best form that a model can use, through the _repr_*_ methods that notebooks know.

A picture is sent as one, and a table or Markdown as text. A page that needs a browser becomes a file for the user.
"""

from __future__ import annotations

import binascii
import os
import re
from typing import Any

import ctrbox_run
import ctrbox_wire

METHODS = {
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "image/svg+xml": "_repr_svg_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "text/html": "_repr_html_",
}
# The agent takes no larger picture. The server scales the others to fit a reply.
MAX_PICTURE_BYTES = 1_500_000
# A repr that says nothing of its object's content.
EMPTY_REPR = re.compile(r"<.*(?: object| at 0x[0-9a-f]+)>|[\w.]+\(\.\.\.\)")
NEEDS_BROWSER = re.compile(r"<(?:script|svg|img|iframe|canvas|video|audio)\b", re.IGNORECASE)


class Forms:
    """An object's forms by their media types. Each is made only when it is asked for."""

    def __init__(self, value: object, bundle: Any = None) -> None:
        self.value = value
        # A library may render each type that is included, and a JPEG would only repeat the PNG.
        include = [kind for kind in (*METHODS, "text/plain") if kind != "image/jpeg"]
        self.bundle: dict[str, Any] = bundle or self.call("_repr_mimebundle_", include=include, exclude=None) or {}

    def call(self, method: str, **options: object) -> Any:
        """Return what a method gives, without its metadata. A mock has every name, but its class does not."""
        if not callable(getattr(type(self.value), method, None)):
            return None
        try:
            data = getattr(self.value, method)(**options)
        except NotImplementedError:
            return None
        except Exception as error:
            ctrbox_wire.note(f"{method} of {type(self.value).__name__} failed: {type(error).__name__}: {error}"[:400])
            return None
        return data[0] if isinstance(data, tuple) else data

    def get(self, kind: str) -> Any:
        """Return one form, or None."""
        return self.bundle.get(kind) or self.call(METHODS[kind])


def show(value: object, bundle: Any = None) -> tuple[str, bool]:
    """Send an object's picture or page. Return the text that stands for the object, and whether anything was sent."""
    forms = Forms(value, bundle)
    plain = str(forms.bundle.get("text/plain", "")) if bundle else ctrbox_run.describe(value)
    label = plain if len(plain) <= 200 else f"<{type(value).__name__}>"
    for kind in ("image/png", "image/jpeg"):
        if data := forms.get(kind):
            send_picture(binascii.a2b_base64(data) if isinstance(data, str) else data, kind)
            return label, True
    if drawing := forms.get("image/svg+xml"):
        send_drawing(drawing.encode() if isinstance(drawing, str) else drawing)
        return label, True
    if markdown := forms.get("text/markdown"):
        return str(markdown), False
    # A data frame's or a formula's own repr serves a model better than its markup.
    if plain and not EMPTY_REPR.fullmatch(plain) and ("text/html" not in forms.bundle or "text/plain" in forms.bundle):
        return plain, False
    if latex := forms.get("text/latex"):
        return str(latex), False
    page = str(forms.get("text/html") or "")
    if NEEDS_BROWSER.search(page):
        hand_over(("\ufeff" + page).encode("utf-8", "replace"), "html", getattr(value, "_ctrbox_renderer", ""))
        return label, True
    if page:
        import ctrbox_html

        return ctrbox_html.text_of(page), False
    return plain, False


def send_picture(data: bytes, kind: str) -> None:
    """Send a PNG or a JPEG."""
    if len(data) > MAX_PICTURE_BYTES:
        hand_over(data, kind.removeprefix("image/"))
    else:
        ctrbox_wire.send("image " + binascii.b2a_base64(data, newline=False).decode())


def send_drawing(svg: bytes) -> None:
    """Send an SVG as a picture, where a library can draw it."""
    try:
        picture = __import__("cairosvg").svg2png(svg, background_color="white")
    except Exception:
        hand_over(svg, "svg", "cairosvg")
    else:
        send_picture(picture, "image/png")


def hand_over(content: bytes, extension: str, renderer: str = "") -> None:
    """Give the user a file. renderer is a package with which it would have been a picture."""
    path = f"/tmp/shown-{os.urandom(3).hex()}.{extension}"
    with open(path, "xb") as file:
        file.write(content)
    ctrbox_wire.send("file " + path)
    advice = f" To get a picture of it, install {renderer}." if renderer else ""
    ctrbox_wire.note(f"What was shown is in files, as {extension.upper()}, for the user to open.{advice}")


def display(*values: object, raw: bool = False, **_options: object) -> None:
    """Show each value, as IPython's function of this name does. With raw, each is a bundle of forms."""
    for value in values:
        if not ctrbox_run.show_picture(value):
            text, sent = show(value, value if raw else None)
            if not sent:
                print(text)


def adapt(module: Any) -> None:
    """Replace IPython's display, which shows nothing without a notebook."""
    module.display = display
