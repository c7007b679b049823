from numbers import Real
from typing import Any

import numpy as np
from attrs import Attribute, field, frozen

from htefs_core import HeldOut, Result, hookimpl


def _check_cost(_: object, attribute: Attribute, value: Any) -> None:
    if value != "average" and not (isinstance(value, Real) and np.isfinite(float(value))):
        raise ValueError(f"{attribute.name} must be a number or 'average', but it is {value!r}.")


@frozen
class PolicyRegret:
    """What is lost per test row by treating where the predicted effect, and not the true one, exceeds the cost.

    Args:
        cost: The cost of treating a row, in the outcome's units. "average" is the true average effect, at which
            treating everybody and treating nobody are equally good.
    """

    cost: Any = field(default=0.0, validator=_check_cost)

    def measure(self, result: Result, test: HeldOut) -> float | None:
        if test.effects is None:
            return None
        cost = test.effects.mean() if self.cost == "average" else self.cost
        gains = test.effects - cost
        return float(np.mean(np.maximum(gains, 0) - gains * (test.predictions > cost)))


@hookimpl
def htefs_metric() -> type[PolicyRegret]:
    return PolicyRegret
