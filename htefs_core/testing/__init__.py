"""Conformance checks for plugins of every kind. In a plugin's own tests: `check_plugin("scorer", "my-risk")`."""

from .case import Case, easy_case
from .conformance import ConformanceError, NeedsParametersError, check_plugin

__all__ = ["Case", "ConformanceError", "NeedsParametersError", "check_plugin", "easy_case"]
