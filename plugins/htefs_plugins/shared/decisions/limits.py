"""What a result identifies: its scores, the columns that may define subgroups, and the range of its estimates."""

from collections.abc import Hashable

import numpy as np
from scipy.special import expm1, xlog1py

from htefs_core import Array, DesignScore, InputError, LinearScore, Problem, Result
from htefs_plugins.shared.dose import has_dose

from .arms import compute_arm_scores


def find_baseline_node(result: Result, label: Hashable) -> int:
    """The node of a column that the user wants the effect by. One that follows the treatment is refused."""
    if label in result.prepared.unusable:
        raise InputError(f"The effect cannot be given by {label!r}: {result.prepared.unusable[label]}.")
    node = next(node for node, column in result.problem.columns.items() if column.label == label)
    verdict = result.selection.verdicts.get(node)
    if node in result.problem.post or (verdict and verdict.role == "post-treatment"):
        raise InputError(
            f"The effect cannot be given by {label!r}, which follows the treatment: the treated and the controls "
            "who share one of its values are not alike. If it was measured before, say so with --pre or pre=."
        )
    return node


def adjust_p_values(p_values: Array) -> Array:
    """The Holm-Šidák adjustment for the number of tests. A test that could not be made is NaN, and does not count."""
    order = np.argsort(p_values)
    remaining = np.isfinite(p_values).sum() - np.arange(len(order))
    return np.maximum.accumulate(-expm1(xlog1py(remaining, -p_values[order])))[np.argsort(order)]


def has_arm_means(problem: Problem) -> bool:
    """False where a design's pseudo-outcome means something only as a difference between the arms."""
    keeps_level = problem.recorded_kind is None or "event" in problem.states or problem.offset is not None
    return keeps_level and problem.get_vector("assigned") is None


def restore_recorded_outcome(problem: Problem) -> Array:
    """The outcome with what a design took out of it put back."""
    return problem.outcome if problem.offset is None else (problem.outcome + problem.offset).round(9)


def get_mean_range(problem: Problem) -> tuple[float, float]:
    """What a mean of the outcome can be."""
    if problem.is_probability:
        return 0, 1
    return 0 if "event" in problem.states or restore_recorded_outcome(problem).min() >= 0 else -np.inf, np.inf


def compute_effect_scores(result: Result) -> list[LinearScore]:
    """The score of each arm's effect on all rows of `result.problem`: a design's own, or else AIPW."""
    if state := result.problem.get_state(DesignScore):
        return [state.score]
    if has_dose(result.problem):
        from htefs_plugins.shared.dose.scores import compute_dose_scores

        return [compute_dose_scores(result.problem, result.selection).slope]
    return [compute_arm_scores(result).build_effect_score(arm) for arm in range(1, len(result.prepared.arms))]


def compute_interval_widening(comparison: Result) -> tuple[float, float]:
    """How far the open timing of columns extends the average's interval, below and above."""
    if not comparison.selection.readings:
        return 0.0, 0.0
    (low, high), (wide_low, wide_high) = comparison.ordinary_interval(), comparison.ate_interval()
    return low - wide_low if wide_low < low else 0.0, wide_high - high if wide_high > high else 0.0
