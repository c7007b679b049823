import numpy as np
from attrs import field, frozen, validators

from htefs_core import HeldOut, Result, hookimpl


@frozen
class Mse:
    """The mean squared error of the test rows' effects. It needs the true effects.

    Args:
        relative: Divide by the outcome's variance, so that errors on different tables can be averaged.
    """

    relative: bool = field(default=False, validator=validators.instance_of(bool))

    @property
    def unitless(self) -> bool:
        return self.relative

    def measure(self, result: Result, test: HeldOut) -> float | None:
        if test.effects is None:
            return None
        error = np.mean((test.predictions - test.effects) ** 2)
        return float(error / result.problem.outcome.var() if self.relative else error)


@hookimpl
def htefs_metric() -> type[Mse]:
    return Mse
