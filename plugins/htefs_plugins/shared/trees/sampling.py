"""Sharing rows out between growing, validating and estimating.

Rows are dealt by rank: a place in a shuffled order. Where that order runs through one arm and then the other, every
part gets its share of both, and rows with the same rank stay together.
"""

import numpy as np

from htefs_core import Array
from htefs_plugins.shared.levels import encode_levels
from htefs_plugins.shared.regression.moments import Standardiser


def split_holdout(rows: Array, ranks: Array, share: float) -> tuple[Array, Array]:
    """The rows that remain, and an evenly spread `share` of them."""
    index = encode_levels(ranks[rows])
    taken = np.floor((index + 1) * share) > np.floor(index * share)
    return rows[~taken], rows[taken]


def assign_folds(rows: Array, ranks: Array, count: int) -> Array:
    """A fold number for each of `rows`."""
    return encode_levels(ranks[rows]) % count


def standardize_outcome(outcome: Array, rows: Array) -> Array:
    """The outcome in the units of `rows`, so that no other row has a say in the tree."""
    return Standardiser.from_features(outcome[rows])(outcome)
