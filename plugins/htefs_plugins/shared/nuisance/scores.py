"""Doubly robust (AIPW) scores of every arm's outcome, in one population."""

from collections.abc import Iterable, Sequence

import numpy as np
from attrs import asdict, evolve, frozen

from htefs_core import Array, LinearScore, Problem
from htefs_plugins.shared.duplicate_rows import count_duplicate_rows, group_duplicate_rows
from htefs_plugins.shared.levels import get_arm_codes
from htefs_plugins.shared.variance import Mean, solve_score, solve_score_by_level

from .arm_nuisances import ArmNuisances
from .cross_fitting import CrossFittedNuisances, pool_treated_arms
from .overlap import ZERO_WEIGHT_RATIO, Overlap, compute_overlap_bounds


@frozen(eq=False, slots=False)
class ArmScores:
    """One row for each row of a problem, and one column for each arm. The arrays are shared: never write to them."""

    arm_outcomes: Array
    """The AIPW score of the outcome under each arm."""
    weights: Array
    """Each row's weight in the population that the averages describe; 0 where an arm does not occur."""
    groups: Array | None
    expected: Array
    """The out-of-fold prediction of the outcome under each arm."""
    propensities: Array
    residuals: Array
    """The outcome less its prediction under the received arm."""
    arm_codes: Array
    overlap: Array
    """1 where all arms occur, falling to 0 where one does not."""
    population: str
    """The rows that the averages describe, in words."""
    notes: Sequence[str]

    def build_score(self, values: Array) -> LinearScore:
        """The linear score of the mean of `values` in the population."""
        return LinearScore.from_values(values, self.weights, self.groups)

    def build_effect_score(self, arm: int, reference_arm: int = 0) -> LinearScore:
        score = self.build_score(self.arm_outcomes[:, arm] - self.arm_outcomes[:, reference_arm])
        if self.groups is None:
            return score
        treated, reference = ((self.arm_codes == code) / self.propensities[:, code] for code in (arm, reference_arm))
        return evolve(score, representer=treated - reference)

    def mean(self, values: Array) -> Mean:
        return solve_score(self.build_score(values))


@frozen(eq=False, slots=False)
class Scores(ArmScores):
    """The scores of the control arm and one treated arm."""

    overlap_bounds: tuple[float, float]
    """The propensities between which these two arms overlap fully."""
    joint_average: Mean | None
    """For one of several comparisons, the average effect from the rows of all arms."""

    @property
    def propensity(self) -> Array:
        return self.propensities[:, 1]

    @property
    def effects(self) -> Array:
        return self.arm_outcomes[:, 1] - self.arm_outcomes[:, 0]

    def build_score(self, values: Array | None = None) -> LinearScore:
        """The linear score of the mean of `values`, by default the effects, in the population."""
        return self.build_effect_score(1) if values is None else super().build_score(values)

    def mean(self, values: Array | None = None, rows: Array | None = None) -> Mean:
        """The mean of `values`, by default the effects, over the rows of a mask, by default all."""
        if self.joint_average and values is None and rows is None:
            return self.joint_average
        score = self.build_score(values)
        return solve_score(score if rows is None else score.scale_weights(rows))

    def means(self, codes: Array, count: int, values: Array | None = None) -> list[Mean]:
        """The mean for the rows of each code from 0 to `count` - 1."""
        return solve_score_by_level(self.build_score(values), codes, count)


def compute_aipw_scores(problem: Problem, adjusters: Iterable[int]) -> ArmScores:
    """The scores of all arms on all rows, given `adjusters`. They are computed once for each problem."""
    columns = tuple(sorted(adjusters))

    def compute_scores() -> ArmScores:
        nuisances = ArmNuisances.from_problem(problem, columns)
        overlap = Overlap.from_nuisances(nuisances)
        weights = nuisances.weights
        if np.ndim(overlap.tilt) or overlap.row_overlap.min() < 1:
            weights = weights * overlap.row_overlap * overlap.tilt
        return _augment_predictions(nuisances, weights, overlap)

    return problem.memo(("arm scores", columns), compute_scores)


