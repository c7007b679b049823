"""The weighted mean as a linear score."""

from htefs_core import Array, LinearScore
from htefs_plugins.shared.variance import Mean, solve_score


def mean_of(values: Array, weights: Array, groups: Array | None = None) -> Mean:
    """A weighted mean, with a standard error that is clustered by `groups`."""
    return solve_score(LinearScore.from_values(values, weights, groups))
