"""A difference in differences: untreated rows say what each treated row's outcome would have been."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from attrs import evolve

from htefs_core import Array, InputError, Problem, Recast, Selection, Verdict, wording
from htefs_plugins.shared.effects import get_effect_limit
from htefs_plugins.shared.levels import get_arm_codes, get_unpooled_values, is_constant_within
from htefs_plugins.shared.regression.moments import get_row_weights
from htefs_plugins.shared.variance import Mean, solve_score

from ..utilities import Regressors, add_artefacts
from .dynamics import LABEL, Dynamics
from .fixed_effects import TwoWayModel, build_contrast_score
from .layout import Layout
from .one_way import exceeds_chance, get_optional_columns


def recast_as_difference_in_differences(problem: Problem, layout: Layout) -> Recast:
    period, unit = problem.label(layout.period_node), layout.unit_label
    prefix = f"Together, {unit!r} and {period!r} decide the treatment, so only parallel trends identify the effect"
    if problem.population not in ("all", "treated"):
        raise InputError(f"{prefix}, and only that on the treated. The population cannot be {problem.population!r}.")
    if problem.get_vector("assigned"):
        raise InputError(f"{prefix}. That cannot be combined with an offer: name the offer as the treatment.")
    notes = [f"{prefix}. It is a difference in differences: without the treatment, all would have changed alike."]
    if not layout.are_clusters and problem.groups is None:
        notes.append(
            f"The interval takes the rows as independent: {unit!r} has too few values to allow for its shocks."
        )
    rows = None if layout.is_usable.all() else layout.is_usable
    if rows is not None:
        left_out = wording.count(int((~rows).sum()), "treated row")
        notes.append(f"Left out {left_out} whose {unit!r} or {period!r} has no untreated row to compare with.")
        problem, layout = problem.take(rows), layout.take(rows)
    if layout.are_clusters and (problem.groups is None or is_constant_within(layout.units, problem.groups)):
        problem = evolve(problem, groups=layout.units, groups_label=unit)
    unusable = {}
    for node in problem.columns:
        values = get_unpooled_values(problem, node)
        if is_constant_within(values, layout.periods):
            unusable[node] = "the period of a difference in differences, which is adjusted for"
        elif node == layout.unit_node or (
            is_constant_within(values, layout.units) and not np.ptp(values[problem.treatment == 1])
        ):
            unusable[node] = "the unit of a difference in differences, which is adjusted for"
    times = np.empty(layout.periods.max() + 1)
    times[layout.periods] = problem.values(layout.period_node)
    facts = {"unit": unit, "period": layout.period_node, "times": times, "period label": period}
    return Recast(
        evolve(_add_two_way_artefacts(problem, layout), population="treated").with_state(layout),
        tuple(notes),
        then=partial(_impute_untreated_outcomes, facts=facts, dynamics=Dynamics.from_layout(problem, layout, times)),
        rows=rows,
        unusable=unusable,
        population="the treated rows",
    )


def _add_two_way_artefacts(problem: Problem, layout: Layout) -> Problem:
    """Marks the effects of units and periods on the columns that clearly have some, and on the outcome."""
    is_control, effect_count = problem.treatment == 0, layout.units.max() + layout.periods.max()
    model = TwoWayModel.from_arrays(layout.units, layout.periods, np.empty((problem.n_rows, 0)), 1.0 * is_control)
    residual_freedom = max(np.count_nonzero(is_control) - effect_count - 1, 1)

    def compute_effects(node: int) -> Array | None:
        residuals = model.compute_residuals(problem.values(node))
        effects = problem.values(node) - residuals
        between, within = effects[is_control].var() / effect_count, residuals[is_control].var() / residual_freedom
        return effects - effects.mean() if exceeds_chance(between, within, effect_count) else None

    return add_artefacts(problem, compute_effects)


def _impute_untreated_outcomes(
    problem: Problem, selection: Selection, facts: dict[str, Any], dynamics: Dynamics | None
) -> Recast:
    layout = problem.get_state(Layout)
    assert layout
    units, periods = layout.units, layout.periods
    weights, is_control, arm_codes = get_row_weights(problem), problem.treatment == 0, get_arm_codes(problem)
    residual_freedom = np.count_nonzero(is_control) - units.max() - periods.max()
    columns = [*selection.kept, *get_optional_columns(problem, selection, residual_freedom)]
    features = Regressors.from_problem(problem, columns).get_rows(slice(None))
    model = TwoWayModel.from_arrays(units, periods, features, weights * is_control)
    residuals, averages = model.compute_residuals(problem.outcome), []
    for arm in range(1, arm_codes.max() + 1):
        shares = weights * (arm_codes == arm) / (weights @ (arm_codes == arm))
        contrast, value = model.compute_contrast(shares), float(shares @ residuals)
        if np.abs(model.terms.T @ contrast).max() > 1e-5:
            raise InputError(
                f"The untreated rows cannot tell the effect from those of {facts['unit']!r}, the periods and the other "
                "columns, even under parallel trends. If a column came after the treatment, declare it as post."
            )
        score = build_contrast_score(problem, value, contrast, residuals - value * (arm_codes == arm))
        averages.append(evolve(solve_score(score), limit=get_effect_limit(problem)))

    # The controls' residuals are scaled to their weight in the contrast, so that any estimator sees its whole noise.
    scales = -model.compute_contrast(weights * ~is_control / (weights @ ~is_control)) * (weights @ is_control) / weights
    expected = problem.outcome - residuals
    outcome = _fit_baseline(problem, selection.kept, expected) + residuals * np.where(is_control, scales, 1)
    is_ever_treated = (np.bincount(units, problem.treatment) > 0)[units]
    facts = facts | _compute_period_means(problem, periods, is_ever_treated, expected)
    facts["drift"] = _estimate_pre_trend(problem, model, is_ever_treated * periods, residuals)
    recast = Recast(problem.with_outcome(outcome), averages=tuple(averages), facts={"trends": facts})
    if dynamics is None or not dynamics.is_significant(problem, model, residuals):
        return recast
    note = (
        f"The effect varies with the {LABEL}, which is derived from {facts['unit']!r} and {facts['period label']!r}. "
        "Rows that are not treated get the effect at its average."
    )
    selection = evolve(
        selection.adjusting_for(frozenset({dynamics.node})),
        modifiers={*selection.modifiers, dynamics.node},
        verdicts={**selection.verdicts, dynamics.node: Verdict("predictor", "derived from the unit and the period")},
    )
    problem = dynamics.add_column(recast.problem)
    return evolve(recast, problem=problem, selection=selection, notes=(note,), extend_encoder=dynamics.extend_encoder)


def _fit_baseline(problem: Problem, columns: Sequence[int], expected: Array) -> Array:
    """The treated rows' untreated outcome as a line in the columns, which gives the pseudo-outcome a natural level."""
    terms = np.column_stack([np.ones(problem.n_rows), Regressors.from_problem(problem, columns).get_rows(slice(None))])
    is_treated = problem.treatment == 1
    return terms @ np.linalg.lstsq(terms[is_treated], expected[is_treated], 1e-6)[0]


def _compute_period_means(
    problem: Problem, periods: Array, is_ever_treated: Array, expected: Array
) -> dict[str, Array]:
    """By period, the outcome of the units that are treated at some time, and what it would have been."""
    weights = get_row_weights(problem) * is_ever_treated
    totals = np.maximum(np.bincount(periods, weights), 1e-300)
    columns = {"observed": problem.outcome, "expected": expected, "treated": problem.treatment}
    means = {name: np.bincount(periods, weights * values) / totals for name, values in columns.items()}
    return means | {"rows": np.bincount(periods, is_ever_treated)}


def _estimate_pre_trend(problem: Problem, model: TwoWayModel, trend_term: Array, residuals: Array) -> Mean | None:
    """The change per period in the gap between the units treated later and the rest; None if it is not identified."""
    term_residuals = model.compute_residuals(trend_term.astype(float))
    if (sum_of_squares := model.weights @ term_residuals**2) < 1e-6 * len(trend_term):
        return None
    contrast = model.weights * term_residuals / sum_of_squares
    slope = float(contrast @ residuals)
    return solve_score(build_contrast_score(problem, slope, contrast, residuals - slope * term_residuals))
