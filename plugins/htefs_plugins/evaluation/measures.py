"""The measures of an evaluation. Each solves the new rows' score under other weights."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from htefs_core import Array, LinearScore, Result, Rule, Scoring, checked_alpha
from htefs_plugins.analyses.policy.budget import compute_allocation
from htefs_plugins.designs.dose.policy import estimate_policy_gain
from htefs_plugins.designs.dose.prediction import recommend_doses
from htefs_plugins.shared.decisions import compute_effect_scores, compute_interval_widening
from htefs_plugins.shared.decisions.ranking import RankedScore, rank_rows
from htefs_plugins.shared.dose import has_dose
from htefs_plugins.shared.variance import Mean, solve_score

from .scores import score_new_rows


@frozen(eq=False)
class Evaluation:
    result: Result
    """Of the new rows."""
    rankings: list[RankedScore]
    """For each of `result.comparisons`. Effects are negated if the policy prefers a lower outcome."""
    sign: int
    policy_gain: Mean | None
    arm_shares: Array | None
    """The share of the population to which the policy gives each arm but the control. None for a dose."""
    fallback_count: int
    """The rows with a value that the fit never saw."""

    def build_table(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row for each measure or, with several arms, for each measure and arm."""
        table = pd.DataFrame(
            self._iterate_rows(checked_alpha(alpha)), columns=["measure", "arm", "estimate", "low", "high"]
        )
        table = table.set_index(["measure", "arm"])
        table = table.droplevel("arm") if len(self.rankings) == 1 else table
        table.attrs["population"] = self.result.population
        return table

    def _iterate_rows(self, alpha: float) -> Iterator[tuple[Any, ...]]:
        comparisons = self.result.comparisons
        for comparison in comparisons:
            yield "ate", comparison.prepared.treated, comparison.ate, *comparison.ate_interval(alpha)
        slopes, rates = zip(
            *((ranking.calibration_slope, ranking.estimate_rate()) for ranking in self.rankings), strict=True
        )
        for measure, means in (("calibration_slope", slopes), ("rate", rates)):
            for comparison, mean in zip(comparisons, means, strict=True):
                yield measure, comparison.prepared.treated, mean.value, *mean.interval(alpha)
        if self.policy_gain is not None and self.arm_shares is not None:
            low, high = self.policy_gain.interval(alpha)
            widenings = np.array([compute_interval_widening(comparison) for comparison in comparisons])
            below, above = self.arm_shares[self.arm_shares > 0] @ widenings[self.arm_shares > 0, :: self.sign]
            yield "policy_gain", "", self.policy_gain.value, low - below, high + above
        elif self.policy_gain is not None:
            yield "policy_gain", "", self.policy_gain.value, *self.policy_gain.interval(alpha)


def evaluate_model(
    scoring: Scoring,
    rule: Rule | None,
    facts: Mapping[str, Any],
    table: Any,
    arguments: Mapping[str, Any],
    **options: Any,
) -> Evaluation:
    """See `score_new_rows` for the parameters."""
    columns = scoring.pick_rule_columns(table, rule or Rule(()), scoring.labels)
    result = score_new_rows(scoring, facts, table, arguments, **options)
    columns = columns.iloc[result.prepared.rows]
    features, fallback_masks = scoring.encoder.encode_marked(columns, scoring.kept)
    fallback_count = int(np.count_nonzero(sum(fallback_masks.values())))

    # The new rows may list the arms in another order.
    saved_arms = [str(arm) for arm in scoring.arms[1:]]
    order = [0] if has_dose(result.problem) else [saved_arms.index(str(arm)) for arm in result.prepared.arms[1:]]
    effects, sign = scoring.effects(features), -1 if rule and rule.lower_is_better else 1
    scores = [evolve(score, numerator=sign * score.numerator) for score in compute_effect_scores(result)]
    rankings = [rank_rows(sign * effects[:, arm], score) for arm, score in zip(order, scores, strict=True)]
    if rule is None:
        return Evaluation(result, rankings, sign, None, None, fallback_count)
    costs = rule.read_costs(columns)
    if has_dose(result.problem):
        gain = estimate_policy_gain(result, recommend_doses(scoring, rule, features, columns), costs[:, 0], rule)
        return Evaluation(result, rankings, sign, gain, None, fallback_count)
    # Ties count by their probability: the columns that break them may follow the treatment here.
    allocation = compute_allocation(rule, effects, costs)[:, order]
    gain = _estimate_gain(scores, allocation, costs[:, order] * (rule.price is None))
    shares = np.average(allocation, axis=0, weights=scores[0].weights)
    return Evaluation(result, rankings, sign, gain, shares, fallback_count)


def _estimate_gain(scores: list[LinearScore], allocation: Array, costs: Array) -> Mean:
    benefits = np.column_stack([score.numerator for score in scores]) - costs * scores[0].denominator[:, None]
    return solve_score(evolve(scores[0], numerator=(allocation * benefits).sum(axis=1)))
