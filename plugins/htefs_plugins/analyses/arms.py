"""Three or more arms, side by side."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd
from attrs import field, frozen, validators

from htefs_core import Array, Finding, NotApplicable, Picture, Result, Rule, analyse, drawing, hookimpl, wording
from htefs_plugins.shared.decisions import adjust_p_values, compute_arm_scores, has_arm_means, predict_arm_effects
from htefs_plugins.shared.decisions.arms import build_effect_scores
from htefs_plugins.shared.regression.moments import get_row_weights
from htefs_plugins.shared.sampling import sample_row_indices
from htefs_plugins.shared.variance import Mean, solve_score

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Enough to give a share to the nearest percent.
SHARE_ROWS = 100_000


@frozen
class Arms:
    """Each arm against the control and against each other, and the share of the rows for which each is best.

    Args:
        lower_is_better: True if the best arm is the one with the lowest outcome.
    """

    order: ClassVar = 5
    across_arms: ClassVar = True

    lower_is_better: bool = field(default=False, validator=validators.instance_of(bool))

    def analyse(self, result: Result) -> Finding:
        if len(labels := result.prepared.arms) < 3:
            raise NotApplicable("There are only two arms.")
        scores = compute_arm_scores(result)
        outcomes = scores.arm_outcomes.T
        offset = 0 if result.problem.offset is None else result.problem.offset
        means = [scores.mean(outcome + offset) for outcome in outcomes]
        pairs = {}
        for arm, comparison in enumerate(result.comparisons, 1):
            pairs[arm, 0] = (comparison.ate, *comparison.ate_interval(), analyse(comparison, "headline").numbers["p"])
        effect_scores = build_effect_scores(result)
        for (reference, arm), score in zip(combinations(range(len(labels)), 2), effect_scores.values(), strict=True):
            if reference:
                difference = solve_score(score)
                pairs[arm, reference] = (difference.value, *difference.interval(), difference.p_value)
        table = pd.DataFrame(
            [(*estimand.contrast, *row) for estimand, row in zip(effect_scores, pairs.values(), strict=True)],
            columns=["arm", "against", "effect", "low", "high", "p"],
        )
        table["p_adjusted"] = adjust_p_values(table.p.to_numpy())

        extreme, sign = ("lowest", -1) if self.lower_is_better else ("highest", 1)
        leader = int(np.argmax([sign * mean.value for mean in means]))
        beaten = {
            other if arm == leader else arm
            for (arm, other), effect, p in zip(pairs, table.effect, table.p_adjusted, strict=True)
            if p < 0.05 and leader == (arm if sign * effect > 0 else other)
        }
        competitors = [label for arm, label in enumerate(labels) if arm != leader and arm not in beaten]
        verdict = f"{wording.quantity(result)} is {extreme} with `{labels[leader]}`"
        verdict += f", but not clearly beyond {wording.names(competitors, quote='`')}" if competitors else ""

        shares = self._compute_best_arm_shares(result)
        listed = wording.names(
            [f"`{labels[arm]}` for {wording.percent(shares[arm])}" for arm in np.argsort(-shares) if shares[arm]]
        )
        caption = f"The mean of {scores.population} under each arm, with its 95% interval."
        picture = Picture(
            partial(_draw_arm_means, result, means), caption, drawing.rows_height(len(labels)), name="arms"
        )
        return Finding(
            "Which arm does best?",
            f"On average {verdict}",
            [
                f"Row by row, the arm with the {extreme} estimated outcome is {listed} of the rows.",
                f"Every comparison describes {scores.population}. The adjusted p-value allows for all {len(table)}.",
            ],
            table,
            {
                "lower_is_better": self.lower_is_better,
                "arms": [
                    {"arm": label, "mean": mean.value, "interval": mean.interval(), "best_share": float(share)}
                    for label, mean, share in zip(labels, means, shares, strict=True)
                ],
            },
            [picture] if has_arm_means(result.problem) else [],
        )

    def _compute_best_arm_shares(self, result: Result) -> Array:
        problem, count = result.problem, len(result.prepared.arms)
        rows = sample_row_indices(problem, SHARE_ROWS)
        best = Rule(np.zeros(count - 1), self.lower_is_better).assign(predict_arm_effects(result, rows))
        totals = np.bincount(best, get_row_weights(problem)[rows], count)
        return totals / totals.sum()


def _draw_arm_means(result: Result, means: Sequence[Mean], ax: Axes) -> None:
    estimates = np.array([(mean.value, *mean.interval()) for mean in means])
    drawing.intervals_in_rows(ax, estimates, [drawing.arm_colour(arm) for arm in range(len(means))])
    drawing.name_rows(ax, [drawing.short(label) for label in result.prepared.arms])
    margin = np.ptp(estimates) / 10
    ax.set_xlim(estimates.min() - margin, estimates.max() + margin)
    ax.set_xlabel(drawing.short(wording.quantity(result), 40))


@hookimpl
def htefs_analysis() -> type[Arms]:
    return Arms
