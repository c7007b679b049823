"""Columns with many levels: fixed effects where the levels bear on the treatment, and random effects otherwise."""

import numpy as np
from attrs import frozen
from scipy.special import expit

from htefs_core import Array, Problem
from htefs_plugins.shared.basis_regression.logistic import MAX_LOG_ODDS
from htefs_plugins.shared.basis_regression.terms import Basis
from htefs_plugins.shared.levels import get_unpooled_values

from .design_matrix import NuisanceDesignMatrix

# Levels count as confounders when their shares of treated rows are overdispersed by this z-score.
OVERDISPERSION_Z, TRIAL_OVERDISPERSION_Z = 1.5, 3.0
SWEEPS = 12
# In smaller levels a row's own outcome weighs so much in its fixed effect that errors are clustered by level.
SMALL_LEVEL = 20


@frozen(eq=False)
class Levels:
    """The codes of the pooled columns among a table's."""

    table: NuisanceDesignMatrix
    fixed: dict[int, Array]
    random: dict[int, Array]

    @classmethod
    def from_log_odds(cls, table: NuisanceDesignMatrix, odds: Array) -> Levels:
        """`odds` are the log odds of treatment given the other columns."""
        columns = table.problem.columns
        pooled = {node: get_unpooled_values(table.problem, node) for node in table.columns if columns[node].pooled}
        residuals = (table.problem.treatment - expit(odds)) * (table.weights > 0) if pooled else odds
        minimum = TRIAL_OVERDISPERSION_Z if table.problem.randomized else OVERDISPERSION_Z
        fixed = {node: codes for node, codes in pooled.items() if _test_overdispersion(codes, residuals) > minimum}
        return cls(table, fixed, {node: codes for node, codes in pooled.items() if node not in fixed})

    @property
    def cluster_node(self) -> int | None:
        """The column with the finest fixed effects, if its levels are small enough to cluster by."""
        small = [node for node, codes in self.fixed.items() if len(codes) < SMALL_LEVEL * (codes.max() + 1)]
        return max(small, key=lambda node: self.fixed[node].max(), default=None)

    @property
    def clusters(self) -> Array | None:
        return None if self.cluster_node is None else self.fixed[self.cluster_node]

    def extend_offsets(self, offsets: Array, parent: Problem) -> Array:
        """Split per-row `offsets` into level effects by backfitting, and sum those for the rows of `parent`."""
        columns, weights, extended = self.fixed | self.random, self.table.weights, np.zeros(parent.n_rows)
        for node, codes in [*columns.items()] * (SWEEPS if len(columns) > 1 else 1):
            parent_codes = get_unpooled_values(parent, node)
            sums, sizes = (
                np.bincount(codes, values, parent_codes.max() + 1) for values in (weights * offsets, weights)
            )
            effects = sums / np.where(sizes > 0, sizes, 1)
            offsets = offsets - effects[codes]
            extended += effects[parent_codes]
        return extended

    def add_level_intercepts(self, odds: Array) -> Array:
        """Add an intercept for each level, so that its propensities add up to its number of treated rows."""
        treatment, weights = self.table.problem.treatment, self.table.weights
        for codes in [*self.fixed.values()] * SWEEPS:
            propensity = expit(odds)
            information = np.bincount(codes, weights * propensity * (1 - propensity)) + 1e-12
            step = np.bincount(codes, weights * (treatment - propensity)) / information
            odds = (odds + step.clip(-1.5, 1.5)[codes]).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)
        return odds

    def fit_intercepts(self) -> Array | float:
        """Each row's fixed effects in a regression of the outcome on the lines of the inputs and the treatment."""
        if not self.fixed:
            return 0.0
        table, dictionary, outcome = self.table, self.table.sample.dictionary, self.table.problem.outcome
        columns = [
            *(table.problem.features[:, j] for j in table.problem.positions(table.columns)),
            table.problem.treatment,
        ]
        lines = [
            (Basis.from_terms([(dictionary.get_line(j)._replace(input=0),)]), columns[j][None])
            for j in dictionary.indices
        ]
        within = np.empty((len(lines), len(outcome)), np.float32)
        for row, (basis, values) in zip(within, lines, strict=True):
            row[:] = self._remove_level_means(basis(values)[0]) * np.sqrt(table.weights)
        links = within @ (self._remove_level_means(outcome) * np.sqrt(table.weights)).astype(np.float32)
        slopes = np.linalg.lstsq((within @ within.T).astype(float), links, rcond=1e-6)[0]
        rest = outcome - sum(slope * basis(values)[0] for slope, (basis, values) in zip(slopes, lines, strict=True))
        return rest - self._remove_level_means(rest)

    def explain_residuals(self, residuals: Array) -> Array | float:
        """The part of the outcome's residuals that the levels explain. A random effect leaves out the row itself."""
        explained, weights = residuals - self._remove_level_means(residuals) if self.fixed else 0.0, self.table.weights
        for codes in self.random.values():
            left = residuals - explained
            sizes, sums = np.bincount(codes, weights), np.bincount(codes, weights * left)
            pairs = sizes @ sizes - weights @ weights
            between = (sums @ sums - weights**2 @ left**2) / max(pairs, 1.0)
            if between > 0 and self.table.problem.groups is None:
                noise = max(np.average(left**2, weights=weights) - between, 0.01 * between)
                explained = explained + (sums[codes] - weights * left) / (sizes[codes] - weights + noise / between)
        return explained

    def _remove_level_means(self, values: Array) -> Array:
        """Less the means of the levels, by alternating projections."""
        weights = self.table.weights
        for codes in [*self.fixed.values()] * (SWEEPS if len(self.fixed) > 1 else 1):
            values = values - (np.bincount(codes, weights * values) / (np.bincount(codes, weights) + 1e-300))[codes]
        return values


def _test_overdispersion(codes: Array, residuals: Array) -> float:
    """The score test, as a normal deviate, for residuals that are correlated within levels."""
    sums, squares, fourths = (np.bincount(codes, residuals**power) for power in (1, 2, 4))
    scale = 1 / np.sqrt(np.maximum(np.bincount(codes), 1))
    return float(scale @ (sums**2 - squares) / np.sqrt(2 * scale**2 @ (squares**2 - fourths) + 1e-300))
