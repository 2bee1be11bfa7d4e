"""Makes plotly and altair offer what they would offer a notebook, and show their charts without a browser."""

from __future__ import annotations

import importlib.util
from typing import Any

import ctrbox_display


def adapt(module: Any) -> None:
    """Adapt either library."""
    chart = module.BaseFigure if module.__name__.startswith("plotly") else module.TopLevelMixin
    chart.show = lambda self, *_args, **_options: ctrbox_display.display(self)
    if module.__name__.startswith("plotly"):
        chart._repr_mimebundle_, chart._ctrbox_renderer = plotly_bundle, "kaleido and, with apt, chromium"
    else:
        chart._repr_mimebundle_, chart._ctrbox_renderer = altair_bundle, "vl-convert-python"


def plotly_bundle(figure: Any, *_args: object, **_options: object) -> dict[str, object]:
    """Return a picture where kaleido can draw one, and else a page that needs no network."""
    try:
        return {"image/png": figure.to_image(format="png")}
    except Exception:
        return {"text/html": figure.to_html(include_plotlyjs=True)}


def altair_bundle(chart: Any, *_args: object, **_options: object) -> dict[str, object]:
    """Return a picture where vl-convert can draw one, and else a page."""
    if importlib.util.find_spec("vl_convert"):
        return {"image/png": __import__("vl_convert").vegalite_to_png(chart.to_dict())}
    return {"text/html": chart.to_html()}
