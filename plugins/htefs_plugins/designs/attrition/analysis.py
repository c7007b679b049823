"""Who has no outcome, and how far that could move the effect."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import pandas as pd
from attrs import frozen

from htefs_core import Array, Finding, LinearScore, NotApplicable, Problem, Result, hookimpl, wording
from htefs_plugins.shared.levels import get_arm_codes
from htefs_plugins.shared.nuisance import doubly_robust
from htefs_plugins.shared.regression.moments import get_row_weights
from htefs_plugins.shared.variance import solve_scores

from .state import get_dropouts

ALPHA = 0.05
# In standard errors, since many columns are looked at.
Z_THRESHOLD = 3.5


@frozen
class DropoutSummary:
    """The share of each arm without an outcome, the columns that it follows, and Lee's bounds where the arms differ."""

    order: ClassVar = 65
    across_arms: ClassVar = True
    citation: ClassVar = "Lee (2009)"

    def analyse(self, result: Result) -> Finding:
        facts = result.prepared.facts.get("dropout")
        if facts is None:
            raise NotApplicable("Every row has an outcome, or all but a few.")
        problem: Problem = facts["unweighted"]
        arm_count = len(result.prepared.arms)
        observed, missing = (
            np.bincount(get_arm_codes(part), minlength=arm_count) for part in (problem, get_dropouts(problem))
        )
        names = [wording.arm(result, index) for index in range(arm_count)]
        if offer := problem.get_vector("assigned"):
            names = [f"{offer.label} = {index}" for index in range(arm_count)]
        table = pd.DataFrame(
            {"arm": names, "rows": observed + missing, "missing": missing, "share": missing / (observed + missing)}
        )
        table["p"] = [np.nan, *_test_dropout_rates(problem)]
        shares = wording.names(f"{wording.percent(row.share)} with `{row.arm}`" for row in table.itertuples())
        predictors = _find_dropout_predictors(problem, facts["columns"])
        sentences = [
            f"Dropout follows {wording.columns(result, predictors)}, and the average allows for that."
            if predictors
            else "No column clearly predicts who has no outcome.",
            "If rows dropped out because of their outcome itself, no column can make up for it.",
        ]
        unequal_arms = [arm for arm in range(1, arm_count) if table.p[arm] < ALPHA]
        # A censored time has no order to trim by, and the bounds of an offer are not those of the treatment.
        is_bounded = not (problem.get_vector("event") or offer) and "trends" not in result.prepared.facts
        bounds = {
            arm: _compute_lee_bounds(problem, result, arm, 1 - table.share.to_numpy())
            for arm in unequal_arms
            if is_bounded
        }
        brief = [
            f"Even if dropout follows the outcome itself, the effect of `{names[arm]}` on the rows that would stay in "
            f"either arm is {wording.interval(result, low, high)}, apart from chance."
            for arm, (low, high) in bounds.items()
        ]
        return Finding(
            "Who has no outcome?",
            f"Dropout {'differs between' if unequal_arms else 'is alike in'} the arms: {shares}",
            sentences + brief,
            table,
            {
                "follows": [str(problem.label(node)) for node in predictors],
                "bounds": {names[arm]: {"low": low, "high": high} for arm, (low, high) in bounds.items()},
            },
            is_warning=bool(unequal_arms),
            headings={"arm": "Arm", "rows": "Rows", "missing": "Without an outcome", "share": "Share", "p": "p"},
            brief=brief[:2],
        )


def _test_dropout_rates(problem: Problem) -> list[float]:
    """For each arm but the control, the p-value of its difference from the control in the share without an outcome."""
    dropouts = get_dropouts(problem)
    arm_codes = np.r_[get_arm_codes(problem), get_arm_codes(dropouts)]
    score = LinearScore.from_values(1.0 * (np.arange(len(arm_codes)) >= problem.n_rows))
    arms = np.eye(arm_codes.max() + 1)
    solution = solve_scores([score.scale_weights(arm_codes == arm) for arm in range(len(arms))])
    return [solution.combine_estimates(indicator - arms[0]).p_value for indicator in arms[1:]]


def _find_dropout_predictors(problem: Problem, columns: Sequence[int]) -> list[int]:
    """The columns in which the dropouts of some arm clearly differ from its other rows, the clearest first."""
    columns = [node for node in columns if not problem.columns[node].pooled]
    parts, scores = (problem, get_dropouts(problem)), dict.fromkeys(columns, 0.0)
    for arm in range(get_arm_codes(problem).max() + 1):
        masks = [get_arm_codes(part) == arm for part in parts]
        for node in columns if masks[1].sum() >= wording.MIN_DISPLAYED_ROWS else ():
            observed, missing = (part.matrix([node])[mask] for part, mask in zip(parts, masks, strict=True))
            error = np.sqrt(np.vstack([observed, missing]).var(axis=0) * (1 / len(observed) + 1 / len(missing))) + 1e-12
            scores[node] = max(scores[node], (np.abs(observed.mean(axis=0) - missing.mean(axis=0)) / error).max())
    return sorted((node for node in columns if scores[node] > Z_THRESHOLD), key=lambda node: -scores[node])


def _compute_lee_bounds(full_problem: Problem, result: Result, arm: int, response: Array) -> tuple[float, float]:
    """The effect among the rows with an outcome, once the arm with more outcomes is trimmed at either end."""
    problem, is_treated = full_problem.comparison(arm), response[arm] > response[0]
    rows = problem.treatment == is_treated
    values, weights = problem.outcome[rows], get_row_weights(problem)[rows]
    share = min(response[[0, arm]]) / max(response[[0, arm]])
    trimmed = [
        _compute_trimmed_mean(values[order], weights[order], share)
        for order in (np.argsort(values), np.argsort(-values))
    ]
    shifts = (np.array(trimmed) - np.average(values, weights=weights)) * (1 if is_treated else -1)
    low, high = doubly_robust(problem, result.selection.kept).mean().value + np.sort(shifts)
    return float(low), float(high)


def _compute_trimmed_mean(values: Array, weights: Array, share: float) -> float:
    remaining_weight = share * weights.sum() - (weights.cumsum() - weights)
    return float(np.average(values, weights=np.clip(remaining_weight, 0, weights)))


@hookimpl
def htefs_analysis() -> type[DropoutSummary]:
    return DropoutSummary
