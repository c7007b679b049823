"""Whom to treat."""

from typing import ClassVar

from attrs import frozen

from htefs_core import Finding, NotApplicable, Result, hookimpl
from htefs_plugins.shared.dose import has_dose

from .formatting import build_finding
from .terms import PolicyTerms
from .valuation import Policy, Valuation


@frozen
class WhomToTreat(PolicyTerms):
    """An arm for each row, within a budget, and what that gains on rows that the rule did not see.

    Args:
        cost: What treating a row costs: a number or a column's name, or one of those for each arm by its label. It is
            in the outcome's units, and is subtracted from the gain, unless `spend` is given. For a dose it
            is per unit, and each row gets its best supported dose.
        budget: The largest share of the rows that may be treated, from 0 to 1.
        lower_is_better: True for an outcome to avoid, such as death or churn.
        spend: The largest total cost over the fitted table, in any unit of money.
    """

    order: ClassVar = 20
    offers: ClassVar = ("dose",)
    across_arms: ClassVar = True
    citation: ClassVar = "Athey and Wager (2021), Econometrica 89(1)"

    def analyse(self, result: Result) -> Finding:
        if self.is_empty:
            raise NotApplicable("Whom to treat depends on what the treatment costs. Give a cost, even 0, or a budget.")
        self.validate_values()
        rule = self.build_rule(result.prepared.arms, result.prepared.labels)
        budget = self.budget if self.spend is None else self.spend
        if has_dose(result.problem):
            from htefs_plugins.designs.dose.policy import analyse_dose_policy

            return analyse_dose_policy(result, rule, has_budget=budget is not None)
        return build_finding(Valuation(result, rule, 1.0 if budget is None else float(budget)))


@hookimpl
def htefs_analysis() -> type[WhomToTreat]:
    return WhomToTreat


__all__ = ["Policy", "WhomToTreat"]
