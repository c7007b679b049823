"""The overlap rule: each row's weight in an average effect, and the population that the average describes."""

from typing import NoReturn

import numpy as np
from attrs import frozen

from htefs_core import Array, InputError, Problem
from htefs_plugins.shared.levels import get_arm_codes

from .arm_nuisances import ArmNuisances
from .known_propensities import get_known_propensities

# A row's weight falls from 1 to 0 as its propensity for any arm, over that arm's share, falls between these ratios.
FULL_WEIGHT_RATIO, ZERO_WEIGHT_RATIO = 0.1, 0.04
# Above this covered share of the population, it is described as whole.
WHOLE_POPULATION_SHARE = 0.97
# Below it, a few rows at the edge of the overlap would dominate the average, so overlap weights are used.
MIN_UNTILTED_SHARE = 0.7
# The minimum of sum(1 - propensity of the received arm), which counts the rows that were assigned against the odds.
MIN_COMPARABLE_ROWS = 6
POPULATION_NAMES = {"all": "rows", "overlap": "rows", "treated": "treated rows", "control": "control rows"}


def propensity_bounds(problem: Problem) -> tuple[float, float]:
    """Where to clip propensities. The bound of a rare arm scales with its share, or every row would be clipped."""
    share = float(np.average(problem.treatment, weights=problem.weights))
    return ZERO_WEIGHT_RATIO * min(share, 0.5), 1 - ZERO_WEIGHT_RATIO * min(1 - share, 0.5)


def compute_overlap_bounds(problem: Problem, weights: Array) -> tuple[float, float]:
    """For two arms, the propensities between which a row has full weight."""
    share = float(np.average(problem.treatment, weights=weights))
    low, high = FULL_WEIGHT_RATIO * share, 1 - FULL_WEIGHT_RATIO * (1 - share)
    return 0.0 if problem.population == "treated" else low, 1.0 if problem.population == "control" else high


@frozen(eq=False)
class Overlap:
    row_overlap: Array
    """1 where all arms occur, falling to 0 where one does not."""
    tilt: Array | float
    """The population's density over that of the rows, as a function of the propensities."""
    tilt_influence: Array | float
    """Each row's influence on the log of an estimated `tilt`: its gradient times the row's treatment residuals."""
    population: str

    @classmethod
    def from_nuisances(cls, nuisances: ArmNuisances) -> Overlap:
        problem, weights, propensities = nuisances.problem, nuisances.weights, nuisances.propensities
        arm_codes, target = get_arm_codes(problem), problem.population
        received = np.take_along_axis(propensities, arm_codes[None], axis=0)[0]
        row_overlap = _compute_row_overlap(propensities, np.bincount(arm_codes, weights) / weights.sum(), target)
        is_covered = (row_overlap > 0) & (weights > 0)
        if (
            (1 - received) @ (weights > 0) < MIN_COMPARABLE_ROWS
            or not np.bincount(arm_codes, is_covered).all()
            or (nuisances.groups is not None and np.count_nonzero(np.bincount(nuisances.groups, is_covered)) < 2)
        ):
            _raise_no_overlap(nuisances)

        tilt: Array | float = 1.0
        tilt_influence: Array | float = 0.0
        if target in ("treated", "control"):
            tilt = propensities[1:].sum(axis=0) if target == "treated" else propensities[0]
            tilt_influence = ((arm_codes > 0) == (target == "treated")) / tilt - 1
        covered_share = float(np.average(row_overlap, weights=weights * tilt))
        if target == "overlap" or (target == "all" and covered_share < MIN_UNTILTED_SHARE):
            # The generalised overlap weights of Li and Li (2019), which are e (1 - e) for two arms.
            harmonic = 1 / (1 / propensities).sum(axis=0)
            tilt = len(propensities) ** 2 * harmonic
            # Fixed effects fit each level's treated share exactly, so the residuals carry no further error.
            has_fixed_effects = any(fitted.levels.fixed for fitted in nuisances.comparisons)
            tilt_influence = 0.0 if has_fixed_effects else harmonic / received**2 - 1
        is_known = get_known_propensities(problem) is not None
        return cls(row_overlap, tilt, 0.0 if is_known else tilt_influence, _describe_rows(nuisances, covered_share))


def _compute_row_overlap(propensities: Array, shares: Array, target: str) -> Array:
    # The target population needs counterparts in the other arms; rows outside it with no counterpart do no harm.
    if target == "treated":
        treated = propensities[1:].sum(axis=0) / shares[1:].sum()
        ratios = np.vstack([propensities[0] / shares[0], propensities[1:] / shares[1:, None] / treated])
    else:
        first_arm = int(target == "control")
        ratios = propensities[first_arm:] / shares[first_arm:, None]
    if ratios.min() >= FULL_WEIGHT_RATIO:
        return np.broadcast_to(1.0, propensities.shape[1])
    return ((ratios.min(axis=0) - ZERO_WEIGHT_RATIO) / (FULL_WEIGHT_RATIO - ZERO_WEIGHT_RATIO)).clip(0, 1)


def _describe_rows(nuisances: ArmNuisances, covered_share: float) -> str:
    problem = nuisances.problem
    labels = " and ".join(repr(problem.label(node)) for node in nuisances.incomplete)
    complete = f" that have {labels}" if labels else ""
    if problem.population == "overlap":
        return f"the rows weighted by the overlap of the arms{complete}"
    rows = POPULATION_NAMES[problem.population] + complete
    if covered_share > WHOLE_POPULATION_SHARE:
        return "all rows" if rows == "rows" else f"the {rows}"
    return f"the {rows} where {'both' if problem.arms is None else 'all'} arms occur, about {covered_share:.0%} of all"


def _raise_no_overlap(nuisances: ArmNuisances) -> NoReturn:
    problem = nuisances.problem
    if get_known_propensities(problem) is not None:
        raise InputError("The known propensities leave no overlap: nearly every row is certain to miss some arm.")
    indicators = np.eye(len(nuisances.propensities))[:, get_arm_codes(problem)]
    indicators -= indicators.mean(axis=1, keepdims=True)

    def compute_treatment_association(node: int) -> float:
        features = problem.matrix([node])
        return (np.abs(indicators @ features) / (features.std(axis=0) + 1e-100)).max()

    fixed = [node for fitted in nuisances.comparisons for node in fitted.levels.fixed]
    candidates = fixed or nuisances.comparisons[0].table.columns
    if not candidates:
        raise InputError(f"An arm of {problem.treatment_label!r} has too few rows to be compared with the others.")
    label = problem.label(max(candidates, key=compute_treatment_association))
    cause = "treated rows have no controls like them"
    if problem.arms is not None:
        cause = "no rows have counterparts in every arm. Compare one arm at a time, with treated= or --treated"
    raise InputError(
        f"The columns decide the treatment almost wholly, chiefly {label!r}, so there is no overlap: {cause}. "
        "If that column was measured after the treatment, declare it as post."
    )
