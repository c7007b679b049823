"""The correlations of the columns with the treatment, the outcome and one another."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from attrs import frozen

from htefs_core import OUTCOME, TREATMENT, Array, Column, Problem
from htefs_plugins.shared.dose import has_dose
from htefs_plugins.shared.regression.balance import compute_design_effect, get_stacked_indices

from .winsorized import winsorize_problem

# The correlation with the outcome that is as informative as an imbalance of one standard error.
CORRELATION_PER_STANDARD_ERROR = 0.15
MAX_CORRELATION = 0.999
BALANCE_Z_THRESHOLD = 2.0


@frozen(eq=False, slots=False)
class Associations:
    """Arrays follow the order of `problem.columns`. Each column is represented by its most informative feature."""

    correlations: Array
    """Of the treatment, the outcome and then the columns."""
    effective_row_count: float
    feature_phrases: Sequence[str]
    """The representing feature, as the subject of a sentence."""

    @cached_property
    def imbalance(self) -> Array:
        """The signed difference between the arms, in standard errors."""
        return self._compute_z(self.correlations[TREATMENT, 2:])

    @cached_property
    def outcome_imbalance(self) -> float:
        return float(self._compute_z(self.correlations[TREATMENT, OUTCOME]))

    @property
    def has_balanced_column(self) -> bool:
        return bool((np.abs(self.imbalance) < BALANCE_Z_THRESHOLD).any())

    @property
    def outcome_correlations(self) -> Array:
        """Within the arms."""
        return self._within_arms[0, 1:]

    @property
    def treatment_correlations_given_outcome(self) -> Array:
        (with_treatment, with_outcome), between = self.correlations[:2, 2:], self.correlations[TREATMENT, OUTCOME]
        variances = np.maximum((1 - with_outcome**2) * (1 - between**2), 1e-6)
        return (with_treatment - with_outcome * between) / np.sqrt(variances)

    @property
    def column_correlations(self) -> Array:
        """Within the arms, with zeros on the diagonal."""
        return self._within_arms[1:, 1:]

    @cached_property
    def _within_arms(self) -> Array:
        with_treatment = self.correlations[TREATMENT, 1:]
        scale = np.sqrt(np.maximum(1 - with_treatment**2, 1e-6))
        partial = (self.correlations[1:, 1:] - np.outer(with_treatment, with_treatment)) / np.outer(scale, scale)
        np.fill_diagonal(partial, 0)
        return np.clip(partial, -MAX_CORRELATION, MAX_CORRELATION)

    def _compute_z(self, correlations: Array) -> Array:
        return np.arctanh(np.clip(correlations, -MAX_CORRELATION, MAX_CORRELATION)) * np.sqrt(self.effective_row_count)


def compute_associations(problem: Problem) -> Associations:
    return problem.memo("associations", lambda: _compute_associations(problem))


def compute_effective_row_count(problem: Problem) -> float:
    """Kish's effective sample size, divided by the design effect of the groups."""
    weighting_effect = 1.0 if problem.weights is None else float(np.mean(problem.weights**2))
    return problem.n_rows / weighting_effect / compute_design_effect(problem)


def _compute_associations(problem: Problem) -> Associations:
    gram, row_count = winsorize_problem(problem).moments.correlations, compute_effective_row_count(problem)
    with_outcome = gram[OUTCOME] - gram[TREATMENT] * gram[TREATMENT, OUTCOME]
    scores = row_count * gram[TREATMENT] ** 2 + (with_outcome / CORRELATION_PER_STANDARD_ERROR) ** 2
    spans = list(get_stacked_indices(problem, list(problem.columns)).values())
    offsets = [int(np.argmax(scores[span])) for span in spans]
    indices = [TREATMENT, OUTCOME, *(span[offset] for span, offset in zip(spans, offsets, strict=True))]
    correlations = gram[np.ix_(indices, indices)]
    # The largest of several imbalances is inflated by selection.
    inflation = 2 * np.log([len(span) for span in spans]) / row_count
    raw = correlations[TREATMENT, 2:]
    correlations[TREATMENT, 2:] = correlations[2:, TREATMENT] = np.sign(raw) * np.sqrt((raw**2 - inflation).clip(0))
    # A pooled column's features are averages of the treatment and the outcome, so their correlations are artefacts.
    pooled = 2 + np.flatnonzero([column.pooled for column in problem.columns.values()])
    correlations[pooled] = correlations[:, pooled] = 0
    np.fill_diagonal(correlations, 1)
    return Associations(
        correlations, row_count, list(map(_describe_feature, problem.columns.values(), offsets, strict=True))
    )


def describe_comparison(problem: Problem) -> str:
    """What an imbalance compares."""
    return "between lower and higher doses" if has_dose(problem) else "between the arms"


def _describe_feature(column: Column, offset: int) -> str:
    if column.kind == "categorical":
        return "one of its levels"
    return "whether it is missing" if offset else "it"
