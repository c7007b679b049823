"""The table of estimates, with E-values (VanderWeele and Ding, 2017)."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from htefs_core import Finding, Result, analyse, wording
from htefs_plugins.shared.decisions import restore_recorded_outcome
from htefs_plugins.shared.dose import has_dose

from .flow import name_arms

# VanderWeele (2017): a standardized difference d corresponds to a risk ratio of about exp(0.91 d).
LOG_RISK_RATIO_PER_DEVIATION = 0.91
MAX_LOG_RISK_RATIO = 300
HEADINGS = {"arm": "Arm", "effect": "Effect", "low": "", "high": "", "p": "p", "risk_ratio": "Risk ratio"}
HEADINGS |= {"e_value": "E-value", "interval_e_value": "E-value of the interval"}


def compute_e_value(risk_ratio: float) -> float:
    """The least risk ratio, with both treatment and outcome, of a confounder that explains `risk_ratio` away."""
    ratio = max(risk_ratio, 1 / risk_ratio) if risk_ratio else math.inf
    return ratio + math.sqrt(ratio * (ratio - 1))


def build_estimate_table(result: Result) -> Finding:
    verdict = f"The average effect on {wording.quantity(result)}, for {result.population}"
    if has_dose(result.problem):
        row = dict(zip(("effect", "low", "high"), (result.ate, *result.ate_interval()), strict=True))
        return Finding("Estimates", f"{verdict}, per unit of the dose", table=pd.DataFrame([row]), headings=HEADINGS)
    rows = []
    for comparison, index in zip(result.comparisons, range(1, len(result.prepared.arms)), strict=True):
        numbers, (low, high) = analyse(comparison, "headline").numbers, comparison.ate_interval()
        row = {"effect": comparison.ate, "low": low, "high": high, "p": numbers["p"]}
        if "risk_ratio" in numbers:
            row["risk_ratio"] = numbers["risk_ratio"]["value"]
        rows.append({"arm": wording.arm(result, index)} | row | _compute_e_values(comparison, numbers))
    table, sentences = pd.DataFrame(rows), [f"Each arm is compared with {name_arms(result)[0]}."]
    if result.problem.get_vector("assigned"):
        sentences = []
    if "e_value" in table:
        sentences.append(
            "The E-value is the least risk ratio that an unmeasured confounder would need with both the treatment and "
            "the outcome to explain the effect away, or to move the interval's nearer end to no effect."
        )
    if "e_value" in table and not result.problem.is_probability:
        sentences.append("It is approximate: the standardized effect d is taken as a risk ratio of exp(0.91 d).")
    return Finding("Estimates", verdict, sentences, table, headings=HEADINGS)


def _compute_e_values(comparison: Result, numbers: Mapping[str, Any]) -> dict[str, float]:
    """Empty for a trial, and where the design gives neither a risk ratio nor a standardized difference."""
    problem, ends = comparison.problem, ("value", "low", "high")
    if problem.randomized:
        return {}
    if "risk_ratio" in numbers:
        ratio, low, high = (numbers["risk_ratio"][end] for end in ends)
    elif "control_mean" in numbers and not problem.is_probability and problem.get_vector("event") is None:
        deviation = math.sqrt(np.cov(restore_recorded_outcome(problem), aweights=problem.weights))
        log_ratios = LOG_RISK_RATIO_PER_DEVIATION * np.array([numbers["effect"][end] for end in ends]) / deviation
        ratio, low, high = np.exp(log_ratios.clip(-MAX_LOG_RISK_RATIO, MAX_LOG_RISK_RATIO))
    else:
        return {}
    return {"e_value": compute_e_value(ratio), "interval_e_value": compute_e_value(min(max(1.0, low), high))}
