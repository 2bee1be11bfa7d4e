"""Keeps joblib, and LightGBM through it, to the sandbox's CPU limit."""

import os
from typing import Any


def adapt(module: Any) -> None:
    """Preset joblib's count of physical cores. It would otherwise count the host's."""
    module.physical_cores_cache = os.cpu_count()
