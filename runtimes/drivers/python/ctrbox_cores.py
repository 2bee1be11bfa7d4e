"""Keeps joblib, and LightGBM through it, to the sandbox's CPU limit."""

import os
from typing import Any


def adapt(module: Any) -> None:
    """Answer for the physical cores, which joblib would count on the host."""
    module.physical_cores_cache = os.cpu_count()
