"""Functions and modules that plugins provide to the core, loaded on first use from the entry points `htefs.services`.

services.pyi lists them, with their types.
"""

from functools import cache
from importlib.metadata import distribution
from typing import Any


@cache
def __getattr__(name: str) -> Any:
    if not name.startswith("_"):
        for entry_point in distribution("htefs").entry_points.select(group="htefs.services", name=name):
            return entry_point.load()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
