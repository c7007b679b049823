"""Athey and Imbens' honest tree for the mean of an outcome, as a scikit-learn regressor."""

from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from htefs_core import Array

from .criteria import COUNT, FIT, Criterion, compute_mean
from .pruning import grow_pruned
from .sampling import assign_folds, split_holdout, standardize_outcome
from .tree import Grower, to_column_major


class HonestRegressionTree(RegressorMixin, BaseEstimator):
    """A regression tree whose leaf means come from rows that had no part in choosing the splits.

    Args:
        estimation_share: The share of the rows that is kept for the leaf means.
        min_leaf_rows: The fewest training rows in a leaf.
        max_depth: The most splits from the root to a leaf. None sets no limit.
        folds: The folds of the cross-validation that prunes the tree.
        random_state: The seed that shares out the rows.

    Attributes:
        n_leaves_: The number of leaves.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "estimation_share": [Interval(Real, 0, 1, closed="neither")],
        "min_leaf_rows": [Interval(Integral, 2, None, closed="left")],
        "max_depth": [Interval(Integral, 0, None, closed="left"), None],
        "folds": [Interval(Integral, 2, None, closed="left")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        estimation_share: float = 0.5,
        min_leaf_rows: int = 10,
        max_depth: int | None = None,
        folds: int = 5,
        random_state: Any = 0,
    ) -> None:
        self.estimation_share = estimation_share
        self.min_leaf_rows = min_leaf_rows
        self.max_depth = max_depth
        self.folds = folds
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> HonestRegressionTree:
        self._validate_params()
        features, outcome = validate_data(self, X, y, dtype=float, y_numeric=True)
        outcome = outcome.astype(float)
        weights = _check_sample_weight(sample_weight, features, dtype=float, ensure_non_negative=True)
        rows = np.flatnonzero(weights)
        ranks = check_random_state(self.random_state).permutation(len(outcome))
        training, estimation = split_holdout(rows, ranks, self.estimation_share)
        grower = Grower.prepare(
            to_column_major(features),
            training,
            cells=np.zeros(len(outcome)),
            outcome=standardize_outcome(outcome, training),
            weight=weights / weights.mean(),
            mass=weights / weights.mean(),
            min_cell_rows=self.min_leaf_rows,
            max_depth=self.max_depth,
        )
        tree = grow_pruned(grower, training, assign_folds(training, ranks, self.folds), Criterion(FIT), len(estimation))
        self.tree_ = tree.keep_splits(tree.children(grower.sums(tree, estimation)[0, COUNT]).min(axis=0) > 0)
        self.n_leaves_ = len(self.tree_.splits) + 1
        # A tree without splits has chosen nothing, so it may use every row.
        means = compute_mean(grower.sums(self.tree_, estimation if self.n_leaves_ > 1 else rows), 0)
        self.means_ = outcome[training].mean() + (outcome[training].std() or 1.0) * means
        return self

    def predict(self, X: Any) -> Array:
        """The mean outcome in each row's leaf."""
        leaves = self.apply(X)
        return self.means_[leaves]

    def apply(self, X: Any) -> Array:
        """The number of each row's leaf."""
        check_is_fitted(self)
        return self.tree_.assign_leaves(to_column_major(validate_data(self, X, dtype=float, reset=False)))
