"""The figures that people quote."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from htefs_core import Average, Finding, Problem, Result, hookimpl, wording
from htefs_plugins.shared.decisions import (
    CONTROL,
    EFFECT,
    TREATED,
    Strata,
    get_mean_range,
    has_arm_means,
    restore_recorded_outcome,
)
from htefs_plugins.shared.intervals import compute_fieller_interval, compute_student_quantile
from htefs_plugins.shared.nuisance import Mean

type Estimate = tuple[float, float, float]
"""A value, and the ends of its interval."""

_LOGARITHM = re.compile(r"(?:^|[\W_])(?:log|ln)(?:$|[\W_\d])", re.I)
MAX_RATING = 10
MAX_NAMED_COLUMNS, MAX_DESCRIBED_READINGS = 4, 3


@frozen
class Headline:
    """Each arm's mean, the average effect with its p-value, and the lift or the risk ratio."""

    order: ClassVar = 0

    def analyse(self, result: Result) -> Finding:
        problem, (low, high) = result.problem, result.ate_interval()
        all_rows = Strata(problem, result.selection.kept, np.zeros(problem.n_rows, np.intp), 1)
        control, treated, difference = (all_rows.estimate_means(contrast)[0] for contrast in (CONTROL, TREATED, EFFECT))
        # The test that the fit's own interval inverts, whichever estimator gave it and however it was widened.
        tested = Mean(
            np.nan_to_num((low + high) / 2),
            (high - low) / 2 / compute_student_quantile(difference.freedom),
            difference.freedom,
        )
        effect = {"effect": (result.ate, low, high)}
        if not has_arm_means(problem):
            return _build_finding(result, effect, tested.p_value)

        # The means move to lie the fit's effect apart, each as far as it shares in the difference's error.
        variance = max(difference.standard_error**2, np.finfo(float).tiny)
        covariance = (treated.standard_error**2 - control.standard_error**2 - variance) / 2
        floor, ceiling = get_mean_range(problem)
        level = control.value + covariance / variance * (result.ate - difference.value)
        level = float(np.clip(level, floor - min(result.ate, 0), ceiling - max(result.ate, 0)))
        control, treated = evolve(control, value=level), evolve(treated, value=level + result.ate)
        estimates: dict[str, Estimate] = {
            name: (mean.value, max(mean.interval()[0], floor), min(mean.interval()[1], ceiling))
            for name, mean in (("control_mean", control), ("treated_mean", treated))
        } | effect
        if _has_true_zero(problem) and (ends := _compute_lift_interval(tested, control, covariance)):
            lift = result.ate / level
            low_lift, upper_bound = max(min(ends[0], lift), -1), max(ends[1], lift)
            is_risk = problem.is_probability
            estimates["risk_ratio" if is_risk else "lift"] = (lift + is_risk, low_lift + is_risk, upper_bound + is_risk)
        return _build_finding(result, estimates, tested.p_value)


def _has_true_zero(problem: Problem) -> bool:
    """Whether a ratio of means says anything. It does not for a change, a logarithm or a rating from 1."""
    outcome = restore_recorded_outcome(problem)
    is_rating = outcome.min() >= 1 and outcome.max() <= MAX_RATING and not (outcome % 1).any()
    is_logarithm = _LOGARITHM.search(f"{problem.outcome_label} {problem.outcome_description}")
    return bool(get_mean_range(problem)[0] == 0 and not is_rating and not is_logarithm)


def _compute_lift_interval(effect: Mean, control: Mean, covariance: float) -> tuple[float, float] | None:
    """The interval of effect / control, which holds 0 just when the effect's does. None if it has no ends."""
    if not control.value:
        return None
    ratio, size, upper_bound = (
        effect.value / control.value,
        abs(control.value),
        effect.standard_error * control.standard_error,
    )
    shared = float(np.clip(covariance, -upper_bound, upper_bound)) - ratio * control.standard_error**2
    error = np.sqrt(max(effect.standard_error**2 - 2 * ratio * shared - (ratio * control.standard_error) ** 2, 0))
    correlation = shared / (error * control.standard_error or np.inf)
    ends = compute_fieller_interval(
        Average(ratio, error / size, effect.freedom, control.standard_error / size, correlation)
    )
    return (float(ends[0]), float(ends[1])) if np.isfinite(ends).all() else None


