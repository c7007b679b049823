"""The two arms of a problem, weighted so that they can be compared within any subgroup."""

from typing import NamedTuple

import numpy as np
from attrs import frozen

from htefs_core import Array, InputError, Problem, Selection
from htefs_plugins.shared.nuisance import Mean, doubly_robust, mean_of
from htefs_plugins.shared.regression.moments import get_row_weights

from .tree import to_column_major

MIN_UNITS = 2
"""An arm with fewer independent rows or groups than this has no variance."""


class Difference(NamedTuple):
    """An estimated effect, with its standard error and degrees of freedom."""

    effect: float
    error: float
    freedom: float
    control: int
    treated: int


@frozen(eq=False)
class Arms:
    """Each array covers all of the problem's rows."""

    modifiers: tuple[int, ...]
    """The columns that a tree may split on."""
    columns: Array
    """Their features, by rows."""
    arm: Array
    outcome: Array
    mass: Array
    """How much the row counts in the population."""
    arm_probability: Array
    """Of the arm that the row is in."""
    groups: Array | None
    ranks: Array
    """The order in which rows are dealt out."""
    rows: Array
    """The rows that count at all: those where both arms occur."""
    population: str

    @classmethod
    def from_problem(cls, problem: Problem, selection: Selection, adjust: str) -> Arms:
        mass, outcome, groups, population = get_row_weights(problem), problem.outcome, problem.groups, "all rows"
        propensity: Array | float = float(np.average(problem.treatment, weights=mass))
        if selection.adjusters and adjust != "none" and not (problem.randomized and adjust != "augmented"):
            scores = doubly_robust(problem, selection.adjusters)
            mass = scores.weights / scores.weights[scores.weights > 0].mean()
            propensity, groups, population = scores.propensity, scores.groups, scores.population
            if adjust != "weights":
                # With this baseline taken away, the weighted difference of means is the doubly robust estimate.
                control, treated = scores.expected.T
                extra_effect = treated - control - np.average(treated - control, weights=mass)
                outcome = outcome - control - (1 - propensity) * extra_effect
        arm, rows = problem.treatment.astype(np.intp), np.flatnonzero(mass)
        # A pooled column's features are averages of the outcome and the treatment, so no split on them is honest.
        modifiers = tuple(node for node in selection.modifiers if not problem.columns[node].pooled)
        columns, ranks = to_column_major(problem.matrix(modifiers)), problem.folds(problem.n_rows)
        probability = np.where(arm, propensity, 1 - propensity)
        arms = cls(modifiers, columns, arm, outcome, mass, probability, groups, ranks, rows, population)
        if not arms.can_compare(rows):
            units = "rows" if problem.groups is None else "groups"
            raise InputError(
                f"A tree needs {MIN_UNITS} {units} in each arm that could as well have been in the other, and there "
                f"are fewer. Check whether a column determines {problem.treatment_label!r}."
            )
        return arms

    @property
    def weight(self) -> Array:
        return self.mass / self.arm_probability

    def can_compare(self, rows: Array) -> bool:
        """Whether these rows give an effect and its variance."""
        arms = (rows[self.arm[rows] == arm] for arm in (0, 1))
        return all(len(part if self.groups is None else np.unique(self.groups[part])) >= MIN_UNITS for part in arms)

    def transform_outcome(self, baseline: float) -> Array:
        """Y*, whose mean is the effect. Without a baseline near the outcome's mean, its variance would grow with it."""
        return (self.outcome - baseline) * (2 * self.arm - 1) / self.arm_probability

    def estimate_difference(self, rows: Array) -> Difference:
        """The difference between the arms' weighted means, with Welch's degrees of freedom."""
        parts = [rows[self.arm[rows] == arm] for arm in (0, 1)]
        means = [self._estimate_mean(part, self.outcome[part], self._compute_weights(part)) for part in parts]
        variances = np.array([mean.standard_error**2 for mean in means]) + 1e-150
        degrees_of_freedom = 1 / np.sum((variances / variances.sum()) ** 2 / [mean.freedom for mean in means])
        error = np.sqrt(variances.sum())
        if self.groups is not None and np.intersect1d(*(self.groups[part] for part in parts)).size:
            # The two means share groups, so their errors do not simply add.
            scores = [
                sign
                * (self.outcome[part] - mean.value)
                / self.arm_probability[part]
                / self._compute_weights(part).sum()
                for sign, part, mean in zip((-1, 1), parts, means, strict=True)
            ]
            both = np.concatenate(parts)
            joint = self._estimate_mean(both, np.concatenate(scores) * self.mass[both].sum(), self.mass[both])
            error, degrees_of_freedom = joint.standard_error, min(degrees_of_freedom, joint.freedom)
        return Difference(means[1].value - means[0].value, error, degrees_of_freedom, len(parts[0]), len(parts[1]))

    def estimate_transformed_mean(self, transformed: Array, rows: Array) -> Difference:
        """The effect as the mean of a transformed outcome."""
        mean, treated = self._estimate_mean(rows, transformed[rows], self.mass[rows]), int(self.arm[rows].sum())
        return Difference(mean.value, mean.standard_error, mean.freedom, len(rows) - treated, treated)

    def _compute_weights(self, rows: Array) -> Array:
        return self.mass[rows] / self.arm_probability[rows]

    def _estimate_mean(self, rows: Array, values: Array, weights: Array) -> Mean:
        return mean_of(values, weights, None if self.groups is None else self.groups[rows])
