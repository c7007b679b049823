"""The effect on a ratio of two means: the delta method on stacked AIPW scores (Deng, Knoblich and Lu, 2018)."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import pandas as pd
from attrs import frozen
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from htefs_core import Array, Average, InputError, LinearScore, Result
from htefs_plugins.shared.decisions import has_arm_means
from htefs_plugins.shared.dose import has_dose
from htefs_plugins.shared.intervals import compute_fieller_interval
from htefs_plugins.shared.nuisance import ArmScores, compute_aipw_scores
from htefs_plugins.shared.variance import Mean, ScoreSolution, solve_scores


@frozen
class RatioEffect:
    """One arm's ratio against the control's."""

    control_ratio: float
    effect: Mean
    lift: Average
    """`effect` divided by `control_ratio`."""

    @property
    def lift_interval(self) -> tuple[float, float]:
        """Fieller's, so that it holds 0 exactly when the interval of `effect` does."""
        return compute_fieller_interval(self.lift)


def estimate_ratio_effects(numerator: Result, denominator: Result) -> list[list[RatioEffect]]:
    """For each treated arm, the effect under the likeliest timing of the columns, and then under each other reading."""
    results = numerator, denominator
    if any(has_dose(result.problem) or not has_arm_means(result.problem) for result in results):
        raise InputError(
            f"The ratio {numerator.problem.outcome_label}/{denominator.problem.outcome_label} needs each arm's mean, "
            "which a dose, a panel or an offer (--assigned) does not give. Name the two outcomes on their own."
        )
    # One adjustment set, so that the numerator and the denominator describe the same population.
    kept, dropped = set(), set()
    for result in results:
        kept |= _get_labels(result, result.selection.kept)
        dropped |= _get_labels(result, result.selection.dropped_as_later)
    adjustment_sets = [frozenset(kept - dropped)]
    for result in results:
        for reading in result.selection.readings:
            swapped = _get_labels(result, reading.columns)
            adjustment_sets.append(adjustment_sets[0] - swapped | swapped & _get_labels(result, reading.adjusters))
    by_reading = [_estimate_given_adjusters(results, labels) for labels in dict.fromkeys(adjustment_sets)]
    return [list(effects) for effects in zip(*by_reading, strict=True)]


def _get_labels(result: Result, nodes: Iterable[int]) -> set[Hashable]:
    return set(map(result.problem.label, nodes))


def _estimate_given_adjusters(results: Sequence[Result], labels: frozenset[Hashable]) -> list[RatioEffect]:
    scores = [
        compute_aipw_scores(problem, [node for node in problem.columns if problem.label(node) in labels])
        for problem in (result.problem for result in results)
    ]
    cluster_ids = _merge_clusters(results, scores)
    cluster_count = max(int(ids.max()) for ids in cluster_ids) + 1

    def build_mean_scores(arm: int) -> list[LinearScore]:
        return [
            _build_mean_score(*arguments, arm, cluster_count)
            for arguments in zip(results, scores, cluster_ids, strict=True)
        ]

    control_scores = build_mean_scores(0)
    arms = range(1, len(results[0].prepared.arms))
    return [_apply_delta_method(solve_scores([*control_scores, *build_mean_scores(arm)])) for arm in arms]


def _merge_clusters(results: Sequence[Result], scores: Sequence[ArmScores]) -> list[Array]:
    """For the rows of each fit, codes of independent clusters that both share. The fits may lack different rows."""
    unit_keys = []
    for result in results:
        rows = result.prepared.rows  # A row with a count occurs that many times.
        unit_keys.append(pd.Series(rows).groupby(rows).cumcount().to_numpy() * len(result.prepared.table) + rows)
    codes, uniques = pd.factorize(np.concatenate(unit_keys))
    units = np.split(codes, [len(unit_keys[0])])
    edges = [
        (unit_ids, unit_ids[np.unique(own.groups, return_index=True)[1]][np.unique(own.groups, return_inverse=True)[1]])
        for unit_ids, own in zip(units, scores, strict=True)
        if own.groups is not None
    ]
    if not edges:
        return units
    starts, ends = np.concatenate(edges, axis=1)
    graph = coo_array((np.ones(len(starts), bool), (starts, ends)), (len(uniques), len(uniques)))
    components = connected_components(graph, directed=False)[1]
    return [components[unit_ids] for unit_ids in units]


def _build_mean_score(result: Result, scores: ArmScores, cluster_ids: Array, arm: int, count: int) -> LinearScore:
    """The score of one arm's mean, with one row for each of `count` clusters."""
    values = scores.arm_outcomes[:, arm] + (0 if result.problem.offset is None else result.problem.offset)
    representer = (scores.arm_codes == arm) / scores.propensities[:, arm]
    weights = np.bincount(cluster_ids, scores.weights, count)
    means, mean_representer = (
        np.bincount(cluster_ids, scores.weights * array, count) / np.where(weights > 0, weights, 1)
        for array in (values, representer)
    )
    return LinearScore(means, np.ones(count), weights, np.arange(count), mean_representer)


def _apply_delta_method(solution: ScoreSolution) -> RatioEffect:
    """`solution` holds the control's numerator and denominator, and then the treated arm's."""
    numerators, denominators = solution.estimates.reshape(2, 2).T
    if not all(np.prod(mean.interval()) > 0 for mean in solution.means[1::2]):
        # A denominator that may be 0 leaves the ratio unbounded.
        return RatioEffect(np.nan, Mean(np.nan, np.inf, 1), Average(np.nan, np.inf, 1))
    control, treated = numerators / denominators
    control_gradient = np.array([1, -control, 0, 0]) / denominators[0]
    gradient = np.array([0, 0, 1, -treated]) / denominators[1] - control_gradient
    effect = solution.combine_estimates(gradient, float(treated - control))
    if control <= 0 or treated < 0:
        return RatioEffect(float(control), effect, Average(np.nan, np.inf, 1))
    lift = effect.value / control
    lift_influence = (gradient - lift * control_gradient) @ solution.influence / control
    control_influence = control_gradient @ solution.influence / control
    lift_error, control_error = float(np.linalg.norm(lift_influence)), float(np.linalg.norm(control_influence))
    correlation = float(lift_influence @ control_influence) / (lift_error * control_error or 1.0)
    return RatioEffect(float(control), effect, Average(lift, lift_error, effect.freedom, control_error, correlation))
