from typing import ClassVar

import numpy as np
from attrs import field, frozen, validators

from htefs_core import HeldOut, Result, hookimpl


@frozen
class Coverage:
    """The share of the test rows whose interval holds their true effect.

    An estimator without intervals of its own is bootstrapped, which is slow.

    Args:
        level: The intervals' level. A study gives its own `level`, unless this one is set.
    """

    higher_is_better: ClassVar = None
    unitless: ClassVar = True

    level: float = field(default=0.95, converter=float, validator=[validators.gt(0), validators.lt(1)])

    def measure(self, result: Result, test: HeldOut) -> float | None:
        if test.effects is None:
            return None
        low, high = result.predict_interval(test.features, 1 - self.level)
        return float(np.mean((low <= test.effects) & (test.effects <= high)))


@hookimpl
def htefs_metric() -> type[Coverage]:
    return Coverage