def doubly_robust(problem: Problem, adjusters: Iterable[int]) -> Scores:
    """The scores of two arms, given `adjusters`. They are computed once for each problem."""
    columns = tuple(sorted(adjusters))

    def compute_scores() -> Scores:
        fitted = CrossFittedNuisances.from_problem(problem, columns)
        parent, arm = problem.parent or (problem, 1)
        joint = compute_aipw_scores(parent, columns)
        scores = joint if parent is problem else _restrict_to_comparison(joint, fitted, parent.rows_of(arm), arm)
        return Scores(
            **asdict(scores, recurse=False),
            overlap_bounds=compute_overlap_bounds(problem, fitted.table.weights),
            joint_average=None if parent is problem else solve_score(joint.build_effect_score(arm)),
        )

    problem = pool_treated_arms(problem)
    return problem.memo(("scores", columns), compute_scores)


def _augment_predictions(nuisances: ArmNuisances, weights: Array, overlap: Overlap) -> ArmScores:
    problem, expected, propensities = nuisances.problem, nuisances.expected, nuisances.propensities
    arm_codes = get_arm_codes(problem)
    if not weights.all():
        floors = ZERO_WEIGHT_RATIO * np.minimum(np.bincount(arm_codes) / problem.n_rows, 0.5)
        clipped = np.maximum(propensities, floors[:, None])
        propensities = np.where(weights > 0, propensities, clipped / clipped.sum(axis=0))
    received = arm_codes, np.arange(problem.n_rows)
    residuals, inverse_weights = problem.outcome - expected[received], 1 / propensities[received]
    # Hajek's normalisation: the inverse weights of each arm add up to the population.
    inverse_weights *= (weights.sum() / np.bincount(arm_codes, inverse_weights * weights))[arm_codes]
    arm_outcomes = expected.copy()
    arm_outcomes[received] += inverse_weights * residuals
    if np.ndim(overlap.tilt_influence):
        # A population that is defined by the propensity shares its estimation error.
        centred = expected - (expected @ weights / weights.sum())[:, None]
        arm_outcomes += np.where(weights > 0, overlap.tilt_influence, 0) * centred
    return ArmScores(
        arm_outcomes=arm_outcomes.T,
        weights=weights,
        groups=nuisances.groups,
        expected=expected.T,
        propensities=propensities.T,
        residuals=residuals,
        arm_codes=arm_codes.astype(np.int8),
        overlap=overlap.row_overlap,
        population=overlap.population,
        notes=list_nuisance_notes(problem, nuisances),
    )


def _restrict_to_comparison(joint: ArmScores, fitted: CrossFittedNuisances, rows: Array, arm: int) -> ArmScores:
    """Scores on the `rows` of `arm` and the control, weighted and calibrated to give the means of `joint`."""
    inclusion = np.maximum(joint.propensities[rows, 0] + joint.propensities[rows, arm], np.finfo(float).eps)
    weights = joint.weights[rows] / inclusion * (len(rows) / len(joint.weights))
    overlap = Overlap(joint.overlap[rows], 1.0, 0.0, joint.population)
    scores = _augment_predictions(ArmNuisances.from_comparison(fitted), weights, overlap)
    targets = np.average(joint.arm_outcomes[:, [0, arm]], axis=0, weights=joint.weights)
    shifts = targets - np.average(scores.arm_outcomes, axis=0, weights=weights)
    return evolve(scores, arm_outcomes=scores.arm_outcomes + shifts, notes=joint.notes)


def list_nuisance_notes(problem: Problem, nuisances: ArmNuisances | CrossFittedNuisances) -> list[str]:
    notes = []
    if (grouped := group_duplicate_rows(problem)) is not problem:
        notes.append(
            f"{count_duplicate_rows(grouped):,} rows are exact copies of others. They do not narrow the intervals."
        )
    for node in nuisances.incomplete:
        notes.append(
            f"{problem.label(node)!r} is a confounder, so the {problem.gaps(node).sum():,} rows that lack it cannot be "
            "compared fairly. The effect is estimated on the others."
        )
    for node in nuisances.unadjusted:
        notes.append(
            f"{problem.label(node)!r} is a confounder, but too few rows have it to do without the others. "
            "The effect is biased by what could not be adjusted for."
        )
    return notes
