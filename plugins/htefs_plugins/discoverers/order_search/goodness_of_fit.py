"""Whether a table looks like a sparse graph with additive noise, so that its scores can be trusted.

In survey and registry tables hidden common causes leave many weak links, and point masses at zero or unequal spreads
make one direction fit far better than the other for reasons that have nothing to do with time.
"""

from collections.abc import Iterable

import numpy as np

from htefs_plugins.shared.regression.balance import is_heteroscedastic
from htefs_plugins.shared.regression.screening import compute_min_strong_link

from .moves import BINARY, SMOOTH
from .search import Regression

VIOLATION_WEIGHT = 0.38


def compute_misfit(regressions: Iterable[Regression], correlation_density: float = 1.0) -> float:
    """The share of weak links, plus a multiple of the share of numeric columns that are coarse or heteroscedastic."""
    links: list[bool] = []
    violations: list[float] = []
    for regression in regressions:
        links += find_weak_links(regression)
        if (kind := regression.data.kinds[regression.equation]) != BINARY:
            coarse, has_unequal_variance = bool(kind != SMOOTH), _is_heteroscedastic(regression)
            # A point mass at one end is heteroscedastic in any graph, so the second violation counts for less.
            violations.append(
                VIOLATION_WEIGHT * ((coarse or has_unequal_variance) + (coarse and has_unequal_variance) / 2)
            )
    return sum(links) / (len(links) + 2) + correlation_density * sum(violations) / (len(violations) + 0.5)


def find_weak_links(regression: Regression) -> list[bool]:
    """For each parent, whether its partial correlation is small, or barely above what chance allows."""
    data, terms = regression.data, regression.terms
    gains = regression.coefficients**2 / np.diag(np.linalg.inv(data.gram[np.ix_(terms, terms)]))
    shares = gains / (gains + regression.unexplained)
    minimum = compute_min_strong_link(data.terms.shape[1])
    return [
        bool(shares[data.node_masks[terms] == node_mask].sum() < minimum)
        for node_mask in np.unique(data.node_masks[terms])
    ]


def _is_heteroscedastic(regression: Regression) -> bool:
    data, terms = regression.data, regression.terms
    return is_heteroscedastic(regression.compute_residuals(), data.terms[terms], data.gram[np.ix_(terms, terms)])
