from typing import ClassVar

import numpy as np
from attrs import frozen

from htefs_core import Array, hookimpl
from htefs_plugins.shared.graphs.pairwise import PairwiseOrienter


def _compute_regression_error(cause: Array, effect: Array) -> float:
    """The mean squared error of effect = c0 + c1 * cause³, which is the regression that cdt uses."""
    (cube_variance, covariance), (_, variance) = np.cov(cause * cause * cause, effect, ddof=0)
    return float(variance - covariance**2 / cube_variance)


@frozen
class RECI(PairwiseOrienter):
    """The cause is the variable that predicts the other with less error, once both are scaled to [0, 1]."""

    citation: ClassVar = "Blöbaum et al. (2018). Cause-effect inference by comparing regression errors. AISTATS."

    def score(self, a: Array, b: Array) -> float:
        a, b = ((values - values.min()) / np.ptp(values) for values in (a, b))
        return _compute_regression_error(b, a) - _compute_regression_error(a, b)


@hookimpl
def htefs_orienter() -> type[RECI]:
    return RECI
