"""Student's and Fieller's intervals."""

import math
from typing import Any

from htefs_core import Average


def compute_student_quantile(freedom: Any, alpha: float = 0.05) -> Any:
    """The half-width of an interval in standard errors, for one number of degrees of freedom or an array."""
    from scipy.special import stdtrit  # slow to import, and a saved model seldom needs it

    return stdtrit(freedom, 1 - alpha / 2)


def compute_fieller_interval(average: Average, alpha: float = 0.05) -> tuple[float, float]:
    """It is Student's for a known denominator, and has no ends for one that may be 0."""
    critical, limit = float(compute_student_quantile(average.freedom, alpha)), average.limit
    uncertainty = critical * average.denominator_error
    if uncertainty >= 1 or math.isinf(average.standard_error):
        return -limit, limit
    tilt, scale = uncertainty * average.correlation, critical * average.standard_error / (1 - uncertainty**2)
    centre, margin = average.value - scale * tilt, scale * math.sqrt(1 - uncertainty**2 + tilt**2)
    return max(centre - margin, -limit), min(centre + margin, limit)
