"""Fixed effects for groups that hold both arms."""

from collections.abc import Callable, Sequence

import numpy as np
from attrs import evolve

from htefs_core import Array, Problem, Recast, Selection, wording
from htefs_plugins.shared.levels import encode_levels, get_arm_codes
from htefs_plugins.shared.nuisance import Nuisances
from htefs_plugins.shared.regression.moments import get_row_weights, split_row_chunks
from htefs_plugins.shared.sampling import subsample_rows

from ..utilities import Regressors, add_artefacts

MIN_GROUPS = 5
MIN_ROWS = 10
# A group counts in full while its rarer arm has at least this part of its usual share.
FULL_WEIGHT_SHARE = 0.1
ROWS_PER_TERM = 20
SAMPLE_ROWS = 200_000


def compare_within_groups(problem: Problem) -> Recast | None:
    assert problem.groups is not None
    arms, name = get_arm_codes(problem), repr(problem.groups_label)
    is_mixed = np.count_nonzero(_sum_by_group_and_arm(problem, np.ones(problem.n_rows)), axis=1) > 1
    count, rows = np.count_nonzero(is_mixed), is_mixed[problem.groups]
    if not count:
        return None
    # A few groups that mix the arms by noncompliance do not make a trial of whole groups one within them.
    is_noncompliance = count < len(is_mixed) / 2 and (problem.randomized or count < 2 * MIN_GROUPS)
    if is_noncompliance or count < MIN_GROUPS or np.bincount(arms[rows], minlength=arms.max() + 1).min() < MIN_ROWS:
        note = f"Only {count:,} of the {len(is_mixed):,} groups of {name} mix the arms, so they are compared whole."
        return Recast(problem, (note,))
    note = f"Rows are compared within the groups of {name}, so whatever a group's rows share is adjusted for."
    if rows.all():
        return Recast(_add_group_artefacts(problem), (note,), then=_demean_outcome)
    return Recast(
        _add_group_artefacts(problem.take(rows)),
        (note, f"Left out {wording.count(int((~rows).sum()), 'row')} of groups that hold one arm only."),
        then=_demean_outcome,
        rows=rows,
        population=f"the groups that hold both arms, about {np.average(rows, weights=problem.weights):.0%} of all rows",
    )


def get_optional_columns(problem: Problem, selection: Selection, residual_freedom: int) -> list[int]:
    """Columns that were dropped as irrelevant. They were judged amid the groups' noise, so they may matter yet."""
    columns = selection.dropped_as_needless
    return columns if len(problem.positions(columns)) * ROWS_PER_TERM <= residual_freedom else []


def _add_group_artefacts(problem: Problem) -> Problem:
    """Marks the groups' effects on the columns that clearly have some, and on the outcome."""
    assert problem.groups is not None
    groups, ones = problem.groups, np.ones(problem.n_rows)
    arms = np.eye(get_arm_codes(problem).max() + 1)[:, 1:][get_arm_codes(problem)]
    arms_within, count = _centre_within_groups(arms, groups, ones), groups.max() + 1

    def compute_group_effects(node: int) -> Array | None:
        values = problem.values(node)
        rest = values - arms @ _fit_slopes(arms_within, values, ones)
        residuals = _centre_within_groups(rest[:, None], groups, ones)[:, 0]
        effects = rest - residuals - rest.mean()
        between, within = effects @ effects / (count - 1), residuals @ residuals / (problem.n_rows - count)
        return effects if exceeds_chance(between, within, count - 1) else None

    return add_artefacts(problem, compute_group_effects)


def exceeds_chance(between: float, within: float, freedom: int) -> bool:
    """Whether a mean square is well beyond chance. A column that never varies within its group stays as it is."""
    return bool(1e-6 * between < within < between / (1 + 4 * np.sqrt(2 / freedom)))


def _sum_by_group_and_arm(problem: Problem, weights: Array) -> Array:
    """Groups by arms."""
    assert problem.groups is not None
    arms = get_arm_codes(problem)
    shape = problem.groups.max() + 1, arms.max() + 1
    return np.bincount(problem.groups * shape[1] + arms, weights, shape[0] * shape[1]).reshape(shape)


def _compute_balancing_weights(problem: Problem) -> Array:
    """Weights that give the arms the same shares in every group."""
    weights, arms = get_row_weights(problem), get_arm_codes(problem)
    totals = _sum_by_group_and_arm(problem, weights)
    shares, overall_shares = totals / totals.sum(axis=1, keepdims=True), totals.sum(axis=0) / totals.sum()
    control = shares[:, 0].clip(1e-3, 1 - 1e-3)
    tilt = {"treated": 1 - control, "control": control, "overlap": control * (1 - control)}.get(problem.population)
    if tilt is None:
        tilt = np.minimum(np.where(shares > 0, shares / overall_shares, 1).min(axis=1) / FULL_WEIGHT_SHARE, 1)
    weights = weights * tilt[problem.groups] * overall_shares[arms] / shares[problem.groups, arms]
    return weights / weights.mean()


