"""Timing from each column's similarity to the outcome."""

from typing import ClassVar

import numpy as np
from attrs import frozen

from htefs_core import OUTCOME, Array, Problem, hookimpl
from htefs_plugins.shared.regression.balance import get_stacked_indices

from ..evidence.associations import compute_associations
from ..evidence.beliefs import Beliefs
from ..evidence.fitted import FittedSource, Signal
from ..evidence.winsorized import winsorize_problem
from ..names.table import parse_table

MIN_STATED_CORRELATION = 0.15
# The partial correlation with the treatment that halves the evidence.
PARTIAL_CORRELATION_SCALE = 0.2
# As a share of the outcome's range: the mismatch at which the similarity of two ranges falls to 1 / e.
RANGE_MISMATCH_SCALE = 0.15


@frozen
class Outcome(FittedSource):
    """Takes a column for post-treatment if it looks like another measurement of the outcome.

    Args:
        weights: The log-odds of each signal. By default, those fitted on real and simulated studies.
    """

    name: ClassVar = "outcome"

    def compute_signals(self, beliefs: Beliefs) -> dict[str, Signal]:
        problem, discount = beliefs.problem, beliefs.baseline_discount
        associations, texts = compute_associations(problem), parse_table(problem)
        correlations = associations.outcome_correlations
        strength = np.sqrt(np.maximum(correlations**2 - 1 / associations.effective_row_count, 0))
        # An effect of the outcome is independent of the treatment given the outcome, and a confounder is not.
        strength /= 1 + (associations.treatment_correlations_given_outcome / PARTIAL_CORRELATION_SCALE) ** 2
        # The outcome's own baseline has its range too. Only a name can exempt that, and only a trial can spare it.
        similarity = compute_range_similarity(problem) * [texts[node].is_informative for node in problem.columns]

        def explain_correlation(index: int) -> str:
            subject = associations.feature_phrases[index]
            reason = f"{subject} correlates with the outcome at {correlations[index]:.1f} within the arms"
            return reason if strength[index] > MIN_STATED_CORRELATION else ""

        return {
            # Where no column is balanced, one latent cause of them all explains their correlations with the outcome.
            "correlation": Signal(associations.has_balanced_column * discount * strength, explain_correlation),
            "same range in a trial": Signal(
                beliefs.p_randomized * discount * similarity,
                lambda index: "it has the outcome's range" if similarity[index] > 0.5 else "",
            ),
        }


def compute_range_similarity(problem: Problem) -> Array:
    """1 for a continuous column whose winsorized range is the outcome's, and near 0 for most."""
    table, spans = winsorize_problem(problem), get_stacked_indices(problem, list(problem.columns))
    bounds = np.column_stack([table.low, table.high])
    bounds = np.where(np.isfinite(bounds), bounds, table.median)
    # Standardization gives every column the same range.
    is_standardized = abs(problem.outcome.mean()) < 0.1 and abs(problem.outcome.std() - 1) < 0.1
    if problem.kind(OUTCOME) == "binary" or is_standardized or not np.ptp(bounds[OUTCOME]):
        return np.zeros(len(spans))
    mismatch = np.abs(bounds[[span[0] for span in spans.values()]] - bounds[OUTCOME]).sum(axis=1)
    is_continuous = [column.kind == "continuous" for column in problem.columns.values()]
    return is_continuous * np.exp(-mismatch / np.ptp(bounds[OUTCOME]) / RANGE_MISMATCH_SCALE)


@hookimpl
def htefs_timing() -> type[Outcome]:
    return Outcome
