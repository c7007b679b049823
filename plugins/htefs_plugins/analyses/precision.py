"""How much of the average effect's variance the covariates removed, in a trial."""

from typing import ClassVar

import numpy as np
import pandas as pd
from attrs import frozen

from htefs_core import Finding, LinearScore, NotApplicable, Result, hookimpl, wording
from htefs_plugins.shared.decisions import compute_arm_scores, has_arm_means, restore_recorded_outcome
from htefs_plugins.shared.regression.moments import get_row_weights
from htefs_plugins.shared.variance import solve_score, solve_scores

# A smaller reduction is within the noise of the two variances.
MIN_REDUCTION = 0.005
HEADINGS = {
    "arm": "Arm",
    "unadjusted_error": "Standard error, unadjusted",
    "adjusted_error": "Standard error, adjusted",
    "reduction_share": "Variance removed",
}


@frozen
class Precision:
    """The variance of the AIPW estimate against that of the plain difference in means, as CUPED reports it."""

    order: ClassVar = 10
    across_arms: ClassVar = True

    def analyse(self, result: Result) -> Finding:
        problem = result.problem
        if not problem.randomized:
            raise NotApplicable("Outside a declared trial, the plain difference in means is no baseline.")
        if not has_arm_means(problem) or not result.selection.kept:
            raise NotApplicable("No covariate was adjusted for, or the design gives no difference in means.")
        scores, arms = compute_arm_scores(result), result.prepared.arms
        outcome = LinearScore.from_values(restore_recorded_outcome(problem), get_row_weights(problem), scores.groups)
        control, rows = outcome.scale_weights(scores.arm_codes == 0), []
        for arm in range(1, len(arms)):
            plain = solve_scores([control, outcome.scale_weights(scores.arm_codes == arm)]).combine_estimates([-1, 1])
            rows.append((arms[arm], plain.standard_error, solve_score(scores.build_effect_score(arm)).standard_error))
        table = pd.DataFrame(rows, columns=list(HEADINGS)[:3])
        table["reduction_share"] = 1 - (table.adjusted_error / table.unadjusted_error) ** 2
        reduction = float(table.reduction_share.mean())
        if not np.isfinite(reduction):
            raise NotApplicable("The outcome is constant within each arm.")
        verdict = "The covariates removed none of the variance"
        if reduction > MIN_REDUCTION:
            verdict = f"The covariates removed {wording.percent(reduction)} of the variance"
            verdict += ", on average over the arms" * (len(table) > 1)
        sentence = "This compares the variance of the AIPW estimate with that of the plain difference in means."
        numbers = {"variance_reductions": table.reduction_share.tolist()}
        return Finding("Did the covariates add precision?", verdict, sentence, table, numbers, headings=HEADINGS)


@hookimpl
def htefs_analysis() -> type[Precision]:
    return Precision