def _demean_outcome(problem: Problem, selection: Selection) -> Recast:
    """The outcome less each group's effect, as a regression within the groups gives it."""
    assert problem.groups is not None
    residual_freedom = problem.n_rows - problem.groups.max()
    problem = evolve(problem, weights=_compute_balancing_weights(problem))
    kept = Regressors.from_problem(problem, selection.kept)
    others = Regressors.from_problem(problem, get_optional_columns(problem, selection, residual_freedom))
    outcome = _remove_group_effects(problem, kept, others, [])
    if selection.kept:
        # In a small group, a curve that the lines miss would pass for part of the group's effect.
        nuisances = Nuisances(problem.with_outcome(outcome), selection.kept)
        curve = np.where(problem.treatment == 1, nuisances.arm_outcome(1), nuisances.arm_outcome(0))
        outcome = _remove_group_effects(problem, kept, others, [curve / problem.outcome.std()])
    return Recast(evolve(problem.with_outcome(outcome), offset=problem.outcome - outcome))


def _remove_group_effects(problem: Problem, kept: Regressors, others: Regressors, curves: Sequence[Array]) -> Array:
    assert problem.groups is not None and problem.weights is not None
    groups, weights, dummies = problem.groups, problem.weights, np.eye(get_arm_codes(problem).max() + 1)[:, 1:]
    arms, interacts = get_arm_codes(problem), 2 * kept.width * ROWS_PER_TERM <= problem.n_rows - groups.max()

    def build_terms(rows: Array | slice) -> Array:
        features = kept.get_rows(rows)
        products = [features * problem.treatment[rows, None]] if interacts else []
        return np.column_stack([dummies[arms[rows]], features, *products, *(curve[rows] for curve in curves)])

    def predict_all_rows(terms: Callable[[slice], Array], slopes: Array) -> Array:
        return np.concatenate([terms(rows) @ slopes for rows in split_row_chunks(problem.n_rows, len(slopes))])

    max_groups = max(SAMPLE_ROWS * (groups.max() + 1) // problem.n_rows, 100)
    rows = subsample_rows(
        np.flatnonzero(np.isin(groups, subsample_rows(np.arange(groups.max() + 1), max_groups))), 2 * SAMPLE_ROWS
    )
    sample_terms, sample_groups, sample_weights = build_terms(rows), encode_levels(groups[rows]), weights[rows]
    within = _centre_within_groups(
        np.column_stack([sample_terms, others.get_rows(rows), problem.outcome[rows]]), sample_groups, sample_weights
    )
    slopes = _fit_slopes(within[:, :-1], within[:, -1], sample_weights)
    # With many rows the sample's effect is less precise than theirs, but it cancels: the groups are balanced.
    fitted = predict_all_rows(build_terms, slopes[: sample_terms.shape[1]])
    rest = problem.outcome - fitted - predict_all_rows(others.get_rows, slopes[sample_terms.shape[1] :])
    residuals = _centre_within_groups(rest[:, None], groups, weights)[:, 0]

    def build_linear_terms(rows: Array | slice) -> Array:
        features = kept.get_rows(rows)
        return np.column_stack([np.ones(len(features)), features])

    # The part of the groups' effects that the columns explain stays, so that the outcome keeps its natural level.
    level = predict_all_rows(
        build_linear_terms, _fit_slopes(build_linear_terms(rows), rest[rows] - residuals[rows], sample_weights)
    )
    # An estimator would count the treatment's variation between the groups, too, as information.
    treatments, features = slice(dummies.shape[1]), slice(dummies.shape[1], dummies.shape[1] + kept.width)
    overall = _sum_squared_residuals(build_linear_terms(rows), sample_terms[:, treatments], sample_weights)
    adjusters = np.column_stack([within[:, features], within[:, sample_terms.shape[1] : -1]])
    noise_scale = (
        overall / np.maximum(_sum_squared_residuals(adjusters, within[:, treatments], sample_weights), overall / 100)
    ).max()
    return fitted + level + residuals * noise_scale


def _centre_within_groups(values: Array, groups: Array, weights: Array) -> Array:
    totals = np.bincount(groups, weights)
    return values - np.column_stack([np.bincount(groups, weights * column) / totals for column in values.T])[groups]


def _fit_slopes(terms: Array, response: Array, weights: Array) -> Array:
    weighted = terms.T * weights
    return np.linalg.solve(weighted @ terms + 1e-8 * len(weights) * np.eye(terms.shape[1]), weighted @ response)


def _sum_squared_residuals(terms: Array, responses: Array, weights: Array) -> Array:
    return weights @ (responses - terms @ _fit_slopes(terms, responses, weights)) ** 2
