"""Sends matplotlib's figures to the caller: those shown, and those still open when a call ends."""

from __future__ import annotations

import functools
import io
import sys
import weakref
from typing import Any

import ctrbox_fonts
import ctrbox_pictures
import ctrbox_wire

# More would not fit in a reply, and each takes time to draw.
MAX_FIGURES = 8

pyplot: Any = None
# Showing closes a figure, so that the next plot starts a new one. savefig may still want it.
last_shown: Any = None
shown_in_call: weakref.WeakSet[Any] = weakref.WeakSet()


def adapt(module: Any) -> None:
    """Make show send the figures, whatever the backend."""
    global pyplot
    pyplot = module
    real_savefig = module.savefig

    @functools.wraps(real_savefig)
    def savefig(*args: object, **options: object) -> object:
        closed = last_shown is not None and (not module.get_fignums() or is_blank(module.gcf()))
        return (last_shown.savefig if closed else real_savefig)(*args, **options)

    def show_figure(self: Any, *_args: object, **_options: object) -> None:
        send(self)

    module.savefig = savefig
    module.show = show
    module.Figure.show = show_figure
    ctrbox_fonts.adapt()


def show(*_args: object, **_options: object) -> None:
    """Send every open figure, and close it."""
    numbers = pyplot.get_fignums()
    for number in numbers[:MAX_FIGURES]:
        try:
            send(pyplot.figure(number))
        except Exception as error:
            ctrbox_wire.note(f"Figure {number} could not be drawn: {type(error).__name__}: {str(error).strip()[:300]}")
    if len(numbers) > MAX_FIGURES:
        ctrbox_wire.note(f"Only the first {MAX_FIGURES} of {len(numbers)} open figures were drawn.")
        pyplot.close("all")


def end_call() -> None:
    """Send the figures that are still open."""
    show()
    shown_in_call.clear()
    ctrbox_fonts.note_missing()


def is_blank(figure: Any) -> bool:
    """Say whether the figure holds only its background."""
    return len(figure.get_children()) <= 1


def show_value(value: object) -> bool:
    """Send a value that is a figure, and say whether it is."""
    if isinstance(value, pyplot.Figure) and value not in shown_in_call:
        send(value)
    return isinstance(value, pyplot.Figure)


def send(figure: Any) -> None:
    """Close the figure, and send it unless it is blank."""
    global last_shown
    pyplot.close(figure)
    if is_blank(figure):
        return
    shown_in_call.add(figure)
    last_shown = figure
    file = io.BytesIO()
    dpi = min(figure.dpi, ctrbox_pictures.MAX_SIDE / max(figure.get_size_inches()))
    figure.savefig(file, format="png", dpi=dpi, bbox_inches="tight")
    data = file.getvalue()
    image = sys.modules["PIL.Image"].open(io.BytesIO(data))
    if len(data) <= ctrbox_pictures.MAX_BYTES and max(image.size) <= ctrbox_pictures.MAX_SIDE:
        ctrbox_pictures.send_encoded(data)
    else:
        ctrbox_pictures.send(image)
