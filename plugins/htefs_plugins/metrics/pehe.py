import math
from typing import ClassVar

from attrs import frozen

from htefs_core import HeldOut, Result, build, hookimpl


@frozen
class Pehe:
    """Precision in estimating heterogeneous effects: the square root of `mse`, in the outcome's units."""

    citation: ClassVar = "Hill, Journal of Computational and Graphical Statistics 2011"

    def measure(self, result: Result, test: HeldOut) -> float | None:
        mse = build("metric", "mse").measure(result, test)
        return None if mse is None else math.sqrt(mse)


@hookimpl
def htefs_metric() -> type[Pehe]:
    return Pehe
