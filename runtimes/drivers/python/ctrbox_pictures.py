"""Sends PIL images to the caller, small enough for a reply."""

from __future__ import annotations

import binascii
import io
import sys
from typing import Any

import ctrbox_wire

MAX_SIDE = 1500
MAX_BYTES = 400_000


def adapt(module: Any) -> None:
    """Make Image.show send the image: a sandbox has no viewer."""

    def show(self: Any, title: str | None = None) -> None:  # noqa: ARG001  # Callers may name it.
        send(self)

    module.Image.show = show


def show_value(value: object) -> bool:
    """Send a value that is an image, and say whether it is."""
    if is_image := isinstance(value, sys.modules["PIL.Image"].Image):
        send(value)
    return is_image


def send(image: Any) -> None:
    """Send the image as a PNG, or as a JPEG where that is too large."""
    if not (image.width and image.height):
        return
    image = displayable(image)
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    data = encode(image, "PNG")
    if len(data) > MAX_BYTES:
        flat = sys.modules["PIL.Image"].new("RGB", image.size, "white")
        flat.paste(image, mask=image if image.mode == "RGBA" else None)
        while len(data := encode(flat, "JPEG", quality=85)) > MAX_BYTES:
            flat.thumbnail((max(flat.size) * 3 // 4,) * 2)
    send_encoded(data)


def send_encoded(data: bytes) -> None:
    """Send a PNG or JPEG as it is."""
    ctrbox_wire.send("image " + binascii.b2a_base64(data, newline=False).decode())


def displayable(image: Any) -> Any:
    """Return a copy with eight bits a channel. Deeper values are stretched over that range."""
    if image.mode.startswith(("I", "F")):
        image = image.convert("F")
        low, high = image.getextrema()
        if high > low:
            scale = 255 / (high - low)
            image = image.point(lambda value: value * scale + -low * scale)
        return image.convert("L")
    return image.convert("RGBA" if image.mode in ("RGBA", "LA", "PA") or "transparency" in image.info else "RGB")


def encode(image: Any, kind: str, **options: object) -> bytes:
    """Return the image as a file's bytes."""
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()
