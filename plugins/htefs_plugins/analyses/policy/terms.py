"""The terms of a policy: costs, a budget and a direction. They are validated before any fit."""

import math
from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from attrs import field, frozen, validators

from htefs_core import InputError, Rule, find_columns, wording


@frozen
class PolicyTerms:
    """See the analysis `policy` for the parameters."""

    cost: Any = None
    budget: Any = None
    lower_is_better: bool = field(default=False, validator=validators.instance_of(bool))
    spend: Any = None

    def validate_values(self) -> None:
        """Raise InputError for whatever can be refused without the data."""
        for cost in self.cost.values() if isinstance(self.cost, Mapping) else [0 if self.cost is None else self.cost]:
            if not isinstance(cost, str):
                _require_number(cost, "cost")
        if self.budget is not None and not 0 <= _require_number(self.budget, "budget") <= 1:
            raise InputError(
                f"--budget or budget= is a share of the rows, such as 0.3 for 30%, but it is {self.budget:g}. "
                "For a budget in money, give --spend or spend=, with the cost of a row."
            )
        if self.spend is not None and _require_number(self.spend, "spend") < 0:
            raise InputError(f"spend must not be negative, but it is {self.spend:g}.")
        if self.spend is not None and self.budget is not None:
            raise InputError("Give either budget (a share of the rows) or spend (an amount of money), not both.")

    @property
    def is_empty(self) -> bool:
        return self.cost is None and self.budget is None and self.spend is None and not self.lower_is_better

    def build_rule(self, arms: Sequence[Any], labels: Sequence[Hashable]) -> Rule:
        """The rule before its threshold is fitted. `arms` starts with the control; `labels` are the table's columns."""
        control_cost, *costs = _list_costs(self.cost or 0, arms)
        if isinstance(control_cost, str):
            raise InputError(f"The cost of the control arm must be a number, but it is {control_cost!r}.")
        columns = tuple(
            find_columns(cost, labels, " for the cost")[0] if isinstance(cost, str) else None for cost in costs
        )
        rule = Rule(
            [(0 if isinstance(cost, str) else cost) - control_cost for cost in costs],
            self.lower_is_better,
            cost_columns=columns if any(label is not None for label in columns) else (),
            price=None if self.spend is None else 0.0,
        )
        return validate_spending_rule(rule)


def validate_spending_rule(rule: Rule) -> Rule:
    """`rule`, unless it has a budget in money and no costs to spend it on."""
    if rule.price is not None and not rule.cost_columns and (min(rule.costs) < 0 or max(rule.costs) == 0):
        raise InputError(
            "spend needs the cost of a treated row, above the control's: a number or a column, in --cost or cost=."
        )
    return rule


def parse_policy_flags(
    cost: Sequence[str], budget: str | None, spend: str | None, lower_is_better: bool
) -> dict[str, Any]:
    """The validated parameters of the analysis `policy`, from the command line's flags. Empty if none was given."""
    parameters: dict[str, Any] = {"lower_is_better": True} if lower_is_better else {}
    if cost:
        by_arm = {arm: _parse_cost(amount) for arm, _, amount in (text.rpartition("=") for text in cost)}
        if len(by_arm) < len(cost) or ("" in by_arm and len(cost) > 1):
            raise InputError("Give --cost once for all arms, or once for each arm as ARM=COST.")
        parameters["cost"] = by_arm.get("", by_arm)
    if budget is not None:
        parameters["budget"] = _parse_number(budget.removesuffix("%"), "--budget") / 100 ** budget.endswith("%")
    if spend is not None:
        parameters["spend"] = _parse_number(spend, "--spend")
    PolicyTerms(**parameters).validate_values()
    return parameters


def _list_costs(cost: Any, arms: Sequence[Any]) -> list[Any]:
    """A number or a column's name for each arm, the control included."""
    if not isinstance(cost, Mapping):
        return [0, *[cost] * (len(arms) - 1)]
    costs = {0: 0} | {_find_arm_index(label, arms): amount for label, amount in cost.items()}
    if missing := [repr(label) for index, label in enumerate(arms) if index not in costs]:
        raise InputError(f"No cost is given for the arm {wording.names(missing)}.")
    return [costs[index] for index in range(len(arms))]


def _find_arm_index(label: Any, arms: Sequence[Any]) -> int:
    """`label` may be a number that was typed as text."""
    for index, arm in enumerate(arms):
        if label == arm or str(label) == str(arm):
            return index
    raise InputError(f"A cost is given for {label!r}, but the arms are {wording.names(map(repr, arms), 20)}.")


def _require_number(value: Any, name: str) -> float:
    if isinstance(value, bool | np.bool_) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"--{name} or {name}= must be a number, but it is {value!r}.")
    return float(value)


def _parse_cost(text: str) -> float | str:
    """A number, or else the name of a column."""
    return text if any(map(str.isalpha, text.replace("e", "", 1))) else _parse_number(text, "--cost")


def _parse_number(text: str, flag: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{flag} needs a number such as 0.3, but it has {text!r}.") from None
