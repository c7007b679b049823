"""Timing from the distribution of each column's values."""

from typing import ClassVar

import numpy as np
from attrs import frozen

from htefs_core import hookimpl
from htefs_plugins.shared.regression.balance import compute_missing_fractions

from ..evidence.beliefs import Beliefs
from ..evidence.fitted import FittedSource, Signal
from ..evidence.shifts import score_shifts

# The log likelihood ratio that arises by chance.
SHIFT_MARGIN = 2.0
MIN_STATED_MISSING_SHARE = 0.02
SHIFT_REASON = "it fits better as shifted by the treatment than as a cause of it"


@frozen
class Shape(FittedSource):
    """Looks for missing values, which loss to follow-up leaves, and for noise that the treatment only shifts.

    Args:
        weights: The log-odds of each signal. By default, those fitted on real and simulated studies.
    """

    name: ClassVar = "shape"

    def compute_signals(self, beliefs: Beliefs) -> dict[str, Signal]:
        problem = beliefs.problem
        shares = problem.memo("missing shares", lambda: compute_missing_fractions(problem))

        def explain_missing_values(index: int) -> str:
            return f"{shares[index]:.0%} of it is missing" if shares[index] > MIN_STATED_MISSING_SHARE else ""

        return {
            "missing values": Signal(beliefs.baseline_discount * (shares > 0), explain_missing_values),
            "shift": Signal(np.log1p(np.maximum(score_shifts(beliefs) - SHIFT_MARGIN, 0)), lambda _: SHIFT_REASON),
        }


@hookimpl
def htefs_timing() -> type[Shape]:
    return Shape
