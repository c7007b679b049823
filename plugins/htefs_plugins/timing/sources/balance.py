"""Timing from each column's difference between the arms."""

from typing import ClassVar

import numpy as np
from attrs import frozen

from htefs_core import TREATMENT, Array, Problem, hookimpl

from ..evidence.associations import BALANCE_Z_THRESHOLD, compute_associations, describe_comparison
from ..evidence.beliefs import Beliefs
from ..evidence.fitted import FittedSource, Signal
from ..names.table import may_be_stratum, parse_table

# The densities are only rough in their tails.
MAX_LOG_RATIO = 4.0
# The share of affected columns that differ between the arms only as far as they track the outcome.
OUTCOME_PROXY_SHARE = 0.65
# The typical effect on the others, in standard deviations.
DIRECT_EFFECT_SCALE = 0.35
# The share of the pre-treatment columns of an observational study that are imbalanced.
CONFOUNDER_SHARE = 0.5
# The weights were fitted on undeclared trials, which rarely exceed this, and a declared trial can be flawed too.
MAX_P_RANDOMIZED = 0.9
# Doses and take-up correlate with the treatment more than this, and confounders rarely do.
MAX_CONFOUNDER_CORRELATION = 0.5


@frozen
class Balance(FittedSource):
    """In a trial, declared or not, takes a column that differs between the arms for an effect of the treatment.

    Args:
        weights: The log-odds of each signal. By default, those fitted on real and simulated studies.
    """

    name: ClassVar = "balance"

    def compute_signals(self, beliefs: Beliefs) -> dict[str, Signal]:
        problem = beliefs.problem
        associations, texts = compute_associations(problem), parse_table(problem)
        may_be_effect = np.array(
            [not may_be_stratum(texts[node]) and texts[node].marker_sign >= 0 for node in problem.columns], bool
        )
        log_ratio = np.clip(compute_effect_log_ratio(problem), -MAX_LOG_RATIO, MAX_LOG_RATIO * may_be_effect)
        # Unless the study is a trial, a pre-treatment column may be as imbalanced as an affected one.
        p_randomized = min(beliefs.p_randomized, MAX_P_RANDOMIZED)
        p_confounded = (1 - p_randomized) * CONFOUNDER_SHARE
        log_ratio -= np.log1p(p_confounded * np.expm1(log_ratio))
        excess = np.abs(associations.correlations[TREATMENT, 2:]) / MAX_CONFOUNDER_CORRELATION - 1

        def explain_imbalance(index: int) -> str:
            subject, z = associations.feature_phrases[index], abs(associations.imbalance[index])
            reason = f"{subject} differs {describe_comparison(problem)} by {z:.0f} standard errors"
            return "" if z < BALANCE_Z_THRESHOLD else reason + ", in a declared trial" * problem.randomized

        return {
            "imbalance in a trial": Signal(p_randomized * log_ratio, explain_imbalance),
            "treatment proxy": Signal(may_be_effect * np.maximum(excess, 0), explain_imbalance),
        }


def compute_effect_log_ratio(problem: Problem) -> Array:
    """The log density ratio of each column's imbalance in a trial: if it is affected, against if it is not."""
    associations = compute_associations(problem)
    z, correlations = associations.imbalance, associations.outcome_correlations
    information = associations.effective_row_count * problem.treatment.var()
    # A noisy copy of the outcome differs by its correlation times as much, and a related outcome by a little more.
    expected = correlations * associations.outcome_imbalance * (1.25 - 0.25 * np.abs(correlations))
    variance = 1 - correlations**2 + (0.2 * expected) ** 2 + 0.001 * information * (1 - np.abs(correlations))
    proxy = np.log(OUTCOME_PROXY_SHARE) + _compute_normal_log_density(z - expected, variance)
    direct = np.log1p(-OUTCOME_PROXY_SHARE) + _compute_t4_log_density(z, 1 + information * DIRECT_EFFECT_SCALE**2)
    return np.logaddexp(proxy, direct) - _compute_normal_log_density(z, 1.0)


def _compute_normal_log_density(x: Array, variance: Array | float) -> Array:
    return -0.5 * (x**2 / variance + np.log(2 * np.pi * variance))


def _compute_t4_log_density(x: Array, squared_scale: float) -> Array:
    return np.log(0.375) - 2.5 * np.log1p(x**2 / (4 * squared_scale)) - 0.5 * np.log(squared_scale)


@hookimpl
def htefs_timing() -> type[Balance]:
    return Balance