def _build_finding(result: Result, estimates: dict[str, Estimate], p: float) -> Finding:
    control, treated, quantity = wording.arm(result, 0), wording.arm(result), wording.quantity(result)
    _, low, high = estimates["effect"]
    bounds = f"(95% interval {wording.interval(result, low, high)}, p {'' if p < 0.001 else '= '}{wording.p_value(p)})"
    if low > 0 or high < 0:
        size = wording.effect(result, abs(result.ate))
        verdict = f"`{treated}` {'raises' if low > 0 else 'lowers'} {quantity} by {size} {bounds}"
    else:
        size = wording.effect(result, result.ate, signed=True)
        verdict = f"`{treated}` has no clear effect on {quantity}: {size} {bounds}"

    names = {"control_mean": f"Mean with {control}", "treated_mean": f"Mean with {treated}", "effect": "Effect"}
    names |= {"lift": "Effect / control mean", "risk_ratio": "Risk ratio"}
    rows = [(names[name], *estimate) for name, estimate in estimates.items()]
    numbers = {name: dict(zip(("value", "low", "high"), row, strict=True)) for name, row in estimates.items()}
    means = [_describe_means(result, estimates)] if "control_mean" in estimates else []
    readings = sorted(result.readings, key=lambda reading: -abs(reading["ate"] - result.ate))
    if open_columns := list(dict.fromkeys(label for reading in readings for label in reading["columns"])):
        verdict += f". That depends on the timing of {wording.names(open_columns, MAX_NAMED_COLUMNS, '`')}"
    return Finding(
        "What does the treatment do on average?",
        verdict,
        [*means, *_describe_readings(result, readings)],
        pd.DataFrame(rows, columns=["figure", "value", "low", "high"]),
        {**numbers, "p": p, "depends_on": open_columns},
        brief=means,
    )


def _describe_readings(result: Result, readings: Sequence[Mapping[str, Any]]) -> list[str]:
    """For the readings that move the average most, the columns whose timing is open and the effect under the other."""
    sentences = [
        f"If {wording.names(reading['columns'], MAX_NAMED_COLUMNS, '`')} came {reading['timing']} the treatment, the "
        f"effect is {wording.effect(result, reading['ate'], signed=True)}."
        for reading in readings[:MAX_DESCRIBED_READINGS]
    ]
    advice = "The interval covers each case. Declare the timing with --pre and --post, or pre= and post=."
    return [*sentences, advice] if sentences else []


def _describe_means(result: Result, estimates: dict[str, Estimate]) -> str:
    is_rate, (control, low, high) = result.problem.is_probability, estimates["control_mean"]
    # The decimals follow the control's own precision, so that its mean reads the same beside every arm.
    unit, sign = (100, "%") if is_rate else (1, "")
    scale = unit * (5 * (high - low) or abs(result.ate))
    before, after = (wording.number(unit * mean, scale) + sign for mean in (control, estimates["treated_mean"][0]))
    text = f"The {'rate' if is_rate else 'mean'} would be {after} with it, and {before} with `{wording.arm(result, 0)}`"
    if "lift" in estimates:
        text += ": a change of {} ({} to {})".format(
            *(wording.percent(value, signed=True) for value in estimates["lift"])
        )
    if "risk_ratio" in estimates:
        text += ": a risk ratio of {:.2f} ({:.2f} to {:.2f})".format(*estimates["risk_ratio"])
    return f"{text}."


@hookimpl
def htefs_analysis() -> type[Headline]:
    return Headline
