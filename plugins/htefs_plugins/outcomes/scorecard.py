"""One table of every metric's effect, with p-values that are adjusted for their number."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen

from htefs_core import HtefsError, Result, analyse, wording
from htefs_plugins.shared.decisions import adjust_p_values, compute_effect_scores
from htefs_plugins.shared.dose import has_dose
from htefs_plugins.shared.intervals import compute_student_quantile
from htefs_plugins.shared.variance import Mean, solve_score

from .metrics import OutcomeMetric, list_outcome_labels
from .ratio import estimate_ratio_effects

COLUMNS = ["control_mean", "effect", "low", "high", "lift", "lift_low", "lift_high", "p", "p_adjusted"]
SINGLE_OUTCOME_ARGUMENTS = ("event", "entry")
"""These describe one outcome column."""


@frozen(eq=False)
class Scorecard:
    table: pd.DataFrame
    """A row for each metric and treated arm: `outcome`, `arm`, `COLUMNS` and `variance_reduction_share`."""
    results: Mapping[Hashable, Result]
    """The fit of each outcome column."""
    notes: Sequence[str]


def fit_scorecard(
    metrics: Sequence[OutcomeMetric], fit_outcome: Callable[[Hashable, Sequence[Hashable]], Result]
) -> Scorecard:
    """`fit_outcome(label, post)` fits one outcome without the others, and declares `post` to be post-treatment."""
    results = {label: fit_outcome(label, []) for label in list_outcome_labels(metrics)}
    # A column's timing does not depend on the outcome, but only one fit may have the evidence, such as an exact leak.
    post_treatment = {column: label for label, result in results.items() for column in _list_settled_columns(result)}
    notes = []
    for label, result in list(results.items()):
        candidates = dict.fromkeys([*result.features, *_list_open_columns(result)])
        if contested := [column for column in candidates if column in post_treatment]:
            results[label] = fit_outcome(label, contested)
            sources = wording.names(dict.fromkeys(map(post_treatment.get, contested)), quote="`")
            notes.append(
                f"The fit of `{label}` drops {wording.names(contested, quote='`')}, which the fit of {sources} found "
                "to be post-treatment."
            )
    rows = [{"outcome": metric.name, **row} for metric in metrics for row in _estimate_metric(metric, results)]
    table = pd.DataFrame(rows, columns=["outcome", "arm", *COLUMNS, "variance_reduction_share"])
    # Each comparison estimates the control's mean, and the estimates differ in their last digits.
    table["control_mean"] = table.groupby("outcome", sort=False).control_mean.transform("mean")
    table["p_adjusted"] = adjust_p_values(table.p.to_numpy())
    return Scorecard(table, results, notes)


def _list_open_columns(result: Result) -> list[Hashable]:
    """The columns whose timing the fit left in doubt."""
    nodes = [node for reading in result.selection.readings for node in reading.columns]
    uncertain = result.roles.index[result.roles.role == "uncertain"]
    return [*result.questions, *uncertain, *map(result.problem.label, nodes)]


def _list_settled_columns(result: Result) -> list[Hashable]:
    """The columns that the fit found to be post-treatment, with no open question."""
    open_columns = set(_list_open_columns(result))
    return [
        column for column in result.roles.index[result.roles.role == "post-treatment"] if column not in open_columns
    ]


def _estimate_metric(metric: OutcomeMetric, results: Mapping[Hashable, Result]) -> Iterator[dict[str, Any]]:
    if metric.denominator is None:
        return _estimate_column(results[metric.numerator])
    return _estimate_ratio(results[metric.numerator], results[metric.denominator])


def _estimate_column(result: Result) -> Iterator[dict[str, Any]]:
    try:
        reductions = analyse(result, "precision").numbers["variance_reductions"]
    except HtefsError:  # It does not apply, or is blocked.
        reductions = [np.nan] * len(result.comparisons)
    for comparison, reduction in zip(result.comparisons, reductions, strict=True):
        low, high = comparison.ate_interval()
        row = {"effect": comparison.ate, "low": low, "high": high, "variance_reduction_share": reduction}
        if has_dose(result.problem):
            yield row | {"p": _compute_p_value(low, high, solve_score(compute_effect_scores(result)[0]).freedom)}
            continue
        numbers = analyse(comparison, "headline").numbers
        row |= {"arm": comparison.prepared.treated, "p": numbers["p"]}
        if "control_mean" in numbers:
            row["control_mean"] = numbers["control_mean"]["value"]
        for key, no_effect in (("lift", 0), ("risk_ratio", 1)):
            if key in numbers:
                lifts = (numbers[key][end] - no_effect for end in ("value", "low", "high"))
                row |= zip(("lift", "lift_low", "lift_high"), lifts, strict=True)
        yield row


def _estimate_ratio(numerator: Result, denominator: Result) -> Iterator[dict[str, Any]]:
    for arm, readings in zip(numerator.prepared.arms[1:], estimate_ratio_effects(numerator, denominator), strict=True):
        likeliest = readings[0]
        ends = np.array([[reading.effect.interval(), reading.lift_interval] for reading in readings])
        (low, lift_low), (high, lift_high) = ends[..., 0].min(axis=0), ends[..., 1].max(axis=0)
        row = {"arm": arm, "control_mean": likeliest.control_ratio, "effect": likeliest.effect.value}
        row |= {"low": low, "high": high, "p": _compute_p_value(low, high, likeliest.effect.freedom)}
        if np.isfinite([lift_low, lift_high]).all():
            row |= {"lift": likeliest.lift.value, "lift_low": lift_low, "lift_high": lift_high}
        yield row


def _compute_p_value(low: float, high: float, degrees_of_freedom: float) -> float:
    """Of the test that the 95% interval inverts, however it was widened."""
    if not np.isfinite([low, high]).all():
        return 1.0
    standard_error = (high - low) / 2 / compute_student_quantile(degrees_of_freedom)
    return Mean((low + high) / 2, standard_error, degrees_of_freedom).p_value
