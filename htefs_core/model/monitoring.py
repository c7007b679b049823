"""What the monitors stored of the fitted rows, and their verdict on new ones."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from attrs import frozen

from ..data.problem import Array, Problem
from ..errors import describe_error
from ..plugin_api.monitor import Monitor
from ..plugin_api.registry import installed
from ..plugin_api.validation import guarded

type Profiles = Mapping[str, Mapping[str, Any]]
"""By the name of the monitor."""

log = logging.getLogger("htefs")


def compute_profiles(problem: Problem, kept: Sequence[int]) -> Profiles:
    profiles = {}
    for name in installed("monitor"):
        with _skip_on_failure(name):
            profiles[name] = guarded("monitor", name).profile(problem, kept)
    return profiles


@frozen(eq=False)
class DriftMonitors:
    """Compares new rows with the fitted ones. It can be sent to another process."""

    profiles: Profiles
    monitors: Mapping[str, Monitor]

    @classmethod
    def from_profiles(cls, profiles: Profiles) -> DriftMonitors:
        monitors = {}
        for name in profiles:
            with _skip_on_failure(name):
                monitors[name] = guarded("monitor", name)
        return cls(profiles, monitors)

    def sums(self, features: Array) -> dict[str, Array]:
        """NaN for a monitor that fails, which then spoils its total."""
        sums = dict.fromkeys(self.monitors, np.array(np.nan))
        for name, monitor in self.monitors.items():
            with _skip_on_failure(name):
                sums[name] = monitor.sums(self.profiles[name], features)
        return sums

    def warnings(self, sums: Mapping[str, Array]) -> list[str]:
        result: list[str] = []
        for name, total in sums.items():
            with _skip_on_failure(name):
                if not np.isnan(total).any():
                    result += self.monitors[name].warnings(self.profiles[name], total)
        return result


@contextmanager
def _skip_on_failure(name: str) -> Iterator[None]:
    """A check that cannot run must not cost the fit or the scores."""
    try:
        yield
    except Exception as error:
        log.warning("The check of new rows by the monitor %r is left out. %s", name, describe_error(error))
